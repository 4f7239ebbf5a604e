"""Handoffs and failovers of `antiphon-composed`, in spoken calls on a server with two workers.

    python -m load.long_calls.handoffs drains [--handoffs 50] [--seed 0]
    python -m load.long_calls.handoffs faults [--rounds 3]

`drains` holds every call twice: left alone, and then with its worker drained again and again at
random moments. A call is a long question, its reply, and a given text that the voice reads out.
"""

import argparse
import asyncio
import contextlib
import io
import itertools
import os
import random
import signal
import tempfile
from collections import Counter
from typing import Any

from antiphon.api.cli.drain import drain
from antiphon.api.fleet.roster import Roster, read_roster
from antiphon.api.fleet.status import ask_media, describe
from antiphon.api.settings import DATA_DIR_VARIABLE
from antiphon.inference.link.entries import COMPOSED
from load.caller import LATE_MS, Caller, call
from load.conversation.scoring import word_errors
from load.signals import Span
from load.voices import speak, unload
from load.webrtc.recognition import recognise
from tests.server import Server, running_server

CONFIG = {
    "model": COMPOSED,
    "instructions": "Answer in two sentences.",
    "antiphon": {"events": True},
}
# Each with a word that shows that the topic is remembered.
QUESTIONS = {
    "My daughter has a school project this week, so please tell me about volcanoes.": "volcano",
    "We are going to the zoo on Saturday, and I would like to hear about penguins.": "penguin",
    "I could not sleep last night, and it made me curious to learn about the moon.": "moon",
    "My neighbor has started keeping them in his garden, so tell me about bees.": "bee",
    "I have never been there myself, but I want to know something about Egypt.": "egypt",
}
GIVEN = "Your table for four is booked, and we will hold it for you until half past eight."
RECALL = "What did I just ask you about?"


async def workers(roster: Roster) -> list[dict[str, Any]]:
    return [one for one in describe(roster, await ask_media(roster)) if one["role"] == "worker"]


async def serving(roster: Roster) -> dict[str, Any]:
    return max(await workers(roster), key=lambda worker: worker["sessions"])


async def await_both(roster: Roster) -> None:
    while not all(w["ready"] and not w["sessions"] for w in await workers(roster)):  # noqa: ASYNC110
        await asyncio.sleep(0.2)


def longest_pause_ms(caller: Caller, since_ms: float, until_ms: float) -> int:
    pairs = itertools.pairwise(caller.sounds(since_ms, until_ms))
    return round(max((after.start_ms - before.end_ms for before, after in pairs), default=0))


async def keep_draining(caller: Caller, chance: random.Random, cuts_ms: list[float]) -> None:
    roster = read_roster()
    while True:
        await asyncio.sleep(chance.uniform(0, 1.5))
        with contextlib.redirect_stdout(io.StringIO()):
            await drain(roster, (await serving(roster))["id"], on=True)
        cuts_ms.append(caller.now_ms)


