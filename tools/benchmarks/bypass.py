"""Bypassed traffic, with its counters, as the flow table grows past the caches."""

from collections.abc import Iterator
from functools import partial

from benchmarks.forwarders import Setup, rate_of, testpmd_rate
from benchmarks.report import Bench, ratio_row, summarise
from benchmarks.traffic import generated_port, looped_ports, pcap_ports, small_packets
from harness.appliance import Appliance, Json

FLOWS = 16384


def bypassing(flows: int) -> Setup:
    return Setup(
        {"flows": {"capacity": max(flows, 1_000_000)}},
        worker=("--bypass",),
        outcome="bypassed",
        ready=lambda status: status["flows"]["bypassed"] - status["flows"]["openings"] >= 0.999 * flows,
    )


def new_flow_rate(bench: Bench) -> float:
    with Appliance(bench.folder) as appliance:
        Setup().start(appliance, generated_port(bench.folder, "syn"))
        return rate_of(lambda: appliance.status()["flows"]["created"], bench.seconds)


def rows(bench: Bench) -> Iterator[Json]:
    traffic = small_packets(FLOWS)
    ports = pcap_ports(bench.folder, traffic)
    ours = partial(bypassing(FLOWS).rate, bench.folder, ports, bench.seconds)
    yield bench.compare(
        "bypassed, 16,384 flows", ours, "testpmd", partial(testpmd_rate, ports, bench.seconds), 0.6
    )

    million, ten_million = (looped_ports(bench.folder, traffic, copies) for copies in (62, 611))
    large = bypassing(611 * FLOWS)
    rates = bench.interleave(
        testpmd=partial(testpmd_rate, million, bench.seconds),
        million=partial(bypassing(62 * FLOWS).rate, bench.folder, million, bench.seconds),
        ten_million=partial(large.rate, bench.folder, ten_million, bench.seconds),
        new=partial(new_flow_rate, bench),
    )
    yield ratio_row("bypassed, 1 million flows", rates["million"], "testpmd", rates["testpmd"], 0.5)
    yield ratio_row("bypassed, 10 million flows", rates["ten_million"], "1 million", rates["million"], 0.7)
    flows = large.summary["flows"]
    yield {
        "name": "flow table",
        "million new flows a second": summarise([rate / 1e6 for rate in rates["new"]]),
        "flows held": flows["bypassed"],
        "bytes a flow": round(flows["memory_bytes"] / flows["capacity"], 1),
    }
