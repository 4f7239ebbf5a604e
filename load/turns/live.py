"""Times final messages in a spoken call with the real engine: python -m load.turns.live"""

import argparse
import asyncio
import statistics
import tempfile

from antiphon.inference.link.entries import COMPOSED
from load.caller import call
from load.conversation.cases import SHORT_REPLIES
from load.voices import speak
from tests.server import running_server

LINES = [
    "What is the capital of France?",
    "Tell me the color of a banana.",
    "How many legs does a spider have?",
    "My favorite animal is the horse.",
    "Which planet do we live on?",
    "Name a fruit that is red.",
    "What do bees make?",
    "I am learning to play the piano.",
]


async def converse(url: str, key: str) -> None:
    session = {"model": COMPOSED, "instructions": SHORT_REPLIES, "antiphon": {"events": True}}
    clips = [speak(line, "kristin") for line in LINES]
    turns: list[tuple[str, float]] = []
    async with call(url, key, session) as caller:
        for clip in clips:
            asked = await caller.say(clip)
            reply = await caller.reply(asked.end_ms)
            turns += [("user", asked.end_ms), ("assistant", reply.end_ms)]
        await caller.wait_until(caller.now_ms + 3_000)
    finals = caller.events("antiphon.transcript.final")
    for one in finals:
        print(f"{one.event['message']['role']}: {one.event['message']['text']}")
    if [one.event["message"]["role"] for one in finals] != [role for role, _ in turns]:
        raise SystemExit("The messages are not one for each turn.")
    waits_ms = [one.at_ms - end_ms for one, (_, end_ms) in zip(finals, turns, strict=True)]
    for name, part in ("caller", waits_ms[::2]), ("assistant", waits_ms[1::2]), ("all", waits_ms):
        print(f"{name}: median {statistics.median(part):.0f} ms, longest {max(part):.0f} ms")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder, running_server(folder) as server:
        asyncio.run(converse(server.base_url, server.key))


if __name__ == "__main__":
    main()
