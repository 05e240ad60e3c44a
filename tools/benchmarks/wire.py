"""What appliance_down = "pass" gives and costs: the wire's gap, frames that cross twice, and the rate."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.kernel import goodput
from benchmarks.real_tcp import HEAVY, PORTS, hosts, our_ips, served
from benchmarks.report import Bench, ratio_row, summarise
from harness.appliance import Appliance, Json
from harness.network import Network

KERNEL_FORWARDS = {"appliance_down": "pass"}


def passing_ips(bench: Bench, network: Network, with_rules: bool = False) -> Appliance:
    appliance = our_ips(bench, network, bench.rules if with_rules else None)
    appliance.configure(failure=KERNEL_FORWARDS)
    return appliance


def crash(appliance: Appliance) -> None:
    assert appliance.process is not None
    appliance.process.kill()
    appliance.process.wait()
    appliance.start()


def restart(appliance: Appliance) -> None:
    appliance.stop()
    appliance.start()


EVENTS: dict[str, Callable[[Appliance], None]] = {"kill -9": crash, "a restart": restart}


def gap_rows(bench: Bench) -> Iterator[Json]:
    """Each event lasts until the next appliance has taken the ports over."""
    events = {"no event": lambda _: time.sleep(1), **EVENTS}
    reports: dict[str, list[Json]] = {name: [] for name in events}
    with hosts() as network, passing_ips(bench, network).start() as appliance:
        stream = network.start_numbered(2000)
        stream.report()
        for _ in range(10 * bench.rounds):
            for name, event in events.items():
                event(appliance)
                reports[name].append(stream.report())
    for name, seen in reports.items():
        yield {
            "name": f"the kernel stands in, {name}, {len(seen)} times",
            "longest gap in ms": summarise([each["longest_gap_ms"] for each in seen]),
            "datagrams lost": summarise([each["lost"] for each in seen]),
            "crossed twice": sum(each["twice"] for each in seen),
            "target": "20 ms, and none twice" if name in EVENTS else None,
        }


def download_rows(bench: Bench) -> Iterator[Json]:
    with hosts() as network, passing_ips(bench, network).start() as appliance:
        for name, event in EVENTS.items():
            lost = through = 0
            for _ in range(bench.rounds):
                idle, busy = (
                    [network.connect(HEAVY // 2, port) for port in PORTS.values()] for _ in range(2)
                )
                for each in busy:
                    each.order("get", "/for/8", 60)
                time.sleep(1)
                event(appliance)
                lost += sum(isinstance(size, str) for each in busy for size in each.answer())
                through += served(*idle, *busy)
            yield {
                "name": f"the kernel stands in, connections that outlive {name}",
                "downloads lost": f"{lost} of {HEAVY * bench.rounds}",
                "attacks through": f"{through} of {2 * HEAVY * bench.rounds}",
                "target": 0,
            }


def rate_row(bench: Bench) -> Json:
    with (
        hosts() as first,
        hosts() as second,
        passing_ips(bench, first, with_rules=True).start(),
        our_ips(bench, second, bench.rules).start(),
    ):
        # The host's load moves a long turn by more than the difference that is to be found.
        short = replace(bench, rounds=8 * bench.rounds, seconds=0.5)
        rates = short.interleave(ours=partial(goodput, short, first), plain=partial(goodput, short, second))
    name = 'TCP through kernel interfaces, appliance_down = "pass"'
    return ratio_row(name, rates["ours"], "the same without it", rates["plain"], 0.97, "Mbit/s")


def rows(bench: Bench) -> Iterator[Json]:
    yield from gap_rows(bench)
    yield from download_rows(bench)
    yield rate_row(bench)
