"""The gap on the wire when a worker fails, and the attacks that are found under overload."""

import os
import signal
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.report import Bench, summarise
from benchmarks.systems import Ours
from benchmarks.traffic import loop_length
from benchmarks.trials import trial
from benchmarks.with_suricata import CLOSED_LOOP
from harness.appliance import Json

# The replayer and the appliance share CPU 0, and the worker has CPU 1.
APART: Json = {"mode": "ips", "cores": {"rx": "0", "tx": "0"}, "dpdk": {"ring_size": 2048}}


def gap_ms(system: Ours, fault: int) -> float:
    before = system.appliance.wait_for_workers()
    pid = before["instances"][0]["pid"]

    def strike() -> None:
        system.appliance.wait_until(lambda status: status["received"] > before["received"] + 5000, "traffic")
        os.kill(pid, fault)

    system.pids = system.pids[:1]
    result = trial(system, "64", 20_000, "--for", "1s", during=strike)
    if fault == signal.SIGSTOP:
        os.kill(pid, signal.SIGCONT)
    if result["returned"] != result["offered"]:
        raise RuntimeError(f"packets were lost: {result}")
    time.sleep(0.3)
    return float(result["longest_gap_ms"])


def overload_rows(bench: Bench) -> Iterator[Json]:
    tail_drop = Ours(bench.folder, bench.rules, **(APART | {"dpdk": CLOSED_LOOP}))
    with tail_drop, Ours(bench.folder, bench.rules, **APART) as shedding:
        closed = trial(tail_drop, "heavy-tailed", None, "--loops", "2")
        capacity = closed["handled"] / closed["seconds"]
        loops = str(max(1, round(2 * capacity * bench.seconds / loop_length("heavy-tailed"))))
        for title, rate, flood in (
            ("twice the worker's capacity", 2, "0"),
            ("the same, and as many SYNs again", 4, "50"),
        ):
            results: dict[str, list[Json]] = {"shedding": [], "tail drop": []}
            for _ in range(bench.rounds):
                for name, system in (("shedding", shedding), ("tail drop", tail_drop)):
                    results[name].append(
                        trial(system, "heavy-tailed", rate * capacity, "--loops", loops, "--syn-flood", flood)
                    )
            for name, trials in results.items():
                yield {
                    "name": f"{title}, {name}",
                    "offered over capacity": summarise([each["rate"] / capacity for each in trials]),
                    "percent of attacks that alert": summarise(
                        [100 * each["alerts"] / each["attacks"] for each in trials]
                    ),
                    "percent that pass with no alert": summarise(
                        [
                            100 * max(0, each["attacks_returned"] - each["alerts"]) / each["attacks"]
                            for each in trials
                        ]
                    ),
                }


def rows(bench: Bench) -> Iterator[Json]:
    with Ours(bench.folder, None, failure={"freeze_timeout": "50ms"}, **APART) as system:
        faults = {"no fault": 0, "kill -9": signal.SIGKILL, "SIGSTOP, 50 ms timeout": signal.SIGSTOP}
        gaps = bench.interleave(**{name: partial(gap_ms, system, fault) for name, fault in faults.items()})
    yield {
        "name": "longest gap on the wire in ms",
        **{name: summarise(values) for name, values in gaps.items()},
    }
    if bench.rules is not None:
        yield from overload_rows(bench)
