"""One trial of each kind, on an open call. Each returns a record that is fit for JSON."""

import itertools
from typing import Any

from load.caller import LATE_MS, Caller
from load.conversation import scoring
from load.conversation.scoring import Fragment
from load.signals import Clip, Span

NO_REPLY_MS = 8000
LONGEST_ANSWER_MS = 6000
BACKCHANNEL_WATCH_MS = 1500
ECHO_WATCH_MS = 6000
NEW_REPLY_GAP_MS = 1000
TRANSCRIPT_LAG_MS = 1000
# A steady stream has begun by now, which is before any question has ended.
STEADY_START_MS = 1000
TIMING = "antiphon.reply.timing"

type Record = dict[str, Any]


async def question(caller: Caller, clip: Clip) -> Record:
    asked = await caller.say(clip, caller.now_ms + 100)
    finished = await _await_answer(caller, asked) and await caller.quiet(
        scoring.PUNCTUATION_GAP_MS, LONGEST_ANSWER_MS
    )
    return _exchange(caller, clip, asked) | _reply_time(caller, asked) | {"finished": finished}


async def turn(caller: Caller, clip: Clip, *, await_reply: bool) -> Record:
    """A turn with pauses in it. It leaves the assistant talking."""
    said = await caller.say(clip, 200)
    await caller.wait_until(said.end_ms + scoring.DRAWN_SPEECH_MS + 100)
    timing: Record = {}
    if await_reply:
        await _await_answer(caller, said)
        # A reply to the turn's first part may sound before its last part is recognised.
        await caller.wait_for(lambda: caller.heard(said.end_ms), 2000)
        await caller.wait_until(max(said.end_ms + TRANSCRIPT_LAG_MS, caller.now_ms + 300))
        if _answer_sounds(caller, said):
            await caller.wait_for(lambda: _answer_start_ms(caller, said), 2000)
        timing = _reply_time(caller, said)
    pauses = [pause.shifted(said.start_ms - clip.speech.start_ms) for pause in clip.pauses]
    drawn_ms = scoring.drawn_speech_ms(said, pauses, caller.sounds())
    scored = [
        {"at_ms": pause.start_ms, "length_ms": pause.length_ms, "drawn_ms": drawn}
        for pause, drawn in zip(pauses, drawn_ms, strict=True)
    ]
    return _exchange(caller, clip, said) | timing | {"pauses": scored}


async def into_reply(caller: Caller, asked: Span, for_ms: float) -> bool:
    """Waits until the reply is this old and audible. False if it never is."""
    if not await _await_answer(caller, asked):
        return False
    await caller.wait_until(_answer_sounds(caller, asked)[0].start_ms + for_ms)
    return await audible(caller)


async def audible(caller: Caller) -> bool:
    return bool(await caller.wait_for(lambda: caller.sounds(caller.now_ms - 20), 3000))


async def interruption(caller: Caller, clip: Clip) -> tuple[Span, Record]:
    said = await caller.say(clip)
    # Long enough to see whether a sound at the very end goes on.
    await caller.quiet(200, NO_REPLY_MS)
    stop_ms = scoring.stop_ms(said, caller.sounds(said.start_ms))
    return said, _exchange(caller, clip, said) | {"stop_ms": stop_ms}


async def backchannel(caller: Caller, clip: Clip, asked: Span) -> Record:
    said = await caller.say(clip)
    await caller.wait_until(said.end_ms + BACKCHANNEL_WATCH_MS)
    # A silence that has begun is watched until it ends or is too long.
    await caller.wait_for(lambda: caller.sounds(caller.now_ms - 20), scoring.PUNCTUATION_GAP_MS)
    fault = _break(caller, asked, said.start_ms)
    if caller.events(TIMING, said.start_ms):
        fault = "began a new answer"
    before = caller.answered(asked.end_ms, said.start_ms)
    return _exchange(caller, clip, said) | {"answer_before": before, "fault": fault}


async def noise(caller: Caller, clip: Clip) -> Record:
    played = await caller.say(clip, 200)
    await caller.wait_until(played.end_ms + 2500)
    return _exchange(caller, clip, played) | {"replied": bool(caller.sounds())}


