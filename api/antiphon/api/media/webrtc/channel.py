"""The `oai-events` data channel."""

from collections import deque
from collections.abc import Callable

from aiortc import RTCDataChannel, RTCDataChannelParameters

from antiphon.api.media.webrtc.parts import Association
from antiphon.api.media.webrtc.terms import Numbers, Terms
from antiphon.api.protocol.limits import MAX_KEPT_EVENTS
from antiphon.api.protocol.server_events import ServerEvent

LABEL = "oai-events"
# Events wait for the channel to open. A client may never open one, so then the oldest go.
MAX_WAITING_EVENTS = MAX_KEPT_EVENTS + 256


class EventChannel:
    """The client's messages collect in `inbox`, as text unless they were binary."""

    def __init__(self, terms: Terms, numbers: Numbers, write: Callable[[bytes], None]) -> None:
        self.inbox: deque[str | bytes] = deque()
        self._max_message_bytes = terms.max_message_bytes
        self._waiting: deque[ServerEvent] = deque(maxlen=MAX_WAITING_EVENTS)
        self._channel: RTCDataChannel | None = None
        self._sctp = Association(write, numbers.sctp_tag, numbers.sctp_tsn, terms.sctp_init)
        self._sctp.on("datachannel", self._adopt)
        if terms.channel_id is not None:
            parameters = RTCDataChannelParameters(LABEL, negotiated=True, id=terms.channel_id)
            self._adopt(RTCDataChannel(self._sctp, parameters))
        self._sctp.begin(terms.sctp_port)

    @property
    def unsent_bytes(self) -> int:
        return self._channel.bufferedAmount if self._channel else 0

    @property
    def all_delivered(self) -> bool:
        return not self._waiting and self._sctp.all_acknowledged

    def receive(self, packet: bytes) -> None:
        self._sctp.receive(packet)
        self._flush()

    def send(self, event: ServerEvent) -> None:
        self._waiting.append(event)
        self._flush()

    def close(self) -> None:
        self._sctp.drop()

    def _adopt(self, channel: RTCDataChannel) -> None:
        # A newer channel takes over only from one that has closed.
        if channel.label == LABEL and not (self._channel and self._channel.readyState == "open"):
            self._channel = channel
            channel.on("message", self.inbox.append)

    def _flush(self) -> None:
        while self._waiting and self._channel and self._channel.readyState == "open":
            event = self._waiting.popleft()
            message = event.encode()
            if 0 < self._max_message_bytes < len(message):
                message = event.shortened().encode()
            self._channel.send(message.decode())
