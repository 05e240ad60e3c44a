"""RX, parse, flow table, ring, a worker that reads each header, verdict, TX. There are a million flows."""

from collections.abc import Iterator
from functools import partial

from benchmarks.forwarders import ROOM_FOR_ONE_WAY, Setup, distributor_rate, testpmd_rate
from benchmarks.report import Bench, ratio_row
from benchmarks.traffic import generated_port, link_mix, looped_ports, small_packets
from harness.appliance import Json
from harness.layers import vxlan
from harness.wrappers import PDU_SESSION, gtp_u

SHARED_LINK = {"adopt_window": "always", "existing_connections": "inspect"}


def headline_rows(bench: Bench) -> Iterator[Json]:
    ports = looped_ports(bench.folder, link_mix())
    rates = bench.interleave(
        testpmd=partial(testpmd_rate, ports, bench.seconds),
        distributor=partial(distributor_rate, ports, bench.seconds),
        ours=Setup().measure(bench, ports),
    )
    yield ratio_row("round trip", rates["ours"], "testpmd", rates["testpmd"], 0.4)
    yield ratio_row("round trip", rates["ours"], "rte_distributor", rates["distributor"], 1.25)


def rows(bench: Bench) -> Iterator[Json]:
    yield from headline_rows(bench)
    plain = small_packets()
    kinds = {
        "plain": (plain, {}),
        "one-way": (small_packets(one_way=True), ROOM_FOR_ONE_WAY),
        "VLAN": (small_packets(vlans=1), {}),
        "IPv6": (small_packets(ipv6=1), {}),
        "under a shunt limit": (plain, {"bypass": {"after_bytes": "1GiB"}}),
        "under an inspect rule": (plain, {"rule": [{"action": "inspect", "filter": "port 443"}]}),
        "on a shared link": (plain, {"failure": SHARED_LINK}),
        "VXLAN": (small_packets(wrap=vxlan()), {}),
        "GTP-U": (small_packets(wrap=gtp_u((PDU_SESSION,))), {"normalize": {"unwrap": ["gtp-u"]}}),
    }
    rates = bench.interleave(
        **{
            name: Setup(config).measure(bench, looped_ports(bench.folder, captures))
            for name, (captures, config) in kinds.items()
        }
    )
    for name in list(kinds)[1:-1]:
        yield ratio_row(
            f"round trip, {name}", rates[name], "plain", rates["plain"], 0.6 if name == "VXLAN" else 0.85
        )
    yield ratio_row("round trip, GTP-U", rates["GTP-U"], "VXLAN", rates["VXLAN"], 1)


def duplicate_rows(bench: Bench) -> Iterator[Json]:
    """The edge mix has no duplicates, so every packet is hashed and then goes the whole way."""
    ports = generated_port(bench.folder, "edge")
    removing = Setup({"mode": "ids", "normalize": {"duplicates": "2ms"}}).measure(bench, ports)
    usual = Setup({"mode": "ids"}).measure(bench, ports)
    yield bench.compare("the edge mix, removing duplicates", removing, "without", usual, 0.8)
