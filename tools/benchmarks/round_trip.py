"""RX, parse, flow table, ring, a worker that reads each header, verdict, TX."""

from collections.abc import Iterator
from functools import partial

from benchmarks.forwarders import Setup, testpmd_rate
from benchmarks.report import Bench
from benchmarks.traffic import make_ports, small_packets
from harness.appliance import Json
from harness.layers import tagged, vxlan

FLOWS = 16384
MIXES = {
    "IPv4": (small_packets(FLOWS), 0.35),
    "VLAN": (small_packets(FLOWS, wrap=tagged(10)), None),
    "IPv6": (small_packets(FLOWS, 6), None),
    "VXLAN": (small_packets(FLOWS, wrap=vxlan()), None),
}


def rows(bench: Bench) -> Iterator[Json]:
    for name, (traffic, target) in MIXES.items():
        ports = make_ports(bench.folder, traffic())
        ours = partial(Setup().rate, bench.folder, ports, bench.seconds)
        yield bench.compare(
            f"round trip, {name}", ours, "testpmd", partial(testpmd_rate, ports, bench.seconds), target
        )
