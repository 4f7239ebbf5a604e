"""A folder and a migrated database that last for one benchmark."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from antiphon.api.store.database import migrate
from tests.databases import opened
from tests.postgres import running_postgres

DATABASES = "sqlite", "postgresql"


@contextmanager
def scratch_database(kind: str) -> Iterator[tuple[str, Path]]:
    """Gives its URL and the folder."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="antiphon-bench-")))
        url = f"sqlite:///{folder / 'antiphon.db'}"
        if kind == "postgresql":
            url = stack.enter_context(running_postgres(durable=True)).url()
        with opened(url) as database:
            migrate(database.kw["bind"])
        yield url, folder
