"""Bypassed traffic, with its counters, on flow tables that are far larger than the caches."""

from collections.abc import Iterator
from functools import partial

from benchmarks.forwarders import ROOM_FOR_ONE_WAY, Setup, rate_of, testpmd_rate
from benchmarks.report import Bench, ratio_row, summarise
from benchmarks.traffic import A_MILLION, generated_port, link_mix, looped_ports, small_packets
from harness.appliance import Appliance, Json


def bypassing(config: Json | None = None) -> Setup:
    return Setup(config or {}, worker=("--bypass",), outcome="bypassed")


def new_flow_rate(bench: Bench) -> float:
    with Appliance(bench.folder) as appliance:
        Setup().start(appliance, generated_port(bench.folder, "syn"))
        return rate_of(lambda: appliance.status()["flows"]["created"], bench.seconds)


def rows(bench: Bench) -> Iterator[Json]:
    mix = link_mix()
    ports = looped_ports(bench.folder, mix)
    large = bypassing()
    rates = bench.interleave(
        testpmd=partial(testpmd_rate, ports, bench.seconds),
        ours=bypassing().measure(bench, ports),
        mirrored=bypassing({"mirror": [{"devices": ["net_null9"]}]}).measure(bench, ports),
        plain=bypassing().measure(bench, looped_ports(bench.folder, small_packets())),
        one_way=bypassing(ROOM_FOR_ONE_WAY).measure(
            bench, looped_ports(bench.folder, small_packets(one_way=True))
        ),
        large=large.measure(bench, looped_ports(bench.folder, mix, 10 * A_MILLION)),
        new=partial(new_flow_rate, bench),
    )
    yield ratio_row("bypassed", rates["ours"], "testpmd", rates["testpmd"], 0.5)
    yield ratio_row("bypassed, one-way", rates["one_way"], "plain", rates["plain"], 0.85)
    yield ratio_row("bypassed, with a mirror", rates["mirrored"], "no mirror", rates["ours"], 0.85)
    yield ratio_row("bypassed, 10 million flows", rates["large"], "1 million", rates["ours"], 0.7)
    flows = large.summary["flows"]
    yield {
        "name": "flow table",
        "million new flows a second": summarise([rate / 1e6 for rate in rates["new"]]),
        "flows held": flows["bypassed"],
        "bytes a flow": round(flows["memory_bytes"] / flows["capacity"], 1),
    }
