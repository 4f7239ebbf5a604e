"""Opens the database, and brings its schema up to date."""

import fcntl
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError as AlembicError
from sqlalchemy import URL, Engine, create_engine, event
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session, sessionmaker

from antiphon.api.settings import database_url, private_file, shipped

type Database = sessionmaker[Session]

MIGRATIONS = shipped("migrations")


class StoreError(Exception):
    """The database cannot be used. The message is one line, for the operator."""


def first_line(error: Exception) -> str:
    """SQLAlchemy puts the statement and a link on further lines."""
    return str(error).partition("\n")[0]


def open_database() -> Database:
    try:
        url = database_url() or URL.create("sqlite", database=str(private_file("antiphon.db")))
        engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
        if engine.dialect.name == "sqlite":
            event.listen(engine, "connect", _configure_sqlite)
        # The server and a command may both find a new database.
        with private_file("migrate.lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            migrate(engine)
    except AlembicError as error:
        raise StoreError(
            f"The database is newer than this program ({error}). Upgrade it."
        ) from None
    except (SQLAlchemyError, ImportError, OSError, ValueError) as error:
        cause = first_line(error)
        raise StoreError(
            f"Cannot open the database: {cause}. Check ANTIPHON_DATA_DIR and ANTIPHON_DATABASE_URL."
        ) from None
    return sessionmaker(engine, expire_on_commit=False)


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(engine: Engine) -> None:
    config = alembic_config()
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Its driver opens no transaction for DDL, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def _configure_sqlite(connection: Any, _: Any) -> None:
    # With a write-ahead log, key checks do not wait for writers.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
