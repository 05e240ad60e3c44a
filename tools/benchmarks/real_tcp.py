"""Real TCP through a worker that is the narrowest part, beside Suricata alone as an AF_PACKET IPS."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.report import Bench, ratio_row
from benchmarks.systems import STOCK_YAML, suricata_arguments
from harness.appliance import Appliance, Json, unique_name, wait_for
from harness.network import Clients, Network
from harness.rules import COSTLY

ATTACK = 'drop http any any -> any any (http.uri; content:"/attack"; sid:999999;)\n'
PORTS = {"cubic": 8080, "bbr": 8081}
HEAVY = 8
# Its ring is plain tail drop, and as long as the appliance's queue to a worker.
AF_PACKET_IPS = "af-packet:\n" + "".join(
    f"  - {{interface: {port}, copy-mode: ips, copy-iface: {peer}, threads: 1, cluster-id: {number},"
    " cluster-type: cluster_flow, defrag: no, ring-size: 2048}\n"
    for number, (port, peer) in enumerate([("outside", "inside"), ("inside", "outside")], 98)
)


@contextmanager
def hosts(offloads: bool = False) -> Iterator[Network]:
    """The hosts' own work stays on CPU 0."""
    with Network() as network:
        if not offloads:
            network.stop_offloads()
        for host in (network.client, network.server):
            network.run(host, "sh", "-c", "echo 1 >/sys/class/net/eth0/queues/rx-0/rps_cpus")
        for congestion, port in PORTS.items():
            network.serve_keep_alive(port, congestion)
        yield network


def arguments_in(folder: Path, settings: list[str], full_rules: Path | None) -> list[str]:
    arguments = suricata_arguments(folder, full_rules, [*settings, "unix-command.enabled=no"], "")
    with (folder / "bench.rules").open("a") as rules:
        rules.write("\n" + ATTACK + ("" if full_rules else COSTLY))
    (folder / "bench.yaml").write_text(f"%YAML 1.1\n---\n{AF_PACKET_IPS}")
    return arguments


class StockIps:
    def __init__(
        self, bench: Bench, network: Network, *settings: str, full_rules: Path | None = None
    ) -> None:
        self.network, self.folder = network, bench.folder / unique_name("s")
        self.command = [
            "taskset",
            "-c",
            "1",
            "suricata",
            "-c",
            STOCK_YAML,
            "-l",
            str(self.folder),
            "--af-packet",
        ]
        self.command += arguments_in(self.folder, list(settings), full_rules)
        self.process = self.start()

    def start(self) -> subprocess.Popen[bytes]:
        (log := self.folder / "suricata.log").write_text("")
        process = self.network.start(self.network.sensor, *self.command)
        wait_for(lambda: "Engine started" in log.read_text(), "Suricata", 600)
        return process

    def interrupt(self, number: int) -> None:
        self.process.send_signal(number)
        self.process.wait()
        self.process = self.start()


def our_ips(bench: Bench, network: Network, full_rules: Path | None = None) -> Appliance:
    """The defaults, with the whole sensor on CPU 1."""
    folder = bench.folder / unique_name("s")
    return Appliance(
        folder,
        namespace=network.sensor,
        suricata={"config": STOCK_YAML, "args": arguments_in(folder, [], full_rules)},
        port=network.ports,
        failure={"worker_down": "pass"},
        cores={"rx": "1", "tx": "1", "workers": "1"},
    )


def served(*clients: Clients) -> int:
    for each in clients:
        each.order("get", "/attack", 2)
    return sum(isinstance(answer, int) for each in clients for answer in each.answer())


def download(bench: Bench, network: Network, congestion: str) -> Json:
    heavy, light, attackers = (network.connect(count, PORTS[congestion]) for count in (HEAVY, 1, HEAVY))
    start, seconds = time.monotonic(), 2 * bench.seconds
    heavy.order("get", f"/for/{seconds + 1}", 60)
    time.sleep(1)
    light.order("time", seconds)
    through = served(attackers)
    waits, sizes = light.answer(), heavy.answer()
    goodput = 8 * sum(sizes) / (time.monotonic() - start)
    return {"goodput": goodput, "waits": waits, "through": through + served(heavy)}


def overload_rows(bench: Bench) -> Iterator[Json]:
    with hosts() as first, hosts() as second, our_ips(bench, first).start():
        StockIps(bench, second)
        for congestion in PORTS:
            rounds = [
                [download(bench, each, congestion) for each in (first, second)] for _ in range(bench.rounds)
            ]
            ours, stock = ([each[side] for each in rounds] for side in (0, 1))
            goodputs = [[each["goodput"] for each in side] for side in (ours, stock)]
            yield ratio_row(
                f"goodput, {congestion}", goodputs[0], "the AF_PACKET IPS", goodputs[1], 1, "Mbit/s"
            )
            for name, side in (("ours", ours), ("tail drop", stock)):
                waits = [1000 * wait for each in side for wait in each["waits"]]
                through = sum(each["through"] for each in side)
                yield {
                    "name": f"beside {HEAVY} downloads, {congestion}, {name}",
                    "attacks through": f"{through} of {2 * HEAVY * bench.rounds}",
                    "light requests": len(waits),
                    "median ms": round(statistics.median(waits), 1),
                    "p99 ms": round(statistics.quantiles(waits, n=100, method="inclusive")[-1], 1),
                }


def interrupt(appliance: Appliance, number: int) -> None:
    """SIGKILL is a crash of Suricata, and SIGTERM a restart of the appliance."""
    if number == signal.SIGTERM:
        appliance.stop()
        appliance.start()
        return
    os.kill(pid := appliance.status()["instances"][0]["pid"], number)
    appliance.wait_until(lambda status: status["instances"][0]["pid"] != pid, "the death")
    appliance.wait_for_workers()


def outliving_rows(bench: Bench) -> Iterator[Json]:
    with hosts() as first, hosts() as second, our_ips(bench, first).start() as ours:
        stock = StockIps(bench, second, "stream.midstream=true")
        for event, number in (("a crash", signal.SIGKILL), ("a restart", signal.SIGTERM)):
            for name, network in (("ours", first), ("stock with stream.midstream", second)):
                idle, busy = (
                    [network.connect(HEAVY // 2, port) for port in PORTS.values()] for _ in range(2)
                )
                for each in busy:
                    each.order("get", "/for/8", 60)
                time.sleep(1)
                interrupt(ours, number) if network is first else stock.interrupt(number)
                lost = sum(isinstance(size, str) for each in busy for size in each.answer())
                yield {
                    "name": f"connections that outlive {event}, {name}",
                    "downloads lost": f"{lost} of {HEAVY}",
                    "attacks through": f"{served(*idle, *busy)} of {2 * HEAVY}",
                }


def rows(bench: Bench) -> Iterator[Json]:
    yield from overload_rows(bench)
    yield from outliving_rows(bench)
