"""All that follows from a journal's entries, and must be written with them or not at all."""

from antiphon.api.store.sessions import Bookkeeper

BOOKKEEPERS: list[Bookkeeper] = []
