"""Checks schemas and arguments in the checker's process, which is started on first use."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from antiphon.api.delegation.tools.limits import CHECK_CPU_S

_PROGRAM = [sys.executable, "-P", "-m", f"{__package__}.checker", str(CHECK_CPU_S)]


class Schemas:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        # One thread keeps questions and answers in step, whoever is cancelled meanwhile.
        self._thread = ThreadPoolExecutor(1, "schemas")

    async def faults(self, schema: dict[str, Any], *instances: object) -> str:
        """What is wrong with the schema, or else with the instances. Empty if nothing is."""
        question = json.dumps([schema, instances])
        return await asyncio.wrap_future(self._thread.submit(self._ask, question))

    def warm(self) -> None:
        if self._process is None:
            self._thread.submit(self._running)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._stop()

    def _running(self) -> subprocess.Popen[str]:
        if self._process is None or self._process.poll() is not None:
            self._stop()
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(_PROGRAM, stdin=pipe, stdout=pipe, text=True)
        return self._process

    def _ask(self, question: str) -> str:
        process = self._running()
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            print(question, file=process.stdin, flush=True)
        if answer := process.stdout.readline():
            return "; ".join(json.loads(answer))
        self._stop()
        return "the schema is too costly to check"

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()
