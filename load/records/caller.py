"""A client in a process of its own, so that it can be killed. It prints what it is told.

It talks until its input ends, to a server that has the tests' talking `echo` and scripted backend.
"""

import itertools
import json
import random
import select
import sys
import time
from contextlib import suppress
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

SESSION = {
    "model": "echo",
    "antiphon": {"events": True},
    "delegation": {"type": "responses", "responses": {"model": "any"}},
}


def tell(kind: str, value: Any = None) -> None:
    print(json.dumps([kind, value, time.monotonic()]), flush=True)


def main(url: str, seed: str) -> None:
    chance, turns, due_s = random.Random(seed), itertools.count(), 0.0
    headers = {"Authorization": f"Bearer {sys.stdin.readline().strip()}"}
    with connect(url, additional_headers=headers, proxy=None, open_timeout=60) as line:

        def send(kind: str, **fields: Any) -> None:
            line.send(json.dumps({"type": kind, **fields}))

        tell("starting")
        send("session.start", session=SESSION | chance.choice([{}, {"store": True}]))
        closing = False
        with suppress(ConnectionClosed):
            for message in line:
                match event := json.loads(message):
                    case {"type": "session.output_audio.delta"}:
                        tell("frame")
                    case {"type": "session.started"}:
                        tell("started", event["session"]["id"])
                    case {"type": "antiphon.transcript.final"}:
                        tell("final", event["message"])
                    case {"type": "response.event", "event": {"type": "response.completed"}}:
                        tell("answered")
                    case {"type": "session.closed"}:
                        tell("closed", event["usage"]["seconds"])
                if not closing and (closing := bool(select.select([sys.stdin], [], [], 0)[0])):
                    send("session.close")
                if not closing and time.monotonic() >= due_s:
                    turn, due_s = next(turns), time.monotonic() + chance.uniform(0.4, 0.9)
                    role = "assistant" if turn % 2 else "user"
                    words = f"{role}: This is turn t{turn} of the call."
                    send("session.thinking.append", content=words, delegation_id=None)
                    if turn % 3 == 0:
                        text = [{"type": "input_text", "text": "Well?"}]
                        tell("asked")
                        send("response.item.create", item={"role": "user", "content": text})
                        send("response.create")


if __name__ == "__main__":
    main(*sys.argv[1:])