async def converse(server: Server, question: str, chance: random.Random | None) -> Counter[str]:
    roster, cuts_ms = read_roster(), list[float]()
    await await_both(roster)
    filled = sum(worker["late_frames"] for worker in await workers(roster))
    async with call(server.base_url, server.key, CONFIG) as caller:
        draining = asyncio.create_task(keep_draining(caller, chance, cuts_ms)) if chance else None
        asked = await caller.say(speak(question), caller.now_ms + 1500)
        reply = await caller.reply(asked.end_ms, 1500)
        given_ms = caller.now_ms
        await caller.send({"type": "antiphon.speech.say", "text": GIVEN})
        reading = await caller.reply(given_ms, 1000)
        if draining:
            draining.cancel()
        filled = sum(worker["late_frames"] for worker in await workers(roster)) - filled
    for worker_id in roster.ids("worker"):
        with contextlib.redirect_stdout(io.StringIO()):
            await drain(roster, worker_id, on=False)

    def within(span: Span) -> int:
        return sum(span.start_ms <= at_ms <= span.end_ms for at_ms in cuts_ms)

    texts = caller.answered(until_ms=given_ms), caller.answered(given_ms)
    played = recognise(
        (text, caller.speaker.between(span.start_ms - 100, span.end_ms + 300))
        for text, span in zip(texts, (reply, reading), strict=True)
    )
    pause_ms = longest_pause_ms(caller, *reply)
    print(f"{len(cuts_ms)} handoffs, {reply.start_ms - asked.end_ms:.0f} ms to reply, ", end="")
    print(f"longest pause {pause_ms} ms\n  {caller.heard()}\n  {caller.answered()}", flush=True)
    return Counter(
        {
            "handoffs": len(cuts_ms),
            "in the caller's sentence": within(asked),
            "in the assistant's": within(reply) + within(reading),
            "frames": len(caller.chunks),
            "frames filled": filled,
            "frames that arrived late": sum(ms > LATE_MS for _, ms in caller.lateness_ms()),
            "caller's words": word_errors(question, caller.heard())[1],
            "wrong in the transcript": word_errors(question, caller.heard())[0],
            "assistant's words": played["words"],
            "wrong when the sound is recognised": played["word_errors"],
            "given words": len(GIVEN.split()),
            "given words wrong in the transcript": word_errors(GIVEN, texts[1])[0],
        }
    )


async def drains(server: Server, handoffs: int, seed: int) -> None:
    chance, still, moved = random.Random(seed), Counter[str](), Counter[str]()
    for question in itertools.islice(itertools.cycle(QUESTIONS), seed, None):
        still.update(await converse(server, question, None))
        moved.update(await converse(server, question, chance))
        if moved["handoffs"] >= handoffs:
            break
    print("\n| | Left alone | With handoffs |\n|---|---|---|")
    print(*(f"| {name} | {still[name]} | {moved[name]} |" for name in moved), sep="\n")


async def faults(server: Server, rounds: int) -> None:
    print("| Signal | Silence, ms | Longest wait for a frame, ms | Topic kept |\n|---|---|---|---|")
    signals, chance = [signal.SIGKILL, signal.SIGSTOP] * rounds, random.Random(0)
    for sent, (question, topic) in zip(signals, itertools.cycle(QUESTIONS.items())):
        await await_both(read_roster())
        async with call(server.base_url, server.key, CONFIG) as caller:
            asked = await caller.say(speak(question), caller.now_ms + 500)
            await caller.first_sound(asked.end_ms)
            await asyncio.sleep(chance.uniform(0.5, 2.5))
            os.kill(pid := (await serving(read_roster()))["pid"], sent)
            hit_ms = caller.now_ms
            reply = await caller.reply(asked.end_ms, 3000)
            again = await caller.say(speak(RECALL))
            await caller.reply(again.end_ms)
        if sent == signal.SIGSTOP:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
        resumed_ms = next((s.start_ms for s in caller.sounds(hit_ms + 100)), float("inf"))
        wait_ms = max(b.at_ms - a.at_ms for a, b in itertools.pairwise(caller.chunks))
        kept = topic in caller.answered(again.end_ms).lower()
        print(f"| {sent.name} | {resumed_ms - hit_ms:.0f} | {wait_ms:.0f} | {kept} |")
        pause_ms = longest_pause_ms(caller, *reply)
        print(f"  longest pause {pause_ms} ms: {caller.answered()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["drains", "faults"])
    parser.add_argument("--handoffs", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for text in *QUESTIONS, RECALL:
        speak(text)
    unload()
    with tempfile.TemporaryDirectory() as folder, running_server(folder, "--workers", 2) as server:
        os.environ[DATA_DIR_VARIABLE] = folder
        if args.measure == "drains":
            asyncio.run(drains(server, args.handoffs, args.seed))
        else:
            asyncio.run(faults(server, args.rounds))


if __name__ == "__main__":
    main()
