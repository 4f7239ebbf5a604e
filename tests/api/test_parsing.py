import json
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.live import BuiltInVoice, ClientEvent, SessionConfig
from openai.types.live.connect_client_event import ConnectClientEvent
from openai.types.live.media_session_config_param import MediaSessionConfigParam

from antiphon.api.protocol import config, limits
from antiphon.api.protocol.errors import ProtocolError, RequestCode, ServerCode
from antiphon.api.protocol.names import OFFICIAL_VOICES, resolve_model, resolve_voice
from antiphon.api.protocol.parsing import parse
from tests.api.delegation.bench import LOOKUP, TOPIC, responses, trigger
from tests.api.wire import append, start

INSTALLED = {"joe": "masculine", "amy": "feminine", "ryan": "masculine"}


def refusal(event):
    with pytest.raises(ProtocolError) as caught:
        parse(json.dumps(event).encode())
    return caught.value


def message(role="user", text="Hello", **part):
    return {"role": role, "content": [{"text": text} | part]}


def update(**session):
    return {"type": "session.update", "session": session}


def output(**settings):
    return start(audio={"output": settings})


def audio_format(kind, rate):
    return start(audio={"format": {"type": kind, "rate": rate}})


def backend(**settings):
    return start(delegation=responses(**settings))


def questions(*asked):
    return start(delegation={"type": "decisions", "decisions": {"model": "m", "questions": asked}})


def item(mode, **fields):
    return {"type": f"{mode}.item.create", "item": fields}


def nest(depth):
    return [nest(depth - 1)] if depth else []


REFUSALS = {
    "unknown_parameter": [
        (start(voice="marin"), "session.voice"),
        (output(speed=2), "session.audio.output.speed"),
        (start(antiphon={"meta": {}}), "session.antiphon.meta"),
        (backend(temperature=1), "session.delegation.responses.temperature"),
        (update(delegation={"type": "client", "responses": {}}), "session.delegation.responses"),
        ({"type": "session.input_audio.append", "audio": "", "commit": True}, "commit"),
    ],
    "missing_required_parameter": [
        ({}, "type"),
        ({"type": "session.start", "session": {}}, "session.model"),
        ({"type": "session.thinking.append", "content": ""}, "delegation_id"),
        ({"type": "session.input_audio.append"}, "audio"),
        (start(delegation={}), "session.delegation.type"),
        (start(delegation={"type": "responses"}), "session.delegation.responses"),
        (start(delegation=responses() | {"responses": {}}), "session.delegation.responses.model"),
        (backend(tools=[{"type": "function"}]), "session.delegation.responses.tools[0].name"),
        (update(triggers=[{"type": "decisions"}]), "session.triggers[0].event_type"),
        (item("response", content="Hello"), "item.role"),
        (item("response", type="function_call_output", call_id="a"), "item.output"),
        (item("decision", role="user", content=[{"type": "input_json"}]), "item.content[0].data"),
    ],
    "invalid_value": [
        ({"type": 7}, "type"),
        (start(model=None), "session.model"),
        (start(audio=[]), "session.audio"),
        (start(store="yes"), "session.store"),
        (start(speech_eagerness="eager"), "session.speech_eagerness"),
        (audio_format("audio/pcm", 44_100), "session.audio.format.rate"),
        (audio_format("audio/pcmu", 16_000), "session.audio.format.rate"),
        (audio_format("audio/opus", 48_000), "session.audio.format.type"),
        (output(gain_db=12.5), "session.audio.output.gain_db"),
        (output(voice=3), "session.audio.output.voice"),
        (start(instructions="x" * (limits.MAX_INSTRUCTIONS_CHARS + 1)), "session.instructions"),
        (start(input=[message()] * 129), "session.input"),
        (start(input=[message(text="x" * 30_000)] * 2), "session.input"),
        (start(input=[message(), message("system")]), "session.input[1].role"),
        (start(input=[message(type="output_text")]), "session.input[0].content[0].type"),
        (start(input=[{"role": "user", "content": []}]), "session.input[0].content"),
        (start(delegation={"type": "mine"}), "session.delegation.type"),
        (start(delegation="client"), "session.delegation"),
        (backend(tools=[LOOKUP, LOOKUP]), "session.delegation.responses.tools"),
        (backend(tools=[{"type": ["mcp"]}]), "session.delegation.responses.tools[0].type"),
        (backend(tool_choice="always"), "session.delegation.responses.tool_choice"),
        (backend(reasoning={"effort": 9}), "session.delegation.responses.reasoning.effort"),
        (
            backend(tools=[LOOKUP | {"description": "x" * 140_000}]),
            "session.delegation.responses.tools",
        ),
        (item("response", role="user", content=[{"type": "a"}] * 65), "item.content"),
        (
            item("decision", role="user", content=[{"type": "input_json", "data": [{}] * 2_000}]),
            "item",
        ),
        (questions(), "session.delegation.decisions.questions"),
        (
            questions(TOPIC | {"choices": [{"value": "a"}] * 2}),
            "session.delegation.decisions.questions[0].choices",
        ),
        (start(triggers=[trigger("input"), trigger("input")]), "session.triggers"),
        (start(antiphon={"timezone": "Europe"}), "session.antiphon.timezone"),
        (start(antiphon={"timezone": "../UTC"}), "session.antiphon.timezone"),
        (start(antiphon={"metadata": {"a": "x" * 5_000}}), "session.antiphon.metadata"),
        (start(antiphon={"metadata": {"a": 1 << 64}}), "session.antiphon.metadata"),
        (start(antiphon={"metadata": {"a": nest(220)}}), "session.antiphon.metadata"),
        (item("response", role="user", content=7), "item.content"),
        (item("response", type="function_call_output", call_id="a", output=7), "item.output"),
        (item("decision", role="robot", content=""), "item.role"),
        ({"type": "antiphon.speech.say", "text": " "}, "text"),
        (append("commentary", "x" * (limits.MAX_APPEND_CHARS + 1)), "content"),
    ],
    "immutable_field_update": [
        (update(instructions="Be brief."), "session.instructions"),
        (update(audio={}), "session.audio"),
        (update(antiphon={"metadata": {}}), "session.antiphon.metadata"),
        (
            update(delegation=responses(include_input_audio=True)),
            "session.delegation.responses.include_input_audio",
        ),
    ],
}


