"""Does the work of `antiphon voices`, which loads no model itself. Prints the voices as JSON."""

import json
import os
import sys

from antiphon.inference.composed.voices import installed
from antiphon.inference.engine import StartError


def main() -> None:
    # The hub would warn of a model card that is not there, which is no fault.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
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
