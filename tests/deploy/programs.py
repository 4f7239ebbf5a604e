"""Finds the programs that `make helm` and `make deploy-tools` install."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def need(program):
    folders = [ROOT / ".tools/helm/bin", ROOT / ".tools/deploy/bin", os.environ["PATH"]]
    found = shutil.which(program, path=os.pathsep.join(map(str, folders)))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs {program}: run make {'helm' if program == 'helm' else 'deploy-tools'}"
        )
    return found
