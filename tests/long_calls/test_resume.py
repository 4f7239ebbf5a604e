"""Resume on a supplied clock: a lost connection, a move, and a crash of the media process."""

import random

import pytest

from antiphon.api.conversation.journal import Checkpoint, Ended, Message
from antiphon.api.delegation import jobs
from antiphon.api.protocol import limits
from antiphon.inference.link.entries import Context, Seed, Task, Word
from tests.api import wire
from tests.api.delegation.bench import CREATE, DECISIONS, LOOKUP, output, responses
from tests.backend import call, say
from tests.long_calls.resume_rig import RESUME, Site

MUTE = {"type": "session.input_audio.mute"}
LOSSES = pytest.mark.parametrize("lose", [Site.drop, Site.move, Site.crash])


def numbers(site):
    return [event["sequence_number"] for event in site.seen if "sequence_number" in event]


def assert_once_each(site):
    assert numbers(site) == list(range(1, site.after + 1))


def test_a_client_that_has_not_opted_in_is_settled_at_once():
    site = Site(antiphon={"events": True})
    site.tick(60)
    site.drop()
    assert [(one.reason, one.seconds) for one in site.store.of(Ended)] == [("connection_lost", 2)]
    assert not (numbers(site) or site.store.of(Checkpoint) or site.slots or site.resume())


@pytest.mark.parametrize("lose", [Site.drop, Site.move])
def test_events_that_never_arrived_come_once_each(lose):
    site = Site()
    site.client.cut = True
    site.words("nobody got these")
    site.send(wire.append("thinking"))
    site.tick(2)
    lose(site)
    resumed = site.resume()
    assert (resumed["lost"], resumed["rebuilt"]) == (0, lose is Site.move)
    assert resumed["missed"] == site.after - 1
    heard = [one["delta"] for one in site.events("session.input_transcript.delta")]
    assert heard == ["nobody", " got", " these"]
    assert len(site.events("session.thinking.appended")) == 1
    site.send(wire.audio(b"".join(spoken := wire.speech(3))))
    site.tick(10)
    assert wire.sounding(site.client.frames) == spoken
    assert_once_each(site)


def test_the_oldest_events_give_way_and_the_client_is_told():
    site = Site()
    site.drop()
    for _ in range(limits.MAX_KEPT_EVENTS + 7):
        site.send(MUTE)
    resumed = site.resume()
    assert (resumed["missed"], resumed["lost"]) == (limits.MAX_KEPT_EVENTS, 7)
    assert numbers(site)[:2] == [1, 9]


@LOSSES
def test_the_grace_period_is_free_and_then_ends_the_session(lose):
    site = Site(antiphon=RESUME | {"resume_grace_s": 3})
    site.tick(100)
    lose(site)
    site.tick(90)
    assert site.resume()
    site.tick(50)
    lose(site)
    site.tick(90)
    assert not site.store.of(Ended)
    site.tick(120)
    assert [(one.reason, one.seconds) for one in site.store.of(Ended)] == [("connection_lost", 3)]
    assert not (site.slots or site.outbox or site.resume())


def test_the_newer_connection_wins():
    site = Site()
    older = site.client
    site.resume()
    site.tick(5)
    assert older.dismissal == "connection_replaced" and not older.frames
    assert len(site.client.frames) == 5 and not site.events("session.closed")


@pytest.mark.parametrize("lose", [Site.move, Site.crash])
def test_a_new_process_has_the_memory_and_the_settings(lose):
    history = [{"role": "user", "content": [{"text": "I rang before."}]}]
    site = Site(instructions="Be brief.", input=history, delegation=responses())
    site.send(wire.append("instructions", "Speak French."))
    site.send({"type": "session.update", "session": {"delegation": responses(model="other")}})
    site.send(MUTE)
    site.words(" ".join(f"word{n}" for n in range(300)))
    site.tick(50)
    before, config = site.session.memory.entries(), site.session.config
    lose(site)
    site.resume()
    assert site.engine.openings[-1] == before
    assert {Seed("user", "I rang before."), Context("instructions", "Speak French.")} < set(before)
    assert site.session.config == config and site.session.stream.muted
    assert site.session.crew.lead.epoch > 0
    site.ask("and now")
    asked = str(site.requests[-1].body)
    assert all(one in asked for one in ("other", "Speak French.", "I rang before.", "word299"))
    starts = [one["start_ms"] for one in site.events("session.input_transcript.delta")]
    assert starts == sorted(starts) and starts[-1] > starts[0]


