"""Encrypts what the database must hold and a copy of it must not give away."""

import base64
import hashlib
import os
import secrets
from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from antiphon.api.settings import private_file
from antiphon.api.store.database import StoreError

KEY_VARIABLE = "ANTIPHON_ENCRYPTION_KEY"
KEY_FILE = "encryption.key"
MIN_KEY_CHARS = 32


class Vault:
    def __init__(self, keys: Sequence[str]) -> None:
        """The first key seals, and any of them opens."""
        digests = (hashlib.sha256(key.encode()).digest() for key in keys)
        self._fernet = MultiFernet(Fernet(base64.urlsafe_b64encode(one)) for one in digests)

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def open(self, sealed: str) -> str | None:
        """None if it was sealed under a key that we no longer have."""
        try:
            return self._fernet.decrypt(sealed).decode()
        except InvalidToken:
            return None


def given_keys() -> list[str]:
    given = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split()
    if any(len(key) < MIN_KEY_CHARS for key in given):
        raise StoreError(
            f"{KEY_VARIABLE} needs at least {MIN_KEY_CHARS} random characters in each key. "
            "Make one with: openssl rand -hex 32"
        )
    return given


def open_vault() -> Vault:
    """The data folder's own key comes last, so that setting the variable later loses nothing."""
    given = given_keys()
    with private_file(KEY_FILE).open("r+") as file:
        if not (own := file.read().strip()):
            file.write(own := secrets.token_hex(32))
            # No secret may reach the disk before its key.
            file.flush()
            os.fsync(file.fileno())
    return Vault([*given, own])
