"""A fixture for the commands that work on the database alone."""

import json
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