def test_a_checkpoint_holds_only_what_has_changed_and_no_credential():
    tool = {"type": "mcp", "server_label": "shop", "server_url": "https://shop.test"}
    site = Site(delegation=responses(tools=[tool | {"authorization": "planted-secret"}]))
    for _ in range(60):
        site.send(wire.append("thinking", "Some more notes on a long call. " * 10))
        site.words("a few words")
    site.tick(450)
    site.words("last")
    site.tick(52)
    whole, changed = site.store.parts, site.store.of(Checkpoint)[-1].parts
    assert {"settings", "story/0", "thread/0", "events/0"} <= whole.keys() - changed.keys()
    assert 5 * sum(len(data or b"") for data in changed.values()) < sum(map(len, whole.values()))
    assert not any(s in data for data in whole.values() for s in (b"planted", site.token.encode()))


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.soak) for n in range(6, 100))]
)
def test_no_final_message_or_event_is_lost_or_doubled(seed):
    site, rng, said = Site(), random.Random(seed), []
    for turn in range(8):
        said.append(f"This is turn {turn}.")
        site.words(said[-1], ("user", "assistant")[turn % 2])
        site.tick(52)
        for _ in range(3):
            # Stored or not, heard by the client or not.
            site.store.up, site.client.cut = rng.random() < 0.6, rng.random() < 0.3
            site.tick(rng.randrange(45))
            lose = rng.choice([Site.drop, Site.move, Site.crash])
            site.store.up |= lose is not Site.crash
            lose(site)
            assert site.resume()["lost"] == 0
    site.send({"type": "session.close"})
    finals = [one["message"] for one in site.events("antiphon.transcript.final")]
    assert [one["text"] for one in finals] == said
    assert [(one.id, one.text) for one in site.store.of(Message)] == [
        (one["id"], one["text"]) for one in finals
    ]
    assert len(site.store.of(Ended)) == len(site.events("session.closed")) == 1
    assert_once_each(site)


@LOSSES
def test_a_clients_delegation_stays_open_and_its_time_stands_still(lose):
    site = Site()
    delegation_id = site.ask("where is my order")
    site.tick(50)
    lose(site)
    site.wait(25)
    site.resume()
    site.tick(5)
    assert not site.outcomes
    assert [one.text for one in site.engine.openings[-1] if isinstance(one, Task)] in (
        [["where is my order"]] if lose is not Site.drop else [[]]
    )
    site.send(wire.append("commentary", "It has shipped.") | {"delegation_id": delegation_id})
    site.tick(2)
    assert site.outcomes == ["completed"] and not site.errors


@LOSSES
def test_an_append_that_the_engine_had_not_taken_is_acknowledged_once(lose):
    site = Site()
    site.drop()
    site.send(wire.append("thinking") | {"event_id": "mine"})
    site.tick()
    lose(site)
    site.resume()
    site.tick(3)
    assert [one["client_event_id"] for one in site.events("session.thinking.appended")] == ["mine"]
    assert sum(isinstance(one, Context) for one in site.session.memory.entries()) == 1


def test_a_result_that_comes_meanwhile_is_spoken_after_a_move():
    site = Site(delegation=responses())
    site.ask("when do you shut")
    site.drop()
    site.respond(say("At five."))
    site.sent_to_worker.clear()
    site.move()
    site.resume()
    site.tick(3)
    assert site.spoken == "At five." and site.outcomes == ["completed"]
    assert len(site.requests) == 1


@LOSSES
def test_a_webhook_call_that_has_left_keeps_its_id_and_is_spoken_once(lose):
    site = Site(webhooks=["book"], delegation=responses())
    site.ask("book Thursday")
    site.respond(call("book", day="Thursday"))
    site.tick()
    lose(site)
    site.resume()
    site.tick()
    sent = [order.job for order in site.ordered(jobs.Invoke)]
    assert len({(job.delegation_id, job.call_id, job.arguments) for job in sent}) == 1
    assert [job.rejoined for job in sent] == [False, True][: 1 if lose is Site.drop else 2]
    site.return_('{"booked": 1}')
    assert site.requests[-1].outputs
    site.respond(say("Booked."))
    site.tick(2)
    assert site.spoken == "Booked." and site.outcomes == ["completed"]
    assert [one["status"] for one in site.events("antiphon.tool.call")] == ["running", "completed"]


