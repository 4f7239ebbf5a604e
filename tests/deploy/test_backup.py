"""The manual's own commands back up a running server, and bring it back in another place."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import select

from antiphon.api.store.signers import signing_secrets
from antiphon.api.store.tables import ToolRow
from antiphon.api.store.vault import Vault
from tests.api.client import calling, eventually, rest
from tests.databases import opened
from tests.deploy.programs import ROOT
from tests.postgres import find_programs
from tests.records.helpers import EVENTS, TALKER, finals, get, hang_up, say, transcript
from tests.server import running_server

pytestmark = pytest.mark.soak
TOOL = {"name": "look", "description": "Looks.", "parameters": {}, "url": "https://tool.invalid/"}


def follow_manual(table, server_env, folder, backup):
    manual = (ROOT / "docs/operations.md").read_text()
    rows = manual.partition(f"| {table} | Command |\n")[2].partition("\n\n")[0]
    other = "SQLite" if server_env["ANTIPHON_DATABASE_URL"] else "PostgreSQL"
    commands = [line for what, line in re.findall(r"\| (.+) \| `(.+)` \|", rows) if what != other]
    assert len(commands) == 2
    path = os.pathsep.join(map(str, [Path(sys.executable).parent, find_programs(), os.defpath]))
    env = server_env | {"PATH": path, "ANTIPHON_DATA_DIR": str(folder), "BACKUP": str(backup)}
    subprocess.run(["sh", "-ec", "\n".join(commands)], env=env, check=True)


def test_a_backup_taken_in_mid_call_restores(databases, tmp_path):
    old, new, backup = (tmp_path / name for name in ("old", "new", "backup"))
    new.mkdir()
    backup.mkdir()
    with databases.fresh() as old_url, databases.fresh(migrated=False) as new_url:
        before, after = (
            TALKER | {"ANTIPHON_DATABASE_URL": "" if url.startswith("sqlite") else url}
            for url in (old_url, new_url)
        )
        with running_server(old, "--models", "echo", env=before) as server:
            key = server.command("keys", "create", "--project", "default", "--json")
            secret = rest(server, "/v1/tools", "POST", json=TOOL).json()["secret"]
            with calling(server, store=True, antiphon=EVENTS) as ended:
                say(ended, "user: When do you open?", "assistant: At nine.", "user: Thanks.")
                eventually(lambda: finals(ended))
                hang_up(ended)
            eventually(
                lambda: list(old.glob("recordings/*")) and get(server, ended, "/content").is_success
            )
            said, sound = transcript(server, ended), get(server, ended, "/content").content
            with calling(server) as running:
                eventually(lambda: get(server, running).is_success)
                follow_manual("Back up", before, old, backup)
                running.assert_echoes()

        follow_manual("Restore", after, new, backup)
        with running_server(new, "--models", "echo", env=after) as server:
            server.key = re.search(r"sk-antiphon-[\w-]+", key)[0]
            assert said and transcript(server, ended) == said
            assert get(server, ended, "/content").content == sound
            eventually(lambda: get(server, running).json()["close_reason"] == "connection_lost")
            with calling(server) as call:
                call.assert_echoes()
        url = after["ANTIPHON_DATABASE_URL"] or f"sqlite:///{new}/antiphon.db"
        with opened(url) as database, database() as db:
            vault = Vault([(new / "encryption.key").read_text()])
            assert signing_secrets(db.scalars(select(ToolRow)).one(), vault, 0) == [secret]
