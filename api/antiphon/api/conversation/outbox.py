"""The journals that api has yet to store.

api pulls pages and media never pushes, so a frozen api fills no socket and blocks nothing.
"""

from collections.abc import Mapping

import msgspec

from antiphon.api.conversation.journal import Journal, Page
from antiphon.api.conversation.tape import Tapes

# At this many, media refuses new connections and drops nothing.
MAX_JOURNALS = 4_096
# These bound the time that one answer takes from the audio.
MAX_PAGE_ENTRIES = 64
ENOUGH_BYTES = 64 << 10


class Outbox:
    def __init__(self) -> None:
        self._journals: dict[str, Journal] = {}
        self.tapes = Tapes()

    def __len__(self) -> int:
        return len(self._journals)

    def add(self, journal: Journal) -> None:
        self._journals[journal.session_id] = journal

    def discard(self, session_id: str, epoch: int) -> None:
        """The session has moved on, so nothing more of that epoch can be stored."""
        if (journal := self._journals.get(session_id)) and journal.epoch <= epoch:
            del self._journals[session_id]

    def acknowledge(self, ends: Mapping[str, int]) -> None:
        for session_id, end in ends.items():
            if journal := self._journals.pop(session_id, None):
                journal.acknowledge(end)
                if not journal.settled:
                    # It goes to the back, so that every journal gets its turn.
                    self.add(journal)

    def pages(self) -> list[Page]:
        pages, size = [], 0
        for journal in self._journals.values():
            if (page := journal.unstored(MAX_PAGE_ENTRIES)).entries:
                pages.append(page)
                size += len(msgspec.msgpack.encode(page))
                if size >= ENOUGH_BYTES:
                    break
        return pages
