"""Does the work of `antiphon voices`, which loads no model itself. Prints the voices as JSON."""

import json
import sys

from antiphon.inference.composed.voices import installed
from antiphon.inference.engine import StartError


def main() -> None:
    action, options = sys.argv[1], json.loads(sys.argv[2])
    if action == "install":
        voices = dict([installed.install(**options)])
    elif action == "remove":
        installed.remove(**options)
        voices = {}
    else:
        voices = {name: voice.facts for name, voice in installed.stock().items()}
    print(json.dumps([facts.listed(name) for name, facts in voices.items()]))


if __name__ == "__main__":
    try:
        main()
    except (StartError, OSError) as error:
        sys.exit(f"antiphon: {error}")
