"""Each measure makes its clips at once, and returns what runs it."""

import asyncio
import re
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

from load.caller import Arrival, Caller, call
from load.conversation import held_out_cases, scoring, trials
from load.conversation.cases import cast
from load.conversation.systems import System
from load.conversation.trials import NO_REPLY_MS, Record
from load.delegation import llama
from load.delegation.prompts import long_instructions, session
from load.signals import Clip
from load.voices import speak
from tests import backend as scripts
from tests.api.tools.hook import Answer

TOOL = {"name": "appointments", "description": "Finds, books, moves or cancels an appointment."}
VOICES = held_out_cases.CASES.voices
REQUESTS = (
    "Can you book me a haircut on Monday?",
    "I need to cancel my appointment.",
    "Do you have anything free tomorrow morning?",
    "When is my next visit?",
    "Please move my booking to Friday.",
    "Is there a slot at four o'clock?",
    "I'd like to come in on Saturday.",
    "Could you check what time I am booked for?",
)
# The first clause ends at the comma. No holding phrase starts with one of these first words.
RESULTS = (
    "Monday at ten is yours, with Ana.",
    "Booking 418 is cancelled, at no cost.",
    "Nine fifteen is free, and so is noon.",
    "March the third is next, at two.",
    "Friday is confirmed, at eleven.",
    "Four is taken, but five is open.",
    "Saturday has one space left, at nine.",
    "Half past three is your time, today.",
)
REQUESTS_PER_CALL = 4
WORD_GAP_S = 0.025
HANG_S = 30
PROMPT_TOKENS = 2_000
SLOW_MS = 180_000


@dataclass(frozen=True)
class Bench:
    """`backend` is scripted, and `hook` serves `TOOL`. The model "llama" is at `llama_port`."""

    system: System
    backend: Any
    hook: Any
    llama_port: int
    folder: Path


type Run = Callable[[Bench], AsyncIterator[Record]]


def with_tool(count: int) -> Run:
    """A request that needs a tool, whose result comes once the holding phrase is over."""

    async def trial(bench: Bench, caller: Caller, clip: Clip, result: str) -> Record:
        backend, hook, floor_is_free = bench.backend, bench.hook, threading.Event()

        def script(request: Any) -> list[Any]:
            if request.outputs:
                return [scripts.pause(floor_is_free), scripts.say(result, WORD_GAP_S)]
            # So the webhook shows which request's work was kept.
            return [scripts.call(TOOL["name"], requested_s=request.at_s)]

        backend.script, hook.answers = script, [Answer()]
        hook.requests.clear()
        backend.requests.clear()
        asked = await caller.say(clip, caller.now_ms + 100)
        if not await caller.wait_for(lambda: hook.requests, NO_REPLY_MS):
            return dict.fromkeys(("request_ms", "release_ms", "result_ms"), NO_REPLY_MS)
        holding_ms = await caller.first_sound(asked.end_ms, 1_000)
        await caller.quiet(400)
        floor_is_free.set()
        sound_ms = await caller.first_sound(caller.now_ms)
        await _until_said(caller, result, asked.end_ms)
        used = hook.requests[0]
        return {
            "request_ms": _on_clock(caller, used.arguments["requested_s"]) - asked.end_ms,
            "release_ms": _on_clock(caller, used.monotonic_s) - asked.end_ms,
            "holding_ms": holding_ms - asked.end_ms if holding_ms else NO_REPLY_MS,
            "result_ms": sound_ms - _clause_ms(caller, backend) if sound_ms else NO_REPLY_MS,
            "requests": sum(not request.outputs for request in backend.requests),
            "tool_calls": len(hook.requests),
        }

    return _trials(count, trial)


def at_once(count: int) -> Run:
    """A backend that needs no tool and takes 400 ms, so its result meets the holding phrase."""

    async def trial(bench: Bench, caller: Caller, clip: Clip, result: str) -> Record:
        bench.backend.script = lambda _: [scripts.pause(0.4), scripts.say(result, WORD_GAP_S)]
        asked = await caller.say(clip, caller.now_ms + 100)
        if not await _until_said(caller, result, asked.end_ms):
            return {"result_ms": NO_REPLY_MS, "answer_ms": NO_REPLY_MS}
        # A word is sent with the frame in which it starts.
        words = caller.events("session.output_transcript.delta", asked.end_ms)
        first_ms = next(one.at_ms for one in words if result.split()[0] in one.event["delta"])
        clause_ms = _clause_ms(caller, bench.backend)
        return {"result_ms": first_ms - clause_ms, "answer_ms": first_ms - asked.end_ms}

    return _trials(count, trial)


