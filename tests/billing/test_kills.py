"""A seeded sample of load/records/kills.py."""

import pytest

from load.records.kills import play
from tests.databases import need_postgres


@pytest.mark.parametrize(
    ("runs", "longest_s"),
    [
        ([["client", "api", "database"]], 5),
        pytest.param([["client"], ["api"], ["database"], ["media"]] * 5, 6, marks=pytest.mark.soak),
    ],
)
def test_kills_lose_no_final_message_and_the_ledger_agrees_with_stripe(runs, longest_s):
    need_postgres()
    outcome = play("postgresql", 5, runs, longest_s)
    assert outcome.stripe_micros == outcome.ledger_micros > 0 and outcome.reconciled
    for call in outcome.calls:
        assert (call.finals_lost, call.turns_doubled, call.answers_overcharged) == (0, 0, 0)
        # On a busy machine, the server may hear of a client's death only in the next second.
        assert call.lost_s <= 5 and call.overcharged_s <= 1 and not call.mispriced
    assert sum(call.finals for call in outcome.calls) > 0
