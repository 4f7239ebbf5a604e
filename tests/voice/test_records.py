"""What is stored of a spoken call with the real engine."""

from antiphon.inference.link.pcm import to_pcm
from load.voices import speak
from tests.api import wire
from tests.api.client import calling, eventually
from tests.records.helpers import EVENTS, channels, deltas, finals, get, hang_up, transcript

SHORT = ["Welcome.", "One moment."]
LONG = (
    "Your parcel left our warehouse on Monday morning and it went by road to the coast, "
    "where it waited for a ship for several days, and then it crossed the sea in a storm, "
    "and after that it was taken by train through the mountains to a small town in the north."
)


def test_of_an_interrupted_third_reply_only_what_was_played_is_stored(voice_server):
    interruption = to_pcm(speak("Stop, wait a moment.", "kristin").samples)
    with calling(voice_server, model="gpt-live-1", antiphon=EVENTS, store=True) as call:
        for count, text in enumerate(SHORT, 1):
            call.send({"type": "antiphon.speech.say", "text": text})
            eventually(lambda count=count: len(finals(call)) == count)
        call.send({"type": "antiphon.speech.say", "text": LONG})
        eventually(lambda: any("warehouse" in one["delta"] for one in deltas(call)))
        call.send(wire.audio(interruption))
        eventually(lambda: len(finals(call)) >= 4)
        hang_up(call)
    *before, cut, caller = transcript(voice_server, call)[:4]
    assert [one["text"] for one in before] == SHORT and "wait" in caller["text"].lower()
    assert LONG.startswith(cut["text"]) and "north" not in cut["text"] and cut["interrupted"]
    # The recording has its last word, and nothing after.
    _, played = channels(get(voice_server, call, "/content").content)
    sounding_ms = [20 * at for at, frame in enumerate(played) if wire.peak(frame) > 300]
    last_word = [
        one for one in deltas(call) if one["end_ms"] <= cut["end_ms"] and "output" in one["type"]
    ][-1]
    assert cut["text"].endswith(last_word["delta"])
    assert abs(max(ms for ms in sounding_ms if ms < caller["end_ms"]) - cut["end_ms"]) < 600
