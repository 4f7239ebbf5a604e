"""Scores turn building on a folder of HarperValleyBank calls: python -m load.turns FOLDER"""

import argparse
import statistics
from pathlib import Path

from antiphon.api.fleet.follower import FOLLOW_INTERVAL_S
from load.turns.corpus import Call, read_call
from load.turns.replay import Score, System, antiphon, grouper, ticks

# The rules were written with the first calls by name in view.
TUNING_CALLS = 4
# A final message is announced once it is stored, which takes at most about this long.
_SYSTEMS: list[tuple[str, System, int]] = [
    ("Antiphon", antiphon, round(FOLLOW_INTERVAL_S * 1000)),
    ("TranscriptGrouper", grouper, 0),
]


def report(title: str, calls: list[Call], lag_ms: int, verbose: bool) -> None:
    for name, system, storing_ms in _SYSTEMS:
        score = Score()
        for call in calls:
            score.add(call, system(ticks(call.words, lag_ms)))
        share = score.agreeing / score.messages
        median_ms = statistics.median(score.waits_ms) + storing_ms
        print(
            f"| {title} ({len(calls)} calls, {score.turns} turns) | {name} "
            f"| {score.agreeing} of {score.messages} ({share:.1%}) | {score.errors} "
            f"| {median_ms:,.0f} ms |"
        )
        for line in score.wrong if verbose else ():
            print(f"    {line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds an ID.json for each call")
    parser.add_argument(
        "--lag-ms", type=int, default=700, help="how long after its end a caller's word comes"
    )
    parser.add_argument("--only", choices=["tuning", "held-out", "all"])
    parser.add_argument("--verbose", action="store_true", help="list the messages that disagree")
    args = parser.parse_args()
    if not (calls := [read_call(path) for path in sorted(args.folder.glob("*.json"))]):
        parser.error(f"{args.folder} holds no .json file")
    print("| Calls | System | Messages that agree | Errors | Median wait |\n|---|---|---|---|---|")
    parts = {"tuning": calls[:TUNING_CALLS], "held-out": calls[TUNING_CALLS:], "all": calls}
    for title, part in parts.items():
        if part and args.only in (None, title):
            report(title, part, args.lag_ms, args.verbose)


if __name__ == "__main__":
    main()
