"""The opening notice and a cut, with the real composed engine on a supplied clock."""

from antiphon.api.conversation.journal import Activity
from antiphon.api.delegation import jobs
from antiphon.api.media.safety.notice import OpeningNotice
from antiphon.api.safety.identifiers import keep_safety
from antiphon.api.store.tables import SessionRow
from tests.long_calls.fleet import VoiceFleet
from tests.long_calls.test_composed_handoff import OPT_IN, TEXT, say, text_of, words

NOTICE = "You are speaking with a computer, and this call is recorded."


def test_the_notice_is_played_whole_and_what_follows_can_be_cut(engines, monkeypatch):
    monkeypatch.setenv("ANTIPHON_MODERATION_URL", "http://127.0.0.1:9")
    (notice := OpeningNotice()).text = NOTICE
    monkeypatch.setattr("antiphon.api.media.session.OpeningNotice", lambda: notice)
    line = (fleet := VoiceFleet(engines)).dial(**OPT_IN)
    fleet.until(lambda: words(line, "assistant"))
    say(line, "Stop.")
    line.send({"type": "antiphon.speech.stop"})
    fleet.until(lambda: notice.speech is None)
    assert text_of(line, "assistant").startswith(NOTICE)
    [logged] = [one for one in line.journal if isinstance(one, Activity) and one.kind == "notice"]
    keep_safety(None, row := SessionRow(), [logged])
    assert row.notice_played_at > 0

    line.send({"type": "antiphon.speech.stop"})
    line.send({"type": "antiphon.speech.say", "text": TEXT})
    fleet.until(lambda: "table" in text_of(line, "assistant") and line.frames[-1])
    [order] = [one for one in line.session.to_api if isinstance(one.job, jobs.Moderate)]
    verdict = jobs.Moderated([jobs.Flag("assistant", "cut", [])])
    line.step(line.session.take_news, order.number, verdict)
    fleet.tick(25)
    assert not any(line.frames[-22:]) and line.errors == ["content_flagged"]
    line.events.clear()
    fleet.hang_up()
