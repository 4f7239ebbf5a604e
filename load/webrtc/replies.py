"""Reply times of the composed model: by transport, on a bad link, and with api frozen."""

from contextlib import AbstractAsyncContextManager
from statistics import median

from antiphon.api.cli.talk.audio import FRAME_MS
from antiphon.api.cli.talk.connection import CallError
from load.browser import chromium
from load.caller import LATE_MS, Caller
from load.conversation import trials
from load.conversation.cases import SHORT_REPLIES
from load.conversation.scoring import Fragment, answer_start_ms
from load.conversation.systems import System, frozen
from load.conversation.trials import NO_REPLY_MS, TIMING, Record
from load.network import CLEAN, Link
from load.rtc_peer import rtc_call
from load.signals import Clip, Span, sounds
from load.webrtc.bench import COMPOSED, FAR, LINKS, Bench, Row, joined
from load.webrtc.page import LEAD_MS, PageCall, Recording, Site, page_call, site
from load.webrtc.scoring import find_ms
from load.webrtc.wire import WireLine

QUESTIONS = 8
# A recording cannot wait for an answer to end.
QUESTION_GAP_MS = 3500
TRANSPORT_GOAL_MS = 60
BAD_LINK_GOAL_MS = 100
_SEARCH_MS = 1500


async def in_page(bench: Bench) -> Record:
    clips = _questions(bench)
    async with site(bench, "antiphon", CLEAN, COMPOSED) as at:
        return {name: await _ask(at, clips, name, CLEAN) for name in ("websocket", "webrtc")}


def in_page_rows(record: Record) -> list[Row]:
    title = "Reply time in Chromium, WebSocket to WebRTC"
    return _compare(title, record["websocket"], record["webrtc"], TRANSPORT_GOAL_MS)


async def on_bad_link(bench: Bench) -> Record:
    clips = _questions(bench)
    async with site(bench, "antiphon", FAR, COMPOSED) as at:
        return {name: await _ask(at, clips, "webrtc", link) for name, link in LINKS.items()}


def on_bad_link_rows(record: Record) -> list[Row]:
    title = "Bad link: reply time in Chromium"
    return _compare(title, record["clean"], record["bad"], BAD_LINK_GOAL_MS)


async def at_wire(bench: Bench) -> Record:
    clips, record = _questions(bench), {}
    async with bench.server("antiphon", COMPOSED) as system:
        for name, call in {"websocket": system.call(SHORT_REPLIES), "webrtc": _rtc(system)}.items():
            async with call as caller:
                record[name] = [await trials.question(caller, clip) for clip in clips][1:]
    return record


def at_wire_rows(record: Record) -> list[Row]:
    title = "Reply time at the wire, WebSocket to WebRTC"
    return _compare(title, record["websocket"], record["webrtc"], TRANSPORT_GOAL_MS)


async def with_api_frozen(bench: Bench) -> Record:
    clips = bench.material.questions(bench.count(3))
    async with bench.server("antiphon", COMPOSED) as system:
        api = await system.process("api")
        async with _rtc(system) as caller:
            with frozen(api):
                turns = [await trials.question(caller, clip) for clip in clips]
                record = {"turns": turns} | trials.lateness(caller)
        if not record["steady"]:
            raise CallError("no steady stream arrived")
        return record | {"filled_frames": await system.filled_frames()}


def with_api_frozen_rows(record: Record) -> list[Row]:
    answered = sum(turn["reply_ms"] < NO_REPLY_MS for turn in record["turns"])
    text = (
        f"{record['worst_late_ms']:.0f} ms; {record['late_frames']} of {record['frames']:,} late, "
        f"{record['filled_frames']} filled; {answered} of {len(record['turns'])} answered"
    )
    met = record["worst_late_ms"] <= LATE_MS and answered == len(record["turns"])
    return [Row("Worst frame lateness with api frozen", "", text, "at most 20 ms", met)]


def _questions(bench: Bench) -> list[Clip]:
    """The first one warms the call up, and is not scored."""
    return bench.material.questions(1 + bench.count(QUESTIONS))


