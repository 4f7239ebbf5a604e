"""Opens the database, and brings its schema up to date."""

import fcntl
import re
from collections.abc import Callable, Collection
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Engine, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session, sessionmaker

from antiphon.api.settings import database_url, private_file, shipped

type Database = sessionmaker[Session]

MIGRATIONS = shipped("migrations")
_MIGRATION_LOCK = int.from_bytes(b"antiphon")
# Without these, a server that vanishes holds a thread for minutes. The URL may say otherwise.
_POSTGRESQL_PATIENCE = {
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "application_name": "antiphon",
}
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class StoreError(Exception):
    """The database cannot be used. The message is one line, for the operator."""


def first_line(error: Exception) -> str:
    """SQLAlchemy puts the statement and a link on further lines."""
    return str(error).partition("\n")[0]


def open_database() -> Database:
    return _open(_migrate_in_turn)


def join_database(allow_newer: bool = False) -> Database:
    """For a fleet's processes, which leave the schema to `antiphon migrate`."""

    def check(engine: Engine) -> None:
        scripts = ScriptDirectory.from_config(alembic_config())
        with engine.connect() as connection:
            heads = set(MigrationContext.configure(connection).get_current_heads())
        if newer := _unknown(heads, scripts):
            if not allow_newer:
                raise newer
        elif heads != set(scripts.get_heads()):
            raise StoreError("The database's schema is out of date. Run: antiphon migrate")

    return _open(check)


def _migrate_in_turn(engine: Engine) -> None:
    if engine.dialect.name != "sqlite":
        migrate(engine)
        return
    # The server and a command may both find a new database.
    with private_file("migrate.lock").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        migrate(engine)


def _unknown(heads: Collection[str], scripts: ScriptDirectory) -> StoreError | None:
    known = {script.revision for script in scripts.walk_revisions()}
    if newer := set(heads) - known:
        return StoreError(
            f"The database is newer than this program: its schema is {max(newer)}, and the "
            f"last known is {max(known)}. It was left as it is. Upgrade Antiphon."
        )
    return None


def _open(prepare: Callable[[Engine], None]) -> Database:
    try:
        engine = connect(
            database_url() or URL.create("sqlite", database=str(private_file("antiphon.db")))
        )
        prepare(engine)
    except (SQLAlchemyError, ImportError, OSError, ValueError) as error:
        cause = first_line(error)
        raise StoreError(
            f"Cannot open the database: {cause}. Check ANTIPHON_DATA_DIR and ANTIPHON_DATABASE_URL."
        ) from None
    return sessionmaker(engine, expire_on_commit=False)


def connect(given: str | URL) -> Engine:
    url = make_url(given)
    # The name that hosting services use.
    if url.drivername == "postgres":
        url = url.set(drivername="postgresql")
    if (kind := url.get_backend_name()) not in ("sqlite", "postgresql"):
        raise ValueError(f"only sqlite and postgresql are supported, and not {kind}")
    if kind == "postgresql":
        url = url.update_query_dict(_POSTGRESQL_PATIENCE | dict(url.query))
    engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
    event.listen(engine, "connect", _configure_sqlite if kind == "sqlite" else _configure_postgres)
    event.listen(engine, "before_cursor_execute", _make_storable, retval=True)
    return engine


def upsert(db: Session, table: Any) -> postgresql.Insert | sqlite.Insert:
    """An INSERT with `on_conflict_do_nothing`, `on_conflict_do_update` and `excluded`."""
    return (sqlite if db.get_bind().dialect.name == "sqlite" else postgresql).insert(table)  # type: ignore[no-any-return]


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def migrate(engine: Engine, revision: str = "head") -> None:
    config = alembic_config()
    with engine.begin() as connection:
        if engine.dialect.name == "sqlite":
            # Its driver opens no transaction for DDL, and a crash would leave half a schema.
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            # Gateways on other machines may be starting too.
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        heads = MigrationContext.configure(connection).get_current_heads()
        if newer := _unknown(heads, ScriptDirectory.from_config(config)):
            raise newer
        config.attributes["connection"] = connection
        command.upgrade(config, revision)


def _configure_sqlite(connection: Any, _: Any) -> None:
    # With a write-ahead log, key checks do not wait for writers.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")
    # Otherwise deleted speech stays readable in the file's free space.
    connection.execute("PRAGMA secure_delete = ON")


def _configure_postgres(connection: Any, _: Any) -> None:
    # A gateway that freezes must not hold the others' rows for ever.
    connection.execute("SET idle_in_transaction_session_timeout = '10s'")
    connection.commit()


def _make_storable(
    _connection: Any, _cursor: Any, statement: str, parameters: Any, *_: Any
) -> tuple[str, Any]:
    return statement, _storable(parameters)


def _storable(value: Any) -> Any:
    """PostgreSQL takes no NUL and neither takes half a surrogate pair, so both get U+FFFD."""
    if isinstance(value, str):
        return value if value.isprintable() else _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {name: _storable(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_storable, value))
    return value
