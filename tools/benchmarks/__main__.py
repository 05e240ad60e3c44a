"""Runs the benchmarks, each beside its baseline. The ports are virtual: no figure is a NIC's."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks import round_trip
from benchmarks.report import Bench, describe

GROUPS = {"round-trip": round_trip.rows}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one short round instead of five")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows here too")
    parser.add_argument("--only", choices=GROUPS, action="append", help="run this group alone")
    options = parser.parse_args()
    if not {0, 1} <= os.sched_getaffinity(0):
        parser.error("the benchmarks need CPUs 0 and 1")
    os.sched_setaffinity(0, {0})
    models = [
        line.partition(": ")[2]
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if line.startswith("model name")
    ]
    cpu = f"{os.cpu_count()} x {models[0] if models else os.uname().machine}"
    print(f"{cpu}; virtual ports", flush=True)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), 1, 1) if options.quick else Bench(Path(folder), 5, 2)
        for group in options.only or GROUPS:
            for row in GROUPS[group](bench):
                print(describe(row), flush=True)
                rows.append(row)
    if options.json:
        options.json.write_text(
            json.dumps({"cpu": cpu, "rounds": bench.rounds, "rows": rows}, indent=2) + "\n"
        )


main()