def _rtc(system: System) -> AbstractAsyncContextManager[Caller]:
    return rtc_call(system.url, system.key, system.config(SHORT_REPLIES), line_type=WireLine)


async def _ask(at: Site, clips: list[Clip], transport: str, link: Link) -> list[Record]:
    script, spans = joined(clips, QUESTION_GAP_MS, LEAD_MS)
    async with (
        chromium(script) as browser,
        page_call(browser, at, SHORT_REPLIES, transport=transport, record=True) as call,
    ):
        await call.click()
        at.relay.up = at.relay.down = link
        await call.played(script.speech.end_ms + QUESTION_GAP_MS)
    microphone, speaker = (Recording(call.recorded[name]) for name in ("microphone", "speaker"))
    heard = [
        Span(speaker.page_ms(sound.start_ms), speaker.page_ms(sound.end_ms))
        for sound in sounds(speaker.track.between(0, speaker.length_ms))
    ]
    lag_ms = _lag_ms(microphone, clips, spans)
    turns = []
    for clip, span in zip(clips[1:], spans[1:], strict=True):
        start_ms, end_ms = map(microphone.page_ms, span.shifted(lag_ms))
        # On a starved machine the microphone falls behind, which spoils a timing.
        slip_ms = end_ms - start_ms - span.length_ms
        turns.append({"said": clip.text, "slip_ms": slip_ms} | _reply(call, end_ms, heard))
    return turns


def _lag_ms(microphone: Recording, clips: list[Clip], spans: list[Span]) -> float:
    """How much later than in the script its sound is. Echo cancellation may mar some questions."""
    found_ms = [
        find_ms(clip.samples, microphone.track.between(start_ms - _SEARCH_MS, end_ms + _SEARCH_MS))
        for clip, (start_ms, end_ms) in zip(clips, spans, strict=True)
    ]
    lags_ms = [ms - _SEARCH_MS for ms in found_ms if ms is not None]
    if not lags_ms or max(lags_ms) - min(lags_ms) > FRAME_MS:
        raise CallError(f"the microphone did not follow its script: lags of {lags_ms} ms")
    return median(lags_ms)


def _reply(call: PageCall, end_ms: float, heard: list[Span]) -> Record:
    until_ms = end_ms + QUESTION_GAP_MS
    deltas, timings = (
        [(at_ms, event) for at_ms, event in call.events(kind) if end_ms <= at_ms < until_ms]
        for kind in ("session.output_transcript.delta", TIMING)
    )
    fragments = [Fragment(at_ms, event["delta"]) for at_ms, event in deltas]
    start_ms = answer_start_ms(end_ms, [s for s in heard if s.start_ms < until_ms], fragments)
    return {
        "reply_ms": NO_REPLY_MS if start_ms is None else start_ms - end_ms,
        "stages_ms": timings[0][1]["stages_ms"] if timings and start_ms else None,
    }


def _compare(title: str, before: list[Record], after: list[Record], goal_ms: int) -> list[Row]:
    """The engine's own time varies by more than the goal, so a second row leaves it out."""

    def row(name: str, pairs_ms: list[tuple[float, float]]) -> Row:
        if not pairs_ms:
            return Row(name, "", "no answers", f"at most +{goal_ms} ms", False)
        first, second = (median(times) for times in zip(*pairs_ms, strict=True))
        later_ms = median(b - a for a, b in pairs_ms)
        text = f"{first:,.0f} to {second:,.0f} ms, {later_ms:+.0f} paired (n={len(pairs_ms)})"
        if missed := sum(NO_REPLY_MS in pair for pair in pairs_ms):
            text += f", {missed} unanswered"
        return Row(name, "", text, f"at most +{goal_ms} ms", later_ms <= goal_ms)

    def outside_ms(turn: Record) -> float:
        return float(turn["reply_ms"] - sum(turn["stages_ms"].values()))

    pairs = list(zip(before, after, strict=True))
    staged = [(outside_ms(a), outside_ms(b)) for a, b in pairs if a["stages_ms"] and b["stages_ms"]]
    return [
        row(title, [(a["reply_ms"], b["reply_ms"]) for a, b in pairs]),
        row("The same, less the engine's stages", staged),
    ]
