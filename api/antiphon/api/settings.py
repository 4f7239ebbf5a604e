"""What the environment sets. An empty variable counts as unset."""

import os
from pathlib import Path

from platformdirs import user_data_path

DATA_DIR_VARIABLE = "ANTIPHON_DATA_DIR"


def data_dir() -> Path:
    chosen = os.environ.get(DATA_DIR_VARIABLE)
    return Path(chosen).expanduser().absolute() if chosen else user_data_path("antiphon")


def database_url() -> str | None:
    return os.environ.get("ANTIPHON_DATABASE_URL") or None


def adopted_key() -> str | None:
    return os.environ.get("ANTIPHON_API_KEY", "").strip() or None


def adopted_operator_key() -> str | None:
    return os.environ.get("ANTIPHON_OPERATOR_KEY", "").strip() or None


def shipped(folder: str) -> Path:
    """A wheel carries this folder inside the package, and a checkout keeps it at its root."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parents[2] / folder


def private_file(name: str) -> Path:
    """A file in the data folder, created empty and for this user alone if it is new."""
    data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = data_dir() / name
    if not path.exists():
        path.touch(mode=0o600)
    return path
