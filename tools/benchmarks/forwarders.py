"""Runs a forwarder on two ports, with CPU 1 to itself, and measures the packets that it delivers."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.report import Bench, Measure
from benchmarks.traffic import Ports
from harness.appliance import BUILD, Appliance, Json, unique_name, wait_for

WARM_UP = 0.5
MBUFS = 32768
# A flow that is seen one way stays half-open, and those have a quarter of the table.
ROOM_FOR_ONE_WAY: Json = {"flows": {"capacity": 4_200_000}}


def rate_of(count: Callable[[], int], seconds: float) -> float:
    def read() -> tuple[int, float]:
        return count(), time.monotonic()

    time.sleep(WARM_UP)
    first, start = read()
    time.sleep(seconds)
    last, end = read()
    if last == first:
        raise RuntimeError("no packet was delivered")
    return (last - first) / (end - start)


def testpmd_rate(ports: Ports, seconds: float) -> float:
    options = [
        "--",
        "--forward-mode=io",
        "--burst=64",
        "--no-flush-rx",
        f"--total-num-mbufs={MBUFS}",
    ]
    return peer_rate(["dpdk-testpmd", "-l", "0-1"], options, ports, seconds)


def distributor_rate(ports: Ports, seconds: float) -> float:
    return peer_rate([str(BUILD / "tests/distributor"), "-l", "0-1", "--main-lcore", "1"], [], ports, seconds)


def hash_forwarder_rate(ports: Ports, seconds: float) -> float:
    return peer_rate([str(BUILD / "tests/hash-forwarder"), "-l", "1"], [], ports, seconds)


def peer_rate(program: list[str], options: list[str], ports: Ports, seconds: float) -> float:
    prefix = unique_name("idslb-peer")
    runtime = Path("/run/dpdk", prefix)
    devices = [word for device in ports.devices for word in ("--vdev", device)]
    eal = ["--no-pci", "--huge-unlink", "--file-prefix", prefix, *ports.eal_args, *devices]
    with (
        subprocess.Popen(
            [*program, *eal, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as telemetry,
    ):

        def sent_by(port: int) -> int:
            telemetry.send(f"/ethdev/stats,{port}".encode())
            return int((json.loads(telemetry.recv(16384))["/ethdev/stats"] or {}).get("opackets", 0))

        try:
            wait_for(lambda: telemetry.connect_ex(str(runtime / "dpdk_telemetry.v2")) == 0, program[0])
            telemetry.recv(16384)
            wait_for(lambda: sent_by(1) > ports.flows, "packets")
            return rate_of(lambda: sent_by(0) + sent_by(1), seconds)
        finally:
            process.kill()
            shutil.rmtree(runtime, ignore_errors=True)


@dataclass
class Setup:
    """The appliance in ips, with plain-worker on CPU 0 in Suricata's place."""

    config: Json = field(default_factory=dict)
    worker: tuple[str, ...] = ()
    outcome: str = "inspected_pass"  # the one that counts as delivered
    summary: Json = field(default_factory=dict)  # of the last run

    def start(self, appliance: Appliance, ports: Ports) -> None:
        appliance.configure(
            port=[
                {"name": "a", "device": ports.devices[0], "peer": "b", "mtu": 1500},
                {"name": "b", "device": ports.devices[1], "mtu": 1500},
            ],
            cores={"rx": "1", "tx": "1", "workers": "0"},
            dpdk={"eal_args": ports.eal_args, "mempool_size": MBUFS},
            failure={"adopt_window": 0},
            flows={"capacity": max(1_000_000, ports.flows)},
            suricata={"launch": False},
        )
        appliance.configure(**self.config)
        if ports.gate:  # or the first connections would be older than the worker
            ports.gate.unlink()
        appliance.start().start_plain_worker(*self.worker)
        if ports.gate:
            ports.gate.touch()
        # A flow is made by its first packets, which do not count.
        state = "bypassed" if self.outcome == "bypassed" else "tracked"
        appliance.wait_until(
            lambda status: status["received"] > 3 * ports.flows
            and status["flows"][state] >= 0.99 * ports.flows,
            "the warm-up",
            20 + ports.flows / 200_000,
        )

    def measure(self, bench: Bench, ports: Ports) -> Measure:
        return lambda: self.rate(bench.folder, ports, bench.seconds)

    def rate(self, folder: Path, ports: Ports, seconds: float) -> float:
        with Appliance(folder) as appliance:
            self.start(appliance, ports)
            rate = rate_of(lambda: appliance.status()["outcomes"][self.outcome], seconds)
            summary = self.summary = appliance.stop()
        passed = sum(summary["outcomes"][name] for name in ("inspected_pass", "bypassed", "missed"))
        if summary["mode"] != "ids" and sum(port["transmitted"] for port in summary["ports"]) != passed:
            raise RuntimeError(f"not all that passed was transmitted: {summary}")
        return rate
