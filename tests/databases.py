"""Fixtures that run a test once on SQLite and once on PostgreSQL."""

import os
import shutil
from contextlib import contextmanager
from itertools import count

import pytest
from sqlalchemy import MetaData, select
from sqlalchemy.orm import sessionmaker

from antiphon.api.store.database import connect, migrate
from tests.postgres import find_programs, running_postgres

KINDS = ("sqlite", "postgresql")


class Databases:
    """Makes databases of one kind. Copying a migrated one is quicker than migrating each."""

    def __init__(self, folder, postgres):
        self._folder, self._postgres, self._numbers = folder, postgres, count()
        if postgres:
            postgres.execute("CREATE DATABASE migrated")
        migrate(engine := connect(self._url("migrated")))
        engine.dispose()

    @contextmanager
    def fresh(self, migrated=True):
        name = f"test_{next(self._numbers)}"
        if self._postgres:
            template = "migrated" if migrated else "template0"
            self._postgres.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        elif migrated:
            shutil.copy(self._folder / "migrated.db", self._folder / f"{name}.db")
        yield self._url(name)
        if self._postgres:
            self._postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _url(self, name):
        postgres = self._postgres
        return postgres.url(name) if postgres else f"sqlite:///{self._folder / name}.db"


@contextmanager
def opened(url):
    """The `Database` of a URL whose schema is in place."""
    engine = connect(url)
    try:
        yield sessionmaker(engine, expire_on_commit=False)
    finally:
        engine.dispose()


def dump(database, *only):
    """The rows of every table that is there, or of `only` these: {table: [row as a dict]}."""
    with database() as db:
        (schema := MetaData()).reflect(db.connection(), only=only or None)
        return {
            name: [row._asdict() for row in db.execute(select(table).order_by(*table.primary_key))]
            for name, table in schema.tables.items()
        }


def need_postgres():
    if not find_programs() and not os.environ.get("CI"):
        pytest.skip("needs PostgreSQL's initdb on PATH")


@pytest.fixture(scope="session")
def postgres():
    """A shared server. A test that harms one starts its own, with `running_postgres`."""
    need_postgres()
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def _makers():
    return {}


# Per module, or pytest would sort the whole run by kind and start shared servers twice.
@pytest.fixture(scope="module", params=KINDS)
def databases(request, tmp_path_factory, _makers):
    """For a module's own fixture: `with databases.fresh() as url`."""
    if (kind := request.param) not in _makers:
        server = request.getfixturevalue("postgres") if kind == "postgresql" else None
        _makers[kind] = Databases(tmp_path_factory.mktemp(kind), server)
    return _makers[kind]


@pytest.fixture
def database_url(databases):
    """Migrated and empty. A server takes it as `env={"ANTIPHON_DATABASE_URL": url}`."""
    with databases.fresh() as url:
        yield url


@pytest.fixture
def database(database_url, tmp_path, monkeypatch):
    """Opened in this process, whose environment names it, with `tmp_path` as the data folder."""
    monkeypatch.setenv("ANTIPHON_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("ANTIPHON_DATABASE_URL", database_url)
    monkeypatch.delenv("ANTIPHON_ENCRYPTION_KEY", raising=False)
    with opened(database_url) as database:
        yield database
