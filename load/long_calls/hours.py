"""Memory and reply time over a long spoken call with a small context.

    python -m load.long_calls.hours [--minutes 30] [--context-tokens 768]

The call starts and ends with the same questions, which are timed. Between them the caller chats.
A new call then asks them once more, which shows how far the machine's own speed has drifted.
It needs the machine to itself: one other busy process, however nice, slows replies severalfold.
"""

import argparse
import asyncio
import itertools
import statistics
import tempfile
from collections.abc import Sequence

import psutil

from antiphon.inference.composed.context import HISTORY_VARIABLE
from antiphon.inference.link.entries import COMPOSED
from load.caller import Caller, call
from load.conversation.cases import SHORT_REPLIES
from load.conversation.held_out_cases import CASES
from load.signals import Clip
from load.voices import speak, unload
from tests.server import Server, running_server

TIMED_QUESTIONS = 16
SAMPLE_INTERVAL_S, SPAN_S = 2, 300
FACT, RECALL, ANSWER = "My dog is called Pepper.", "What is my dog called?", "pepper"
REMARKS = [
    "I live in Denver.",
    "It has been raining all week.",
    "My sister works at a bakery.",
    "I watched a film about Iceland last night.",
    "I have two brothers.",
    "I am learning to play the piano.",
    "My favorite color is green.",
    "I think I need more coffee.",
]

type Samples = list[tuple[float, dict[str, float]]]


async def exchange(caller: Caller, clip: Clip) -> float | None:
    """From the end of the caller's speech to the first sound of the reply, if there is one."""
    asked = await caller.say(clip)
    try:
        return (await caller.reply(asked.end_ms, 600, 15_000)).start_ms - asked.end_ms
    except TimeoutError:
        return None


async def time_replies(caller: Caller, clips: Sequence[Clip]) -> list[float | None]:
    return [await exchange(caller, clip) for clip in clips]


async def watch(caller: Caller, processes: dict[str, psutil.Process], samples: Samples) -> None:
    while True:
        resident_mb = {role: one.memory_info().rss / 1e6 for role, one in processes.items()}
        samples.append((caller.now_ms / 1000, resident_mb))
        await asyncio.sleep(SAMPLE_INTERVAL_S)


async def converse(server: Server, minutes: float) -> None:
    questions = [speak(text, "bryce") for text in CASES.questions]
    remarks = itertools.cycle([speak(text, "bryce") for text in REMARKS])
    timed, others = questions[:TIMED_QUESTIONS], questions[TIMED_QUESTIONS:]
    chatter = itertools.cycle([clip for one in others for clip in (one, next(remarks))])
    fact, recall = speak(FACT, "bryce"), speak(RECALL, "bryce")
    unload()
    processes = {
        role: psutil.Process(server.processes(role)[0]["pid"]) for role in ("media", "worker")
    }
    session = {"model": COMPOSED, "instructions": SHORT_REPLIES, "antiphon": {"events": True}}
    samples: Samples = []
    async with call(server.base_url, server.key, session) as caller:
        watcher = asyncio.create_task(watch(caller, processes, samples))
        await exchange(caller, fact)
        first = await time_replies(caller, timed)
        between = []
        while caller.now_ms < 60_000 * minutes:
            between.append(await exchange(caller, next(chatter)))
        last = await time_replies(caller, timed)
        since_ms = caller.now_ms
        await exchange(caller, recall)
        watcher.cancel()
        await asyncio.wait([watcher])
    async with call(server.base_url, server.key, session) as fresh:
        await exchange(fresh, fact)
        control = await time_replies(fresh, timed)
    compactions = len(caller.events("antiphon.context.compacted"))
    errors = [one.event["error"]["code"] for one in caller.events("error")]
    print(f"{since_ms / 60_000:.1f} minutes, {compactions} compactions, errors: {errors}")
    answer = caller.answered(since_ms)
    print(f"{caller.heard(since_ms)} {answer} ({'right' if ANSWER in answer.lower() else 'wrong'})")
    report({"start": first, "between": between, "end": last, "new call": control}, samples)


def report(replies_ms: dict[str, list[float | None]], samples: Samples) -> None:
    medians_ms = {}
    for name, every in replies_ms.items():
        if times_ms := [one for one in every if one is not None]:
            medians_ms[name] = statistics.median(times_ms)
            print(
                f"{name}: {len(times_ms)} replies to {len(every)} turns, "
                f"median {medians_ms[name]:.0f} ms, longest {max(times_ms):.0f} ms"
            )
    for name in "start", "new call":
        print(f"end against {name}: {medians_ms['end'] / medians_ms[name] - 1:+.1%}")
    for span, group in itertools.groupby(samples, lambda sample: int(sample[0] // SPAN_S)):
        sizes = [resident_mb for _, resident_mb in group]
        parts = (
            f"{role} median {statistics.median(one[role] for one in sizes):.1f} MB, "
            f"peak {max(one[role] for one in sizes):.1f}"
            for role in sizes[0]
        )
        print(f"from minute {span * SPAN_S // 60}: {'; '.join(parts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--context-tokens", type=int, default=768)
    args = parser.parse_args()
    env = {HISTORY_VARIABLE: str(args.context_tokens)}
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(folder, "--workers", 1, env=env) as server,
    ):
        asyncio.run(converse(server, args.minutes))


if __name__ == "__main__":
    main()
