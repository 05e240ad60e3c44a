"""Whole sensors with real Suricata, fed by idslb-replay from CPU 0."""

import json
import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from harness.appliance import Appliance, Json, read_eve, unique_name, wait_for
from harness.network import Network
from harness.rules import full_rules

STOCK_YAML = "/etc/suricata/suricata.yaml"
ALERTS_ONLY = "outputs: [eve-log: {enabled: yes, filename: eve.json, types: [alert]}]\n"
INCLUDE = """%YAML 1.1
---
af-packet:
  - {interface: sensor, threads: THREADS, cluster-id: 99, cluster-type: cluster_flow,
     tpacket-v3: yes, ring-size: 65536, block-size: 262144}
"""
HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864"  # as the appliance sets it
DPDK_INTERFACE: Json = {
    "threads": 1,
    "promisc": True,
    "multicast": False,
    "checksum-checks-offload": False,
    "mtu": 1500,
    "mempool-size": 16383,
    "mempool-cache-size": 257,
    "rx-descriptors": 1024,
    "tx-descriptors": 1024,
}


def dpdk_yaml(prefix: str, device: str, driver: str, peer: str) -> str:
    """With a peer it is an IPS. The peer needs a thread too, which polls on CPU 0."""
    name = device.partition(",")[0]
    eal: Json = {"file-prefix": prefix, "in-memory": "", "no-pci": "", "vdev": [device]}
    workers: Json = {"cpu": [1], "mode": "exclusive"}
    copies = {name: "none"}
    if driver:
        eal["d"] = driver
    if peer:
        eal["vdev"].append(peer)
        workers["interface-specific-cpu-set"] = [{"interface": peer, "cpu": [0], "mode": "exclusive"}]
        copies = {name: peer, peer: name}
    interfaces = [
        {"interface": source, "copy-mode": "ips" if peer else "none", "copy-iface": target} | DPDK_INTERFACE
        for source, target in copies.items()
    ]
    affinity = {"management-cpu-set": {"cpu": [0]}, "worker-cpu-set": workers}
    sections = {
        "dpdk": {"eal-params": eal, "interfaces": interfaces},
        "threading": {"set-cpu-affinity": True, "cpu-affinity": affinity},
    }
    return "".join(f"{key}: {json.dumps(value)}\n" for key, value in sections.items())


def suricata_arguments(
    folder: Path, rules: Path | None, settings: Sequence[str], more_yaml: str, threads: int = 1
) -> list[str]:
    """The stock suricata.yaml, with room for the flows."""
    folder.mkdir(parents=True)
    (folder / "bench.rules").write_text("" if rules is None else full_rules(rules))
    (folder / "bench.yaml").write_text(INCLUDE.replace("THREADS", str(threads)) + more_yaml)
    room = [f"{key}.memcap=4GiB" for key in ("flow", "stream", "stream.reassembly")]
    room += ["flow.hash-size=1048576", f"detect.sgh-mpm-caching-path={folder.parent}/cache"]
    options = [word for setting in [*room, *settings] for word in ("--set", setting)]
    return ["-S", str(folder / "bench.rules"), "--include", str(folder / "bench.yaml"), *options]


def side_by_side[T](bench_folder: Path, jobs: Sequence[Callable[[], T]]) -> list[T]:
    """Suricata writes its cache of compiled patterns without a lock, so they take turns until that exists."""
    with ThreadPoolExecutor(len(jobs) if any(bench_folder.glob("cache/*")) else 1) as pool:
        return list(pool.map(lambda job: job(), jobs))


def memif(number: int, folder: Path, role: str, ring_bits: int = 12) -> str:
    size = f",rsize={ring_bits}" if role == "client" else ""
    return f"net_memif{number},id={number},role={role},socket={folder}/memif,socket-abstract=no{size}"


def make_veth(stack: ExitStack) -> list[str]:
    """The kernel's share of the capture is steered to CPU 1, so that it counts as the sensor's."""
    namespace = unique_name("idslb-bench")
    subprocess.run(["ip", "netns", "add", namespace], check=True)
    stack.callback(subprocess.run, ["ip", "netns", "delete", namespace])
    Network.run(namespace, "sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1")
    Network.run(namespace, "ip", "link", "add", "wire", "up", "type", "veth", "peer", "sensor")
    Network.run(namespace, "ip", "link", "set", "sensor", "up")
    Network.run(namespace, "sh", "-c", "echo 2 >/sys/class/net/sensor/queues/rx-0/rps_cpus")
    return ["ip", "netns", "exec", namespace]


class System(ABC):
    """As a context manager it runs the sensor, on CPU 1 unless told otherwise."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / unique_name("s")
        self.stack = ExitStack()
        self.replay: list[str] = ["idslb-replay"]
        self.pids: list[int] = []
        self.handled_so_far = 0
        self.replayer: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        with self.stack:
            self.start()
            self.stack = self.stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.signal(signal.SIGCONT)
        self.stack.close()
        if self.replayer:
            self.replayer.communicate()

    def start_run(self, traffic: str, options: Sequence[str]) -> Callable[[], Json]:
        """One replayer serves all runs: DPDK's memif driver can crash when its peer leaves."""
        if not self.replayer:
            source = "--read" if traffic.endswith(".pcap") else "--traffic"
            command = [*self.replay, source, traffic, "--runs", "--json"]
            self.replayer = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        orders, reports = self.replayer.stdin, self.replayer.stdout
        assert orders and reports
        print(*options, file=orders, flush=True)
        return lambda: json.loads(reports.readline())

    @abstractmethod
    def start(self) -> None: ...

    def count(self) -> int:
        """Packets inspected so far, without waiting for those in flight if the system can tell."""
        return self.handled()

    @abstractmethod
    def handled(self) -> int:
        """Packets so far that were inspected, or bypassed on purpose."""

    def signal(self, number: int) -> None:
        for pid in self.pids:
            if Path(f"/proc/{pid}").exists():
                os.kill(pid, number)

    def alerts(self) -> Counter[int]:
        return Counter(alert["alert"]["signature_id"] for alert in read_eve(self.folder, "alert"))

    def memory_mib(self) -> int:
        """Hugepages count once: every process maps the same ones."""
        statuses = [Path(f"/proc/{pid}/status").read_text().splitlines() for pid in self.pids]
        sizes = {
            key: [int(line.split()[1]) for lines in statuses for line in lines if line.startswith(key)]
            for key in ("RssAnon", "RssFile", "HugetlbPages")
        }
        return (sum(sizes["RssAnon"]) + max(sizes["RssFile"]) + max(sizes["HugetlbPages"])) // 1024


