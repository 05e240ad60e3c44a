"""Runs the benchmarks, each beside its baseline. The ports are virtual: no figure is a NIC's."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from benchmarks import (
    bypass,
    channel,
    fast_lane,
    feeds,
    headroom,
    kernel,
    real_tcp,
    recording,
    round_trip,
    routine,
    rules,
    survival,
    whole_sensor,
    wire,
    with_suricata,
)
from benchmarks.plots import target_chart
from benchmarks.report import Bench, describe
from benchmarks.sweep import SYSTEMS, sweep
from harness.appliance import CHECKOUT

GROUPS = {
    "round-trip": round_trip.rows,
    "duplicates": round_trip.duplicate_rows,
    "bypass": bypass.rows,
    "channel": channel.rate_rows,
    "skew": channel.skew_rows,
    "rules": rules.rows,
    "feeds": feeds.rows,
    "suricata": with_suricata.rows,
    "fast-lane": fast_lane.rows,
    "headroom": headroom.rows,
    "whole-sensor": whole_sensor.rows,
    "survival": survival.rows,
    "real-tcp": real_tcp.rows,
    "kernel": kernel.rows,
    "routine": routine.rows,
    "wire": wire.rows,
    "recording": recording.rows,
}
SINGLE_ROWS = {f"fast-lane/{name}": rows for name, rows in fast_lane.ROWS.items()}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def setting(text: str) -> str:
    if "=" not in text:
        raise ValueError(text)
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument(
        "--quick",
        action="store_true",
        help="one short round instead of five, and no full rule set unless --rules is given",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows here too")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="draw the rows against their targets, as SVG"
    )
    parser.add_argument(
        "--only",
        choices=GROUPS | SINGLE_ROWS,
        action="append",
        metavar="NAME",
        help="run this group or row alone: %(choices)s",
    )
    parser.add_argument("--rounds", type=positive, metavar="N", help="of each comparison (default: 5)")
    parser.add_argument(
        "--rules",
        type=Path,
        metavar="FILE",
        help="the full rule set, plain or .xz (default: ../shared/rules)",
    )
    group = parser.add_argument_group("the fast lane's rows")
    group.add_argument(
        "--turns",
        type=positive,
        metavar="N",
        help="of each side in a steady state, four to a loop (default: 32)",
    )
    group.add_argument(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="give Suricata this on both sides",
    )
    group.add_argument(
        "--trial",
        type=setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for fast-lane/trial, which compares our worker with and without this setting of Suricata",
    )
    group = parser.add_argument_group("sweeps, in place of the rows")
    group.add_argument("--sweep", type=Path, metavar="FOLDER", help="write JSON, CSV and plots here")
    group.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    group.add_argument(
        "--traffic",
        nargs="+",
        choices=["64", "1518", "mixed", "heavy-tailed"],
        default=["64", "heavy-tailed"],
    )
    group.add_argument("--workers", nargs="+", type=int, default=[1])
    options = parser.parse_args()
    if not {0, 1} <= os.sched_getaffinity(0):
        parser.error("the benchmarks need CPUs 0 and 1")
    if options.rules is None and not options.quick:
        options.rules = CHECKOUT.parent / "shared/rules/et-open.rules.xz"
    if options.rules is not None and not options.rules.is_file():
        parser.error(f"there is no {options.rules}. Give a rule file with --rules")
    if options.rules is None and SINGLE_ROWS.keys() & set(options.only or ()):
        parser.error("the fast lane's rows need a rule file. Give one with --rules")
    if "fast-lane/trial" in (options.only or ()) and not options.trial:
        parser.error("fast-lane/trial needs a setting. Give one with --trial")
    return options


def main() -> None:
    options = parse_options()
    os.sched_setaffinity(0, {0})
    models = [
        line.partition(": ")[2]
        for line in Path("/proc/cpuinfo").read_text().splitlines()
        if line.startswith("model name")
    ]
    cpu = f"{os.cpu_count()} x {models[0] if models else os.uname().machine}"
    print(f"{cpu}; virtual ports", flush=True)

    rows = []
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        bench = Bench(
            Path(folder),
            rounds=options.rounds or (1 if options.quick else 5),
            seconds=1 if options.quick else 2,
            rules=options.rules,
            turns=options.turns or (8 if options.quick else 32),
            settles=not options.quick,
            settings=options.set,
            trial_settings=options.trial,
        )
        if options.sweep:
            return sweep(
                bench,
                options.sweep,
                options.systems,
                options.traffic,
                ["none", "full"] if options.rules else ["none"],
                options.workers,
            )
        for group in options.only or GROUPS:
            for row in (GROUPS | SINGLE_ROWS)[group](bench):
                print(describe(row), flush=True)
                rows.append(row)
    if options.json:
        options.json.write_text(
            json.dumps({"cpu": cpu, "rounds": bench.rounds, "rows": rows}, indent=2) + "\n"
        )
    if options.plot:
        options.plot.write_text(target_chart(rows))


main()
