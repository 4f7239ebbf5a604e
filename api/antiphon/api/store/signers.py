"""The secrets that sign webhooks, whether to tools or to event endpoints."""

import base64
import secrets

from antiphon.api.store.tables import Signer
from antiphon.api.store.vault import Vault


def renew_secret(row: Signer, vault: Vault, now_s: int, overlap_s: int = 0) -> str:
    """Gives it a new secret, beside which the old one signs for `overlap_s`."""
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    row.sealed_previous_secret = row.sealed_secret if overlap_s else None
    row.previous_secret_expires_at = now_s + overlap_s if overlap_s else None
    row.sealed_secret = vault.seal(secret)
    return secret


def signing_secrets(row: Signer, vault: Vault, unix_s: float) -> list[str]:
    """Those that sign at that time, and that we can open."""
    overlaps = unix_s < (row.previous_secret_expires_at or 0)
    sealed = [row.sealed_secret, row.sealed_previous_secret if overlaps else None]
    return [secret for one in sealed if one and (secret := vault.open(one))]
