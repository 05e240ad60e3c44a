"""Offers traffic to a system, and searches for the highest rate that it takes without loss."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.systems import System
from harness.appliance import Json
from harness.rules import ATTACK, LATE_ATTACK


def idle_seconds(cpu: int) -> float:
    """The time that the hypervisor took counts as idle."""
    fields = next(
        line for line in Path("/proc/stat").read_text().splitlines() if line.startswith(f"cpu{cpu} ")
    ).split()
    return sum(int(fields[column]) for column in (4, 5, 8)) / os.sysconf("SC_CLK_TCK")


def trial(
    system: System,
    traffic: str,
    rate: float | None,
    *options: str,
    during: Callable[[], object] | None = None,
) -> Json:
    """`options` give the length. The CPU time is all that CPU 1 did, the kernel included."""
    if not system.replayer:
        system.start_run(traffic, ["--for", "1ms", "--rate", "1"])()
        system.handled_so_far = system.handled()
    alerts, handled = system.alerts(), system.handled_so_far
    start, idle = time.monotonic(), idle_seconds(1)
    finish = system.start_run(traffic, [*options, *(["--rate", str(int(rate))] if rate else [])])
    if during:
        during()
    report = finish()
    time.sleep(0.1)
    busy = time.monotonic() - start - (idle_seconds(1) - idle)
    system.handled_so_far = system.handled()
    handled, alerts = system.handled_so_far - handled, system.alerts() - alerts
    if not 0 < handled <= report["offered"] - report["refused"] + 10:
        raise RuntimeError(f"{handled} packets were handled, which cannot be: {report}")
    return report | {
        "rate": round(report["offered"] / report["seconds"]),
        "handled": handled,
        "loss": max(0, 1 - handled / report["offered"]),
        "cpu_seconds": round(busy, 3),
        "memory_mib": system.memory_mib(),
        "alerts": alerts[ATTACK],
        "late_alerts": alerts[LATE_ATTACK],
    }


def search(system: System, traffic: str, seconds: float, steps: int) -> Sequence[Json]:
    """As in RFC 2544: try the highest rate, then halve the interval, to 1 part in 2**steps."""

    def measure(rate: float | None) -> Json:
        return trial(system, traffic, rate, "--for", f"{seconds}s")

    trials = [measure(None)]
    # What a system handles while swamped is a first guess only: most do better when they are not.
    low, high = 0.0, 1.05 * trials[0]["rate"]
    rate = min(trials[0]["handled"] / trials[0]["seconds"], 0.9 * high)
    while high - low > high / 2**steps and len(trials) <= steps + 5:
        trials.append(measure(rate))
        low, high = (rate, high) if trials[-1]["loss"] == 0 else (low, rate)
        rate = min(2 * low or high, (low + high) / 2)
    return trials


def lossless_rate(trials: Sequence[Json]) -> int:
    return max((int(each["rate"]) for each in trials[1:] if each["loss"] == 0), default=0)