def test_a_call_that_acts_leaves_only_once_its_checkpoint_is_stored():
    site = Site(webhooks=["book", "get_slots"], delegation=responses())
    site.ask("book Thursday")
    site.store.up = False
    site.respond(call("book"), call("get_slots"))
    site.tick(50)
    assert site.invoked == [("get_slots", "{}")]
    site.wait(10)
    site.store.up = True
    site.tick(2)
    assert site.invoked == [("get_slots", "{}")]
    assert site.events("antiphon.tool.call")[-1]["status"] == "failed"


@LOSSES
def test_a_clients_tool_call_is_shown_once_and_can_be_answered(lose):
    site = Site(delegation=responses(tools=[LOOKUP]))
    site.ask("find order 52")
    site.respond(call("lookup", order=52))
    site.tick()
    site.words("hello", "assistant")
    lose(site)
    site.resume()
    [shown] = site.client_calls
    site.send(output(shown["call_id"]))
    site.send(CREATE)
    site.respond(say("It has shipped."))
    site.tick(2)
    assert site.outcomes == ["completed"] and not site.errors and len(site.client_calls) == 1


def test_a_response_that_was_cut_is_ended_and_asked_for_again():
    site = Site(delegation=responses())
    site.ask("when do you shut")
    site.respond(say("At five."), until="response.output_item.added")
    site.move()
    site.resume()
    site.respond(say("At five."))
    site.tick(2)
    kinds = [one["type"] for one in site.nested() if "response" in one]
    kinds = [kind.removeprefix("response.") for kind in kinds if "progress" not in kind]
    assert kinds == ["created", "incomplete", "created", "completed"]
    assert site.spoken == "At five." and site.outcomes == ["completed"]


@pytest.mark.parametrize("tool", [LOOKUP, {"type": "shell"}], ids=["client", "hosted"])
def test_a_response_that_may_have_acted_is_not_asked_for_again(tool):
    site = Site(delegation=responses(tools=[tool]))
    site.ask("find order 52")
    site.tick(50)
    site.store.up = False
    site.respond(call("lookup", order=52))
    site.tick(60)
    site.crash()
    site.resume()
    site.tick(2)
    assert len(site.requests) == len(site.client_calls) == 1
    assert site.outcomes == ["failed"] and site.errors == ["backend_failed"]


def test_a_decision_under_way_is_made_by_the_new_process():
    site = Site(delegation=DECISIONS)
    delegation_id = site.ask("my bill is wrong")
    site.move()
    site.resume()
    [order] = (one for one in site.pending(jobs.Decide) if one.job.talk)
    site.tell(order, jobs.Decided({"answers": []}))
    assert [one["delegation_id"] for one in site.events("decision.event")] == [delegation_id]


def test_a_worker_can_be_drained_while_the_client_is_away():
    site = Site()
    site.tick(30)
    site.drop()
    [old] = (worker for worker in site.workers if worker.sessions)
    old.drain()
    site.tick(100)
    assert (old.sessions, site.slots) == (0, 1)


def test_a_session_on_standby_stays_there():
    site = Site(wake_policy={"type": "speech"})
    site.tick(60)
    site.crash()
    site.resume()
    site.tick(60)
    assert (site.slots, site.session.usage_s) == (0, 0)
    site.send(wire.append("commentary"))
    site.tick(5)
    assert site.slots == 1 and site.events("session.commentary.appended")


def test_an_allow_list_leaves_no_gap_in_the_numbers_and_cannot_hide_the_token():
    allowed = {"allowed_server_events": [{"type": "session.input_audio.muted"}]}
    site = Site(client={"data_channel": allowed})
    site.note(Word("user", "hidden", 0, 20))
    site.send(MUTE)
    assert [(one["type"], one.get("sequence_number")) for one in site.seen] == [
        ("antiphon.session.resumable", None),
        ("session.input_audio.muted", 1),
    ]
