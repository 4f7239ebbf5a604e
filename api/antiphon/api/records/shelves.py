"""Where finished recordings are kept: a folder, or an S3-compatible bucket.

Every method blocks. A missing recording is a `FileNotFoundError`, and any other fault an `OSError`.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Protocol

from obstore.exceptions import BaseError
from obstore.store import S3Store

from antiphon.api.settings import data_dir
from antiphon.api.store.database import StoreError, first_line

VARIABLE = "ANTIPHON_RECORDINGS"
_CREDENTIALS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


class Shelf(Protocol):
    def take(self, source: Path) -> None:
        """Keeps the file under its own name, and removes it from where it was."""

    def size(self, name: str) -> int: ...

    def read(self, name: str, start: int, end: int) -> bytes: ...

    def delete(self, name: str) -> None: ...


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def take(self, source: Path) -> None:
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with Path(shutil.move(source, self._path / source.name)).open("rb") as file:
            os.fsync(file)

    def size(self, name: str) -> int:
        return (self._path / name).stat().st_size

    def read(self, name: str, start: int, end: int) -> bytes:
        with (self._path / name).open("rb") as file:
            file.seek(start)
            return file.read(end - start)

    def delete(self, name: str) -> None:
        (self._path / name).unlink(missing_ok=True)


class Bucket:
    """The endpoint, the region and the credentials come from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        self._store = S3Store.from_url(
            url,
            # Only an endpoint that the operator gives can be plain HTTP.
            client_options={"allow_http": True, "timeout": timedelta(minutes=2)},
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
        )

    def take(self, source: Path) -> None:
        with source.open("rb") as file, _as_os_error():
            about = {"Content-Type": "audio/wav"}
            self._store.put(source.name, file, attributes=about, max_concurrency=2)
        source.unlink()

    def size(self, name: str) -> int:
        with _as_os_error():
            return self._store.head(name)["size"]

    def read(self, name: str, start: int, end: int) -> bytes:
        with _as_os_error():
            return bytes(self._store.get_range(name, start=start, end=end))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), _as_os_error():
            self._store.delete(name)


def is_shared() -> bool:
    """By default, each gateway has a shelf of its own."""
    return bool(os.environ.get(VARIABLE, "").strip())


def open_shelf() -> Shelf:
    place = os.environ.get(VARIABLE, "").strip()
    scheme, is_url, rest = place.partition("://")
    if not is_url:
        return Folder(Path(place).expanduser().absolute() if place else data_dir() / "recordings")
    if scheme.lower() != "s3" or not rest.strip("/"):
        raise StoreError(
            f"{VARIABLE} must be a folder or s3://BUCKET/PREFIX. "
            "A server other than Amazon's goes in AWS_ENDPOINT_URL."
        )
    # Without any, the library would go looking for a cloud's metadata service.
    if not any(map(os.environ.get, _CREDENTIALS)):
        raise StoreError(
            f"{VARIABLE} is a bucket: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    try:
        return Bucket(f"s3://{rest.rstrip('/')}")
    except (BaseError, ValueError) as error:
        raise StoreError(f"Cannot use the bucket in {VARIABLE}: {first_line(error)}") from None


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(first_line(error)) from None
