"""Run `python -m load.fleet [MEASURE ...]`. It needs PostgreSQL's initdb, and about two minutes."""

import argparse
import json

from load.fleet import faults, placement
from tests.fleet.cluster import running_cluster
from tests.postgres import running_postgres

FAULTS = {
    "workers": faults.restart_workers,
    "gateways": faults.restart_gateways,
    "cut": faults.cut_off,
    "database": faults.stop_database,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m load.fleet", description=__doc__)
    parser.add_argument("measures", nargs="*", choices=["placement", *FAULTS])
    parser.add_argument("--calls", type=int, default=50)
    args = parser.parse_args()
    measures = args.measures or ["placement", *FAULTS]
    if "placement" in measures:
        with running_postgres(durable=True) as postgres:
            print("placement", json.dumps(placement.measure(postgres.url()), indent=2), flush=True)
    for name in (name for name in measures if name in FAULTS):
        # Its relays cost CPU, so a worker has them only where it is to be cut off.
        with running_cluster(cabled=["west-1"] * (name == "cut")) as cluster:
            figures = faults.under_calls(cluster, FAULTS[name], args.calls)
            print(name, json.dumps(figures, indent=2), flush=True)


main()
