"""Real Suricata behind the appliance, beside Suricata alone."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.forwarders import rate_of
from benchmarks.report import Bench, ratio_row
from benchmarks.systems import Ours, Stock, System
from benchmarks.traffic import LOOP_DRIVER, generated_port, loop_length
from benchmarks.trials import lossless_rate, search, trial
from harness.appliance import Json

# With so few buffers the port waits for the worker, as it does in Suricata's own DPDK mode.
CLOSED_LOOP: Json = {"mempool_size": 1024, "mempool_cache": 0}
OWN_BYPASS = ["stream.bypass=yes", "app-layer.protocols.tls.encryption-handling=bypass"]
LATE_ATTACKS = 100  # in a loop of the heavy-tailed mix


def ticking_rate(system: Stock, seconds: float) -> float:
    def next_tick() -> tuple[int, float]:
        before = system.count()
        while (count := system.count()) == before:
            time.sleep(0.005)
        return count, time.monotonic()

    first, start = next_tick()
    time.sleep(seconds - 0.5)
    last, end = next_tick()
    return (last - first) / (end - start)


def take_turns(bench: Bench, systems: dict[str, System], stack: ExitStack) -> Iterator[tuple[str, System]]:
    """All stay loaded, and only the one whose turn it is runs."""
    for system in systems.values():
        stack.enter_context(system).signal(signal.SIGSTOP)
    for _ in range(bench.rounds):
        for name, system in systems.items():
            system.signal(signal.SIGCONT)
            yield name, system
            system.signal(signal.SIGSTOP)


def closed_loop(bench: Bench, rules: Path | None, device: str, **config: Any) -> Ours:
    """The worker has CPU 1 to itself. Being stopped between turns must not count as a freeze."""
    return Ours(
        bench.folder,
        rules,
        port=[{"device": device}],
        cores={"rx": "0", "tx": "0"},
        dpdk=CLOSED_LOOP | {"eal_args": LOOP_DRIVER},
        failure={"freeze_timeout": "1h"},
        **config,
    )


def one_worker(bench: Bench, title: str, rules: Path | None) -> Json:
    device = generated_port(bench.folder, "heavy-tailed").devices[0]
    ours = closed_loop(bench, rules, device)
    stock = Stock(bench.folder, rules, "dpdk", device=device, driver=LOOP_DRIVER[1])
    rates: dict[str, list[float]] = {"ours": [], "stock": []}
    with ExitStack() as stack:
        for name, _ in take_turns(bench, {"ours": ours, "stock": stock}, stack):
            rates[name].append(
                rate_of(ours.count, 2 * bench.seconds)
                if name == "ours"
                else ticking_rate(stock, 2 * bench.seconds)
            )
    return ratio_row(f"one worker, {title}", rates["ours"], "Suricata's DPDK mode", rates["stock"], 1)


def efficiency(bench: Bench, traffic: str, systems: dict[str, System]) -> dict[str, list[Json]]:
    """Each runs at 0.8 of the highest rate that it takes without loss."""
    rates: dict[str, float] = {}
    results: dict[str, list[Json]] = {name: [] for name in systems}
    with ExitStack() as stack:
        for name, system in take_turns(bench, systems, stack):
            if name not in rates:
                trials = search(system, traffic, 1, min(bench.rounds + 1, 4))
                rates[name] = 0.8 * (lossless_rate(trials) or trials[-1]["rate"])
            loops = max(1, round(rates[name] * bench.seconds / loop_length(traffic)))
            results[name].append(
                trial(system, traffic, rates[name], "--loops", str(loops)) | {"loops": loops}
            )
    return results


def per_cpu_second(trials: list[Json], unit: str) -> list[float]:
    return [each[unit] * (1 - each["loss"]) / each["cpu_seconds"] for each in trials]


def idle_row(bench: Bench) -> Json:
    def run_times(pids: list[int]) -> dict[Path, int]:
        return {
            path: int(path.read_text().split()[0])
            for pid in pids
            for path in Path(f"/proc/{pid}/task").glob("*/schedstat")
        }

    with Ours(bench.folder, None, mode="ips", cores={"tx": "0"}) as system:
        time.sleep(1)
        before, start = run_times(system.pids), time.monotonic()
        time.sleep(2 * bench.seconds)
        shares = [
            (used - before[path]) / 1e7 / (time.monotonic() - start)
            for path, used in run_times(system.pids).items()
        ]
    return {
        "name": "idle, shared CPUs",
        "percent of a core, busiest thread": round(max(shares), 2),
        "target": 2,
    }


def rows(bench: Bench) -> Iterator[Json]:
    yield idle_row(bench)
    yield one_worker(bench, "no rules", None)
    for traffic in ("64", "heavy-tailed")[: bench.rounds]:
        peers = {mode: Stock(bench.folder, None, mode) for mode in ("workers", "autofp")[: bench.rounds]}
        results = efficiency(bench, traffic, {"ours": Ours(bench.folder, None), **peers})
        for mode in peers:
            ours, theirs = (per_cpu_second(results[name], "offered") for name in ("ours", mode))
            yield ratio_row(
                f"packets per busy CPU-second, no rules, {traffic}",
                ours,
                f"AF_PACKET {mode}",
                theirs,
                2 if mode == "workers" else None,
                "million",
            )
    if bench.rules is None:
        return

    systems: dict[str, System] = {
        "ours": Ours(bench.folder, bench.rules, OWN_BYPASS, bypass={"after_packets": 20}),
        "stock": Stock(bench.folder, bench.rules, "workers"),
        "stock with its own bypass": Stock(bench.folder, bench.rules, "workers", OWN_BYPASS),
    }
    results = efficiency(bench, "heavy-tailed", systems)
    for name in list(systems)[1:]:
        ours, theirs = (per_cpu_second(results[each], "bytes") for each in ("ours", name))
        yield ratio_row(
            "bytes per busy CPU-second, full rules, bypass and shunting",
            ours,
            name,
            theirs,
            5 if name == "stock" else None,
            "MB",
        )
    for name, trials in results.items():
        total = {
            key: sum(each[key] for each in trials) for key in ("alerts", "attacks", "late_alerts", "loops")
        }
        yield {
            "name": f"alerts found, {name}",
            "in requests": f"{total['alerts']} of {total['attacks']}",
            "at the ends of responses": f"{total['late_alerts']} of {LATE_ATTACKS * total['loops']}",
        }