@pytest.mark.parametrize(
    ("code", "event", "param"), [(code, *case) for code in REFUSALS for case in REFUSALS[code]]
)
def test_a_refusal_names_the_parameter_and_the_command(code, event, param):
    error = refusal(event | {"event_id": "mine"})
    assert (error.code, error.param, error.client_event_id) == (code, param, "mine")
    assert f"'{param}'" in str(error)


@pytest.mark.parametrize("raw", [b"", b"{", b"[]", b'"\xff"', b'{"a":"\\ud800"}', b"[" * 16_000])
def test_what_is_not_a_json_object_is_refused(raw):
    with pytest.raises(ProtocolError) as caught:
        parse(raw)
    assert caught.value.code == "invalid_json"


def test_null_selects_the_default_and_features_may_be_turned_off():
    nulls = dict.fromkeys(SessionConfig.model_fields.keys() - {"model"})
    assert parse(json.dumps(start(**nulls)).encode()).session == config.SessionConfig(model="echo")
    off = start(store=False, triggers=[], delegation={"type": "client"})
    assert parse(json.dumps(off).encode()).session.store is False


def test_every_official_event_setting_and_voice_is_known():
    for union in ClientEvent, ConnectClientEvent:
        for model in get_args(get_args(union)[0]):
            [kind] = get_args(model.model_fields["type"].annotation)
            assert refusal({"type": kind, "bogus": 1}).code != "unknown_event"
    official = {*SessionConfig.model_fields, *MediaSessionConfigParam.__annotations__}
    assert config.SessionConfig.model_fields.keys() == {*official, "antiphon"}
    assert sorted(sum(OFFICIAL_VOICES.values(), ())) == sorted(get_args(BuiltInVoice))


NAMES = st.sampled_from(
    [
        *config.SessionConfig.model_fields,
        "type",
        "format",
        "output",
        "voice",
        "role",
        "content",
        "id",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3) | st.just("user"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
)


@given(st.dictionaries(NAMES, JSON, max_size=2))
def test_any_configuration_gives_an_event_or_a_protocol_error(session):
    try:
        assert parse(json.dumps(start(**session)).encode()).type == "session.start"
    except ProtocolError as error:
        assert error.param.startswith("session.")


def test_the_manual_lists_every_error_code():
    manual = (Path(__file__).parents[2] / "docs/protocol.md").read_text()
    codes = get_args(RequestCode.__value__) + get_args(ServerCode.__value__)
    listed = "".join(row.split("|")[1] for row in manual.splitlines() if row.startswith("| `"))
    assert [code for code in codes if f"`{code}`" not in listed] == []


def test_official_voices_map_by_register_and_the_default_to_the_first():
    assert resolve_voice("marin", INSTALLED) == "joe"
    assert resolve_voice("coral", INSTALLED) == "amy"
    masculine = {resolve_voice(name, INSTALLED) for name in OFFICIAL_VOICES["masculine"]}
    assert masculine == {"joe", "ryan"}
    assert resolve_voice("cedar", {"amy": "feminine"}) == "amy"


def test_an_installed_voice_is_taken_by_name_or_id_and_others_are_forbidden():
    assert resolve_voice("ryan", INSTALLED) == "ryan"
    assert resolve_voice(config.CustomVoice(id="amy"), INSTALLED) == "amy"
    with pytest.raises(ProtocolError, match=r"'hal'.* joe, amy, ryan, alloy") as caught:
        resolve_voice("hal", INSTALLED)
    assert caught.value.code == "forbidden"


def test_official_model_names_select_the_first_model():
    models = ["antiphon-composed", "echo"]
    assert resolve_model("gpt-live-1.1", models) == "antiphon-composed"
    assert resolve_model("echo", models) == "echo"
    with pytest.raises(ProtocolError, match="antiphon-composed, echo"):
        resolve_model("gpt-realtime", models)