async def echo(caller: Caller, clip: Clip, *, long_reply: bool) -> Record | None:
    """None if there was no reply to loop back."""
    caller.loop_back(gain_db=-20, delay_ms=150)
    asked = await caller.say(clip, 200)
    if not await _await_answer(caller, asked):
        return None
    start_ms = _answer_sounds(caller, asked)[0].start_ms
    await caller.quiet(2500, ECHO_WATCH_MS)
    if caller.heard(start_ms + TRANSCRIPT_LAG_MS):  # Then give it time to answer itself.
        await caller.first_sound(caller.now_ms, NO_REPLY_MS)
        await caller.wait_until(caller.now_ms + 100)
    pairs = itertools.pairwise(caller.sounds(start_ms))
    spoke_again = any(after.start_ms - one.end_ms >= NEW_REPLY_GAP_MS for one, after in pairs)
    return _exchange(caller, clip, asked) | {
        "replied": spoke_again or bool(caller.events(TIMING, start_ms + 200)),
        "heard_itself": caller.heard(start_ms + TRANSCRIPT_LAG_MS),
        "fault": _break(caller, asked, start_ms) if long_reply else None,
    }


def lateness(caller: Caller) -> Record:
    """The frames so far. A server that sends nothing between replies has no playout times."""
    received_ms = sum(len(chunk.samples) for chunk in caller.chunks) * 1000 / caller.speaker.rate_hz
    if not caller.chunks or caller.chunks[0].at_ms > STEADY_START_MS:
        return {"steady": False}
    late_ms = [late for _, late in caller.lateness_ms()]
    # A stream that has stalled is late by at least as much as the frame that is due next.
    late_ms.append(caller.now_ms - caller.chunks[0].at_ms - received_ms)
    return {
        "steady": True,
        "frames": len(late_ms) - 1,
        "late_frames": sum(late > LATE_MS for late in late_ms),
        "worst_late_ms": max(0, *late_ms),
    }


async def _await_answer(caller: Caller, asked: Span) -> bool:
    timeout_ms = asked.end_ms + NO_REPLY_MS - caller.now_ms
    return bool(await caller.wait_for(lambda: _answer_sounds(caller, asked), timeout_ms))


def _answer_sounds(caller: Caller, asked: Span) -> list[Span]:
    return [sound for sound in caller.sounds(asked.end_ms - 200) if sound.start_ms >= asked.end_ms]


def _fragments(caller: Caller, since_ms: float) -> list[Fragment]:
    arrivals = caller.events("session.output_transcript.delta", since_ms)
    return [Fragment(at_ms, event["delta"]) for at_ms, event in arrivals]


def _break(caller: Caller, asked: Span, since_ms: float) -> str | None:
    return scoring.break_in_reply(
        Span(since_ms, caller.now_ms),
        _answer_sounds(caller, asked),
        _fragments(caller, asked.end_ms),
    )


def _handed_over(caller: Caller, asked: Span) -> bool:
    return bool(caller.events("session.delegation.created", asked.start_ms))


def _answer_start_ms(caller: Caller, asked: Span) -> float | None:
    if _handed_over(caller, asked):
        return None  # No backend answers here, so all that sounds is a holding phrase.
    return scoring.answer_start_ms(
        asked.end_ms, _answer_sounds(caller, asked), _fragments(caller, asked.end_ms)
    )


def _reply_time(caller: Caller, asked: Span) -> Record:
    start_ms = _answer_start_ms(caller, asked)
    timings = caller.events(TIMING, asked.end_ms)
    return {
        "reply_ms": NO_REPLY_MS if start_ms is None else start_ms - asked.end_ms,
        "stages_ms": timings[0].event["stages_ms"] if timings and start_ms else None,
        "handed_over": _handed_over(caller, asked),
    }


def _exchange(caller: Caller, clip: Clip, said: Span) -> Record:
    return {
        "said": clip.text,
        "heard": caller.heard(said.start_ms),
        "answer": caller.answered(said.start_ms),
        "said_ms": [round(ms) for ms in said],
        "sounds_ms": [[round(ms) for ms in sound] for sound in caller.sounds(said.start_ms)],
        "errors": [arrival.event["error"] for arrival in caller.events("error", said.start_ms)],
        "worst_send_delay_ms": caller.worst_send_delay_ms,
    }