class Ours(System):
    """The appliance on memif ports. In ips, packets come back on a second one."""

    def __init__(
        self,
        folder: Path,
        rules: Path | None,
        settings: Sequence[str] = (),
        outputs: str = ALERTS_ONLY,
        ring_bits: int = 12,
        **config: Any,
    ) -> None:
        super().__init__(folder)
        arguments = suricata_arguments(self.folder, rules, settings, outputs)
        inline = config.get("mode") == "ips"
        ports: list[Json] = [
            {"name": str(number), "device": memif(number, self.folder, "server"), "propagate_link": False}
            for number in range(1 + inline)
        ]
        self.replay += ["--port", memif(0, self.folder, "client", ring_bits)]
        if inline:
            ports[0]["peer"] = "1"
            self.replay += ["--return-port", memif(1, self.folder, "client")]
        self.appliance = Appliance(
            self.folder,
            mode="ids",
            port=ports,
            failure={"worker_down": "pass", "adopt_window": 0, "hung_timeout": "1h"},
            cores={"rx": "1", "tx": "1", "workers": "1"},
            flows={"capacity": 1_000_000},
            dpdk={"ring_size": 8192},
            suricata={"config": STOCK_YAML, "args": arguments},
        )
        self.appliance.configure(**config)

    def start(self) -> None:
        status = (
            self.stack.enter_context(self.appliance)
            .start(wait=False)
            .wait_until(
                lambda status: all(each["state"] == "ready" for each in status["workers"]), "Suricata", 600
            )
        )
        self.pids = [status["pid"], *(each["pid"] for each in status["instances"])]

    def count(self) -> int:
        return int(self.appliance.status()["outcomes"]["inspected_pass"])

    def handled(self) -> int:
        time.sleep(0.05)
        outcomes = self.appliance.settled(0)["outcomes"]
        return sum(
            int(outcomes[name]) for name in ("inspected_pass", "inspected_drop", "bypassed", "blocked")
        )


class Stock(System):
    """Suricata alone. `capture` is "workers" or "autofp", both on AF_PACKET, or "dpdk"."""

    def __init__(
        self,
        folder: Path,
        rules: Path | None,
        capture: str,
        settings: Sequence[str] = (),
        threads: int = 1,
        device: str = "",
        driver: str = "",
        outputs: str = ALERTS_ONLY,
        environment: Sequence[str] = (),
        peer: str = "",
    ) -> None:
        super().__init__(folder)
        self.capture = capture
        device = device or memif(0, self.folder, "server")
        self.interface = device.partition(",")[0] if capture == "dpdk" else "sensor"
        dpdk = dpdk_yaml(self.folder.name, device, driver, peer)
        settings = [*settings, f"unix-command.filename={self.folder}/socket"]
        self.command = ["env", *environment, "suricata", "-c", STOCK_YAML, "-l", str(self.folder)]
        self.command += suricata_arguments(
            self.folder, rules, settings, outputs + (dpdk if capture == "dpdk" else ""), threads
        )

    def start(self) -> None:
        if self.capture == "dpdk":
            self.replay += ["--port", memif(0, self.folder, "client")]
            command = ["taskset", "-c", "0,1", *self.command, "--dpdk"]
        else:
            inside = make_veth(self.stack)
            self.replay = [*inside, *self.replay, "--port", "wire"]
            command = [*inside, "taskset", "-c", "1", *self.command, "--af-packet", "--runmode", self.capture]
        console = self.folder / "console.log"
        with console.open("w") as output:
            process = self.stack.enter_context(
                subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)
            )
        self.stack.callback(process.kill)
        self.pids = [process.pid]
        wait_for(
            lambda: process.poll() is not None or "Engine started" in console.read_text(), "Suricata", 600
        )
        if process.poll() is not None:
            raise RuntimeError(console.read_text()[-2000:])

    def count(self) -> int:
        """Suricata brings this up to date once a second."""
        with socket.socket(socket.AF_UNIX) as control:
            control.connect(str(self.folder / "socket"))
            for message in (
                {"version": "0.2"},
                {"command": "iface-stat", "arguments": {"iface": self.interface}},
            ):
                control.send(json.dumps(message).encode() + b"\n")
                answer = json.loads(control.recv(65536))
        return int(answer["message"]["pkts"] - answer["message"]["drop"])

    def handled(self) -> int:
        time.sleep(1.3)
        if self.capture == "dpdk" and self.replayer:  # there it takes a packet to bring the count up to date
            self.start_run("", ["--rate", "100", "--for", "25ms"])()
            time.sleep(0.05)
        return self.count()
