"""The appliance and its worker on one CPU, beside Suricata on AF_PACKET, with all the stock outputs."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from benchmarks.attacks import with_alerts
from benchmarks.report import Bench, ratio_row
from benchmarks.systems import Ours, Stock, System
from benchmarks.trials import trial
from benchmarks.with_suricata import per_cpu_second, take_turns
from harness.appliance import Json

WARM_UP_TURNS = 8
BUSY_SHARE = 0.6  # so that neither loses a packet when the host pauses it


def rows(bench: Bench) -> Iterator[Json]:
    if bench.rules is None:
        return
    systems: dict[str, System] = {
        "ours": Ours(bench.folder, bench.rules, outputs="", ring_bits=14, dpdk={"ring_size": 32768}),
        "stock": Stock(bench.folder, bench.rules, "workers", outputs=""),
    }
    rates = dict.fromkeys(systems, 40_000.0)
    trials: dict[str, list[Json]] = {name: [] for name in systems}
    with ExitStack() as stack:
        # They warm up in turns too. After a long stop, all of a system's flows would time out at once.
        for name, system in take_turns(replace(bench, rounds=WARM_UP_TURNS + bench.rounds), systems, stack):
            trials[name].append(result := trial(system, "edge", rates[name], "--for", "6s"))
            if result["loss"]:
                raise RuntimeError(f"{name} lost packets: {result}")
            if len(trials[name]) < WARM_UP_TURNS:
                rates[name] *= min(1.5, BUSY_SHARE * result["seconds"] / result["cpu_seconds"])
        for system in systems.values():
            system.signal(signal.SIGKILL)
    ours, stock = (per_cpu_second(trials[name][WARM_UP_TURNS:], "bytes") for name in systems)
    row = ratio_row("bytes per busy CPU-second, edge", ours, "AF_PACKET workers", stock, 4, "MB")
    yield with_alerts(row, systems["ours"].folder, systems["stock"].folder)
