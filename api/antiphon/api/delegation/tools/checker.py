"""The program that checks JSON against a schema: a line of JSON in, and a line out.

Nested references or patterns can make a small schema take years or overflow the stack. So checks
run in this process, which the kernel ends when one of them overruns.
"""

import json
import signal
import sys
from itertools import islice
from typing import Any

import jsonschema_rs

MAX_FAULTS = 5
MAX_FAULT_CHARS = 200


def faults(schema: dict[str, Any], instances: list[Any]) -> list[str]:
    try:
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
        errors = (error for instance in instances for error in validator.iter_errors(instance))
        return [_describe(error) for error in islice(errors, MAX_FAULTS)]
    except jsonschema_rs.ValidationError as error:
        return [_describe(error)]
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return [str(error)[:MAX_FAULT_CHARS]]


def _describe(error: jsonschema_rs.ValidationError) -> str:
    path = ".".join(map(str, error.instance_path))
    return (f"{path}: {error.message}" if path else error.message)[:MAX_FAULT_CHARS]


def main(cpu_s: float) -> None:
    # Ctrl-C is for the server. This ends with its input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, cpu_s)
        print(json.dumps(faults(*json.loads(line))), flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(float(sys.argv[1]))
