"""TCP downloads through kernel interfaces, with the whole sensor on one CPU and the hosts on the other."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.real_tcp import HEAVY, StockIps, hosts, our_ips, served
from benchmarks.report import Bench, ratio_row
from harness.appliance import Json
from harness.network import Network


def goodput(bench: Bench, network: Network) -> float:
    clients = network.connect(HEAVY // 2)
    start = time.monotonic()
    rate = 8 * sum(clients.get(f"/for/{2 * bench.seconds}")) / (time.monotonic() - start)
    if served(network.connect(1)):
        raise RuntimeError("an attack got through")
    return float(rate)


def rows(bench: Bench) -> Iterator[Json]:
    if bench.rules is None:
        return
    with ExitStack() as stack:
        networks = {"stock": stack.enter_context(hosts())}
        StockIps(bench, networks["stock"], full_rules=bench.rules)
        for name in ("default offloads", "no offloads", "AF_XDP, no offloads"):
            network = networks[name] = stack.enter_context(hosts(offloads=name == "default offloads"))
            appliance = stack.enter_context(our_ips(bench, network, bench.rules))
            appliance.configure(port=network.xdp_ports() if "XDP" in name else network.ports)
            appliance.start()
        rates = bench.interleave(**{name: partial(goodput, bench, each) for name, each in networks.items()})
    stock = rates.pop("stock")
    for name, ours in rates.items():
        target = None if "XDP" in name else 1.5
        yield ratio_row(
            f"TCP through kernel interfaces, {name}", ours, "the AF_PACKET IPS", stock, target, "Mbit/s"
        )
