"""Cross-validates the decision to delegate on its own examples, leaving out a business at a time.

For work on the examples and the fitting. Run it as `python -m load.conversation.decision_folds`.
"""

import functools

from antiphon.inference.composed import catalog
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.composed.models.sentences import SentenceEncoder
from antiphon.inference.delegation import fitting
from antiphon.inference.delegation.decision import Decider
from antiphon.inference.delegation.examples import call_turns
from antiphon.inference.delegation.reader import embed


def main() -> None:
    catalog.prepare(print, [catalog.JUDGE])
    vectors = functools.cache(functools.partial(embed, SentenceEncoder(catalog.JUDGE.converted)))
    turns, wrong = call_turns(), []
    for business in dict.fromkeys(turn.business for turn in turns):
        judge = fitting.fit(vectors, [t for t in turns if t.business != business]).judge(vectors)
        for turn in (turn for turn in turns if turn.business == business):
            decider = Decider(judge, turn.situation())
            finish(decider.read_ahead())
            if (finish(decider.decide(turn.text, {})).move == "delegate") != turn.delegate:
                wrong.append(turn)
                print(f"{'miss' if turn.delegate else 'false alarm'}, {business}: {turn.text}")
    misses, needed = (sum(turn.delegate for turn in some) for some in (wrong, turns))
    print(
        f"{1 - len(wrong) / len(turns):.1%} right of {len(turns)}; {misses} misses in {needed}; "
        f"{len(wrong) - misses} false alarms in {len(turns) - needed}"
    )


if __name__ == "__main__":
    main()
