"""Sweeps the offered rate for each system, workload, rule set and number of workers."""

import csv
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.plots import line_chart
from benchmarks.report import Bench
from benchmarks.systems import Ours, Stock, System
from benchmarks.trials import lossless_rate, search
from harness.appliance import Json

SYSTEMS = ["ids", "ips", "workers", "autofp", "dpdk"]  # the appliance's two modes, then Suricata's own
LABEL = "{system}, {traffic}, rules {rules}, {workers} workers"
KEYS = ["system", "traffic", "rules", "workers"]


def make_system(bench: Bench, name: str, rules: str, workers: int) -> System:
    path = bench.rules if rules == "full" else None
    if name in ("ids", "ips"):
        return Ours(bench.folder, path, mode=name, suricata={"threads": workers})
    return Stock(bench.folder, path, name, threads=workers)


def show_progress(done: int, total: int, label: str) -> None:
    ending = "\r" if sys.stderr.isatty() and done < total else "\n"
    print(
        f"[{'#' * (30 * done // total):<30}] {done}/{total} {label:<50}",
        end=ending,
        file=sys.stderr,
        flush=True,
    )


def write_results(out: Path, trials: Sequence[Json], best: Sequence[Json]) -> None:
    (out / "sweep.json").write_text(json.dumps({"lossless": best, "trials": trials}, indent=2) + "\n")
    with (out / "sweep.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list({key: None for each in trials for key in each}))
        writer.writeheader()
        writer.writerows(trials)
    for key, title in (
        ("loss", "share lost"),
        ("cpu", "busy share of CPU 1"),
        ("p99_us", "latency, p99, in microseconds"),
    ):
        series = defaultdict(list)
        for each in trials:
            if key in each:
                series[LABEL.format(**each)].append((each["rate"] / 1e6, each[key]))
        (out / f"{key}.svg").write_text(line_chart(series, "offered Mpps", title))


def sweep(
    bench: Bench,
    out: Path,
    systems: Sequence[str],
    traffic: Sequence[str],
    rules: Sequence[str],
    workers: Sequence[int],
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    # A memif port has one queue, and Suricata's DPDK mode needs one for each worker.
    plan = [
        point
        for point in itertools.product(systems, traffic, rules, workers)
        if point[0] != "dpdk" or point[3] == 1
    ]
    trials: list[Json] = []
    best: list[Json] = []
    for done, (name, kind, rule_set, count) in enumerate(plan):
        point = dict(zip(KEYS, (name, kind, rule_set, count), strict=True))
        show_progress(done, len(plan), " ".join(map(str, point.values())))
        with make_system(bench, name, rule_set, count) as system:
            found = search(system, kind, bench.seconds, 2 + bench.rounds)
        trials += [
            point | each | {"cpu": round(min(1, each["cpu_seconds"] / each["seconds"]), 3)} for each in found
        ]
        best.append(point | {"rate": lossless_rate(found)})
        write_results(out, trials, best)
    show_progress(len(plan), len(plan), f"see {out}")
    for each in best:
        print(f"{LABEL.format(**each)}: {each['rate']} packets a second without loss")
