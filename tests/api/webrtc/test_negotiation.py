import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.api.media.webrtc import parts
from antiphon.api.media.webrtc.negotiation import Offer
from antiphon.api.media.webrtc.terms import Identity, new_peer_id
from antiphon.api.protocol.errors import ProtocolError
from tests.api.webrtc.raw import ANY_FINGERPRINT, attribute, offer

IDENTITY = Identity(ANY_FINGERPRINT, b"key")
VIDEO = "m=video 9 UDP/TLS/RTP/SAVPF 96\r\na=mid:2\r\na=rtcp-mux\r\na=rtpmap:96 VP8/90000\r\n"
SNAP = f"a=sctp-init:{base64.b64encode(parts.write_sctp_init(7, 9)).decode()}\r\n"


def answer(text, peer_id=None):
    return Offer(text, None).answer(IDENTITY, [("127.0.0.1", 8000)], peer_id or new_peer_id())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("v=0", "hello", "v=0"),
        ("opus/48000/2", "G722/8000", "needs Opus"),
        ("m=audio 9", "m=audio 0", "no audio section"),
        ("m=audio 9", "m=audio nine", "Invalid media description"),
        ("a=rtcp-mux", "a=other", "rtcp-mux"),
        ("a=ice-pwd", "a=other", "ice-pwd"),
        ("a=fingerprint", "a=other", "fingerprint"),
        ("sha-256", "md5", "fingerprint"),
        ("AB:AB\r", "AB\r", "32 bytes"),
        ("actpass", "passive", "passive"),
        ("BUNDLE 0 1", "BUNDLE 0", "BUNDLE"),
        ("t=0 0", "t=0 0\r\na=ice-lite", "ICE-lite"),
        ("a=mid:0", "a=mid:0" + "\r\na=fmtp:111 x=1" * 1_100, "too many codecs"),
        ("a=mid:1", "a=mid:1\r\na=sctp-init:AAAA", "sctp-init"),
        ("a=sctp-port:5000\r\n", "a=sctp-port:5000\r\n" + VIDEO * 15, "more than 16"),
    ],
)
def test_a_bad_offer_is_refused_with_its_cause(old, new, cause):
    with pytest.raises(ProtocolError, match=cause) as caught:
        Offer(offer().replace(old, new), None)
    assert (caught.value.code, caught.value.param) == ("invalid_offer", "transport.sdp")


@pytest.mark.parametrize(
    "saved",
    [
        offer().replace("\r\n", "\n"),
        offer().rstrip(),
        "\ufeff" + offer(),
        "\n  " + offer().replace("\r\n", " \r\n  ") + "\n\n",
        offer().replace("AB", "ab").replace("opus", "OPUS"),
        offer().replace("a=mid:0", "a=mid:0" + "\r\na=rtcp-fb:* nack" * 3_000),
        offer() + "a=candidate:1 1 udp 1 ignored.local 9 typ unheard-of\r\n",
    ],
)
def test_an_offer_reads_the_same_however_it_was_saved(saved):
    assert Offer(saved, None).terms == Offer(offer(), None).terms


def test_video_is_rejected_unless_the_bundle_hangs_on_it():
    after = answer(offer().replace("BUNDLE 0 1", "BUNDLE 0 1 2") + VIDEO)
    assert "m=video 0 " in after and "BUNDLE 0 1\r" in after
    first = answer(offer().replace("BUNDLE 0 1\r\n", "BUNDLE 2 0 1\r\n" + VIDEO))
    assert "a=inactive" in first.partition("m=audio")[0] and "BUNDLE 2 0 1\r" in first


def test_each_part_of_warp_is_answered_only_if_offered():
    assert "sped" not in answer(offer()).replace(attribute(answer(offer()), "ice-pwd"), "").split()
    assert "sctp-init" not in answer(offer())
    warp = answer(offer().replace("a=mid:0", "a=mid:0\r\na=ice-options:trickle sped") + SNAP)
    assert attribute(warp, "ice-options") == "sped"
    assert parts.read_sctp_init(base64.b64decode(attribute(warp, "sctp-init"))).initiate_tag


def test_a_second_answer_changes_only_the_ice_credentials():
    peer_id = new_peer_id()
    first, second = (answer(offer() + SNAP, peer_id).splitlines() for _ in range(2))
    changed = {line.partition(":")[0].split()[0] for line in set(first) ^ set(second)}
    assert changed == {"o=-", "a=ice-ufrag", "a=ice-pwd"}


def test_a_channel_id_needs_a_data_section():
    with pytest.raises(ProtocolError, match="dcid"):
        Offer(offer().partition("m=application")[0], 0)


WORDS = (offer() + VIDEO + SNAP).replace("\r\n", " \n ").split(" ")


@settings(max_examples=1_500)
@given(
    st.lists(
        st.tuples(st.integers(0, len(WORDS) - 1), st.sampled_from(WORDS) | st.text(max_size=8)),
        max_size=5,
    )
)
def test_any_damage_gives_an_answer_or_a_refusal(damage):
    words = WORDS.copy()
    for at, word in damage:
        words[at] = word
    text = " ".join(words)
    try:
        written = answer(text)
    except ProtocolError as error:
        assert error.code == "invalid_offer"
    else:
        assert len(parts.sdp.SessionDescription.parse(written).media) == written.count("\nm=")
