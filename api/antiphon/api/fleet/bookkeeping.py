"""All that follows from a journal's entries, and must be written with them or not at all."""

from antiphon.api.accounts.billing.ledger import keep_books
from antiphon.api.accounts.events.announce import announce_entries
from antiphon.api.accounts.quotas.slots import release_at_end
from antiphon.api.records.checkpoints import keep_checkpoints
from antiphon.api.records.keeping import keep_records
from antiphon.api.safety.identifiers import keep_safety
from antiphon.api.store.sessions import Bookkeeper

BOOKKEEPERS: list[Bookkeeper] = [
    keep_records,
    keep_safety,
    keep_checkpoints,
    keep_books,
    release_at_end,
    announce_entries,
]