def hanging(count: int) -> Run:
    """Chat while a tool hangs, until its result is spoken."""
    request, questions = speak(REQUESTS[0], VOICES[0]), held_out_cases.CASES.questions
    clips = [speak(*line) for line in cast(tuple(questions), VOICES, 10)]

    async def run(bench: Bench) -> AsyncIterator[Record]:
        bench.backend.script = lambda request: [
            scripts.say(RESULTS[0]) if request.outputs else scripts.call(TOOL["name"])
        ]
        for _ in range(count):
            bench.hook.answers, bench.hook.requests = [Answer(delay_s=HANG_S)], []
            before, turns = await bench.system.filled_frames(), []
            async with call(bench.system.url, bench.system.key, session()) as caller:
                await caller.say(request, 200)
                await caller.wait_for(lambda: bench.hook.requests, NO_REPLY_MS)
                over_ms = caller.now_ms + HANG_S * 1000
                for clip in clips:
                    await caller.quiet()
                    if caller.now_ms + clip.speech.length_ms + 2_000 < over_ms:
                        turn = await trials.question(caller, clip)
                        right = scoring.is_right(turn["answer"], questions[clip.text])
                        turns.append(turn | {"right": right})
                await caller.wait_until(over_ms - 100)
                record = {"turns": turns, "spoken": await _until_said(caller, RESULTS[0], 0)}
                record |= trials.lateness(caller) | {"tool_calls": len(bench.hook.requests)}
            filled = (await bench.system.filled_frames() or 0) - (before or 0)
            yield record | {"filled_frames": filled}

    return run


def warm_and_cold(count: int) -> Run:
    """A session's first delegation, on a new llama.cpp server each time.

    For the cold time, the server starts only after the session has, and so misses its prefill.
    """
    clip = speak("How long does a perm take at the north branch?", VOICES[0])
    config = session(long_instructions(PROMPT_TOKENS), delegate="always", tools=[])
    config["delegation"]["responses"] = {"model": "llama", "max_output_tokens": 24}
    llama.model_file()

    async def trial(bench: Bench, warm: bool) -> Record:
        port = bench.llama_port
        with ExitStack() as stack:
            server = llama.llama_server(port, bench.folder / "llama.log")
            if warm:
                await asyncio.to_thread(stack.enter_context, server)
            async with call(bench.system.url, bench.system.key, config) as caller:
                await caller.wait_until(1_500)
                if not warm:
                    await asyncio.to_thread(stack.enter_context, server)
                while await asyncio.to_thread(llama.is_busy, port):
                    await caller.wait_until(caller.now_ms + 250)
                asked = await caller.say(clip)
                done = await caller.wait_for(
                    lambda: _nested(caller, "response.completed") or caller.events("error"), SLOW_MS
                )
                if not (tokens := _nested(caller, "response.output_text.delta")) or not done:
                    raise OSError(f"llama.cpp gave no text: {caller.events('error')}")
        usage = done[0].event["event"]["response"]["usage"]
        return {
            "warm": warm,
            "waited_ms": asked.start_ms,
            "first_token_ms": tokens[0].at_ms - asked.end_ms,
            "input_tokens": usage["input_tokens"],
        }

    async def run(bench: Bench) -> AsyncIterator[Record]:
        for warm in [True, False] * count:
            yield await trial(bench, warm)

    return run


def _trials(count: int, trial: Callable[[Bench, Caller, Clip, str], Any]) -> Run:
    clips = [speak(*line) for line in cast(REQUESTS, VOICES, count)]

    async def run(bench: Bench) -> AsyncIterator[Record]:
        for group in batched(clips, REQUESTS_PER_CALL, strict=False):
            async with call(bench.system.url, bench.system.key, session()) as caller:
                await caller.wait_until(500)
                for clip in group:
                    since_ms, result = caller.now_ms, RESULTS[REQUESTS.index(clip.text)]
                    record = await trial(bench, caller, clip, result)
                    heard, answer = caller.heard(since_ms), caller.answered(since_ms)
                    yield record | {"said": clip.text, "heard": heard, "answer": answer}

    return run


async def _until_said(caller: Caller, result: str, since_ms: float) -> bool:
    said = await caller.wait_for(lambda: result in caller.answered(since_ms), NO_REPLY_MS)
    await caller.quiet(300)
    return said


def _on_clock(caller: Caller, monotonic_s: float) -> float:
    return caller.now_ms - (time.monotonic() - monotonic_s) * 1000


def _clause_ms(caller: Caller, backend: Any) -> float:
    """When the word that ends the latest result's first clause left the backend."""
    deltas = backend.requests[-1].deltas
    return _on_clock(caller, next(at_s for at_s, word in deltas if re.search(r"[,.]$", word)))


def _nested(caller: Caller, kind: str) -> list[Arrival]:
    return [one for one in caller.events("response.event") if one.event["event"]["type"] == kind]
