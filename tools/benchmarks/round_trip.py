"""RX, parse, flow table, ring, a worker that reads each header, verdict, TX."""

from collections.abc import Iterator
from functools import partial

from benchmarks.forwarders import Setup, distributor_rate, testpmd_rate
from benchmarks.report import Bench, ratio_row
from benchmarks.traffic import looped_ports, pcap_ports, small_packets
from harness.appliance import Json
from harness.layers import tagged, vxlan

FLOWS = 16384


def rows(bench: Bench) -> Iterator[Json]:
    traffic = small_packets(FLOWS)
    ports = pcap_ports(bench.folder, traffic)
    rates = bench.interleave(
        testpmd=partial(testpmd_rate, ports, bench.seconds),
        distributor=partial(distributor_rate, ports, bench.seconds),
        **{
            str(rings): partial(
                Setup({"suricata": {"threads": rings}}).rate, bench.folder, ports, bench.seconds
            )
            for rings in (1, 16, 64)
        },
    )
    yield ratio_row("round trip", rates["1"], "testpmd", rates["testpmd"], 0.55)
    yield ratio_row("round trip", rates["1"], "rte_distributor", rates["distributor"], 1)
    for rings in ("16", "64"):
        yield ratio_row(f"round trip, {rings} rings", rates[rings], "one ring", rates["1"], 0.75)

    for name, make_ports, captures in (
        ("VLAN", pcap_ports, small_packets(FLOWS, wrap=tagged(10))),
        ("IPv6", pcap_ports, small_packets(FLOWS, 6)),
        ("VXLAN", pcap_ports, small_packets(FLOWS, wrap=vxlan())),
        ("on ports that cost next to nothing", looped_ports, traffic),
    ):
        ports = make_ports(bench.folder, captures)
        ours = partial(Setup().rate, bench.folder, ports, bench.seconds)
        yield bench.compare(
            f"round trip, {name}", ours, "testpmd", partial(testpmd_rate, ports, bench.seconds)
        )
