"""Fixtures that run commands in this process."""

import json
import os
import re
import sys

import pytest

from antiphon.api import cli
from antiphon.api.store import database as store


@pytest.fixture
def run(database, monkeypatch, capsys):
    """Runs a command, and returns what it prints, or its error."""
    monkeypatch.setattr(store, "open_database", lambda: database)

    def run(line, *more, fails=False):
        monkeypatch.setattr(sys, "argv", ["antiphon", *line.split(), *more])
        assert cli.main() == int(fails)
        printed = capsys.readouterr()
        return (
            printed.err if fails else json.loads(printed.out) if "--json" in line else printed.out
        )

    return run


@pytest.fixture
def antiphon(tmp_path, monkeypatch, capsys):
    """Runs a command in this process with only these settings. Returns its status and output."""

    def antiphon(line, file=None, **variables):
        words = ["antiphon", *line.split()]
        if file is not None:
            (path := tmp_path / "antiphon.toml").write_bytes(
                file.encode() if isinstance(file, str) else file
            )
            words += ["--config", str(path)]
        with monkeypatch.context() as patch:
            before = dict(os.environ)
            for name in before:
                if name.startswith("ANTIPHON_"):
                    del os.environ[name]
            os.environ |= {f"ANTIPHON_{name}": text for name, text in variables.items()}
            patch.setattr(sys, "argv", words)
            # A fault that slipped through must fail the test, and not start a server.
            for command in cli.serve, cli.migrate:
                patch.setattr(command, "run", lambda _: 0)
            try:
                status = cli.main()
            except SystemExit as ended:
                status = ended.code
            finally:
                os.environ.clear()
                os.environ |= before
        return status, re.sub(" +", " ", "".join(capsys.readouterr()))

    return antiphon
