"""Fills a database with finished sessions, in SQL that both databases run quickly."""

import time
from dataclasses import dataclass

from sqlalchemy import text

from antiphon.api.accounts import keys
from antiphon.api.accounts.billing.periods import DAY_S, month_start
from antiphon.api.records.keeping import metadata_digest
from antiphon.api.store.database import Database

KEYS, USERS, MESSAGES, DAYS = 20, 10_000, 6, 28
_COUNTS = "seconds, included_seconds, input_tokens, cached_tokens, output_tokens, amount_micros"
_SERIES = "WITH RECURSIVE series(n) AS (SELECT {} UNION ALL SELECT n + 1 FROM series WHERE n < {})"


def session_id(number: int) -> str:
    """Scattered, as real ones are."""
    return f"live_{10**10 + number * 2_654_435_761 % 2**32}{'0' * 21}"


@dataclass
class Filler:
    """One project has every session, which is the hardest case for its lists."""

    database: Database
    count: int = 0

    def __post_init__(self) -> None:
        self.project = keys.ensure_project(self.database, "busy")
        self.secrets = [keys.new_secret() for _ in range(KEYS)]
        self.key_ids = [keys.add_key(self.database, self.project, one).id for one in self.secrets]
        self.end_s = int(time.time()) - 600
        users = [
            {"n": n, "key": self.key_ids[n % KEYS]}
            | {"by_user": metadata_digest(self.project.id, "user", f"u{n}")}
            | {"by_tier": metadata_digest(self.project.id, "tier", n % 2)}
            for n in range(USERS)
        ]
        with self.database.begin() as db:
            columns = "n BIGINT PRIMARY KEY, key TEXT, by_user TEXT, by_tier TEXT"
            db.execute(text(f"CREATE TABLE users ({columns})"))
            db.execute(text("INSERT INTO users VALUES (:n, :key, :by_user, :by_tier)"), users)

    def fill_to(self, count: int) -> None:
        """A session's `journal_end` is its number here."""
        new = f"FROM sessions s JOIN users u ON u.n = s.journal_end % {USERS}"
        only_new = f"WHERE s.journal_end > {self.count}"
        start_s = f"{self.end_s} - series.n * 7919 % {DAYS * DAY_S}"
        statements = [
            f"""INSERT INTO sessions (id, project_id, key_id, engine, settings, gateway_id,
                media_id, media_boot_id, journal_end, usage_s, created_at, closed_at, close_reason,
                created_unix_ms, keeps_text)
            {_SERIES.format(f"CAST({self.count + 1} AS BIGINT)", count)}
            SELECT 'live_' || (10000000000 + series.n * 2654435761 % 4294967296) || '{"0" * 21}',
                '{self.project.id}', u.key,
                CASE series.n % 3 WHEN 0 THEN 'antiphon-native' ELSE 'antiphon-composed' END,
                json('{{"model": "gpt-live-1", "antiphon": {{"metadata": {{"user": "u' || u.n
                    || '", "tier": ' || (u.n % 2) || '}}}}}}'),
                'gone', 'media-0', 'boot', series.n, 90, {start_s}, {start_s} + 90,
                'close_requested', 1000 * ({start_s}), true
            FROM series JOIN users u ON u.n = series.n % {USERS} ORDER BY 1""",
            f"""INSERT INTO messages (session_id, position, id, kind, role, text, start_ms, end_ms,
                interrupted)
            {_SERIES.format(1, MESSAGES)}
            SELECT s.id, n, 'msg_' || n, 'message',
                CASE n % 2 WHEN 0 THEN 'assistant' ELSE 'user' END,
                'I would like to know when the order will arrive.', n * 5000, n * 5000 + 4000, false
            FROM sessions s CROSS JOIN series {only_new} ORDER BY s.id""",
            *(
                f"""INSERT INTO session_metadata (session_id, digest, created_unix_ms)
                SELECT s.id, u.{digest}, s.created_unix_ms {new} {only_new} ORDER BY s.id"""
                for digest in ("by_user", "by_tier")
            ),
            f"""INSERT INTO ledger (session_id, number, project_id, key_id, kind, model,
                session_seconds, created_at, {_COUNTS})
            SELECT id, 1, project_id, key_id, 'voice', engine, 90, created_at, 90, 0, 0, 0, 0, 75000
            FROM sessions s {only_new} ORDER BY id""",
            "DELETE FROM usage_days",
            f"""INSERT INTO usage_days (project_id, day_start, key_id, kind, model, {_COUNTS})
            SELECT project_id, created_at / {DAY_S} * {DAY_S}, key_id, kind, model,
                sum(seconds), 0, 0, 0, 0, sum(amount_micros) FROM ledger GROUP BY 1, 2, 3, 4, 5""",
            "DELETE FROM usage_months",
            f"""INSERT INTO usage_months (project_id, month_start, seconds, included_seconds,
                amount_micros, carry_parts)
            SELECT project_id, {month_start(self.end_s)}, sum(seconds), 0, sum(amount_micros), 0
            FROM usage_days WHERE day_start >= {month_start(self.end_s)} GROUP BY 1""",
        ]
        with self.database.kw["bind"].connect() as db:
            is_sqlite = db.dialect.name == "sqlite"
            # The rows are consistent as made, and checking their keys would double the time.
            quicker = ["PRAGMA foreign_keys = OFF", "PRAGMA cache_size = -1000000"]
            if not is_sqlite:
                quicker = ["SET session_replication_role = replica", "SET work_mem = '512MB'"]
            # PostgreSQL gets its statistics as autovacuum would give them. SQLite never has any.
            tidy = ["PRAGMA wal_checkpoint(TRUNCATE)"] if is_sqlite else ["ANALYZE", "CHECKPOINT"]
            for statement in *quicker, *statements, *tidy:
                db.execute(text(statement))
                db.commit()
            db.invalidate()
        self.count = count
