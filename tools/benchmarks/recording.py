"""The recorder beside tcpdump and dpdk-dumpcap, and queries beside a scan."""

import json
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from benchmarks.forwarders import rate_of
from benchmarks.report import Bench, ratio_row, summarise
from benchmarks.systems import System, make_veth, memif
from benchmarks.traffic import LOOP_DRIVER, generated_port, link_mix
from benchmarks.trials import lossless_rate, search
from harness.appliance import Appliance, Json, wait_for
from harness.frames import write_pcap

EVERYTHING = [{"action": "bypass"}]
LARGEST_RING = 14  # bits; with less, a pause of the machine decides the lossless rate
ONE_FLOW = ["host", "198.18.0.9", "and", "port", "10009"]


def record_settings(folder: Path) -> Json:
    return {"dir": folder / "capture", "max_size": "6GiB"}


class Recorder(System):
    """Every flow is bypassed. Like dpdk-dumpcap, it busy-polls on CPU 1 and writes on CPU 0."""

    def start(self) -> None:
        self.replay += ["--port", memif(0, self.folder, "client", LARGEST_RING)]
        config: Json = {
            "port": [{"device": memif(0, self.folder, "server")}],
            "cores": {"rx": "1", "busy_poll": True},
            "flows": {"capacity": 4_000_000},
            "suricata": {"launch": False},
        }
        self.appliance = self.stack.enter_context(
            Appliance(self.folder, mode="ids", rule=EVERYTHING, record=record_settings(self.folder), **config)
        )
        self.pids = [self.appliance.start().status()["pid"]]

    def handled(self) -> int:
        self.appliance.ask("query", "--from", "now", "-w", "/dev/null")  # waits for the disk
        return int(self.appliance.status()["record"]["packets"])

    @contextmanager
    def queried(self) -> Iterator[None]:
        done = threading.Event()

        def query() -> None:
            while not done.wait(0.2):
                self.appliance.ctl("query", *ONE_FLOW, "--from", "2s", "-w", "/dev/null")

        (thread := threading.Thread(target=query)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()


class Peer(System):
    """A capture program that tells its count when it is stopped, and so is started anew for each trial."""

    command: list[str]
    captured = 0
    linger = 0.1  # until it has what it will get

    counted = r"(\d+) packets captured"

    def launch(self) -> None:
        with (self.folder / "said").open("w") as said:
            self.process = subprocess.Popen(self.command, stdout=said, stderr=said)
        self.stack.callback(self.process.kill)
        self.pids[-1:] = [self.process.pid]
        wait_for(
            lambda: re.search("listening on|File:", (self.folder / "said").read_text()), self.command[-1]
        )
        time.sleep(0.3)

    def handled(self) -> int:
        time.sleep(self.linger)
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        self.captured += int(re.findall(self.counted, (self.folder / "said").read_text())[-1])
        (self.folder / "out").unlink()
        self.launch()
        return self.captured


class Tcpdump(Peer):
    linger = 1.1

    def start(self) -> None:
        self.folder.mkdir()
        inside = make_veth(self.stack)
        self.replay = [*inside, *self.replay, "--port", "wire"]
        self.command = [
            *inside,
            "taskset",
            "-c",
            "1",
            "tcpdump",
            "-Z",
            "root",
            "-B",
            "262144",
            "-i",
            "sensor",
            "-w",
            f"{self.folder}/out",
        ]

        self.launch()


class DpdkDumpcap(Peer):
    """It needs a primary to poll the port, and has one in testpmd."""

    counted = r"Packets received/dropped on interface .*: (\d+)/"

    def start(self) -> None:
        self.folder.mkdir()
        self.replay += ["--port", memif(0, self.folder, "client", LARGEST_RING)]
        prefix = ["--file-prefix", self.folder.name]
        testpmd = [
            "dpdk-testpmd",
            "--lcores",
            "0@0,1@1",
            "--no-pci",
            *prefix,
            "--vdev",
            memif(0, self.folder, "server"),
        ]
        primary = subprocess.Popen(
            [*testpmd, "--", "--forward-mode=rxonly", "--total-num-mbufs=8192"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.stack.callback(primary.communicate, b"\n")
        time.sleep(2)
        self.pids = [primary.pid, 0]
        self.command = [
            "dpdk-dumpcap",
            *prefix,
            "--lcore",
            "0",
            "-q",
            "-N",
            "65536",
            "-s",
            "1600",
            "-w",
            f"{self.folder}/out",
        ]
        self.launch()


def lasting_flows(folder: Path) -> str:
    """Small packets, 64 to a flow. A generated loop would start a flow with every other packet."""
    requests, replies = link_mix()
    return str(write_pcap(folder / "lasting.pcap", [*requests, *replies] * 32))


def best_trial(bench: Bench, system: System, traffic: str, queried: bool = False) -> Json:
    with system, system.queried() if queried and isinstance(system, Recorder) else nullcontext():
        trials = search(system, traffic, bench.seconds / 4, 3)
    shutil.rmtree(system.folder)
    rate = lossless_rate(trials)
    best = next((each for each in trials[1:] if each["rate"] == rate), trials[-1])
    return best | {
        "rate": rate,
        "flat_out_loss": trials[0]["loss"],
        "flat_out_rate": trials[0]["handled"] / trials[0]["seconds"],
    }


def lossless_rows(bench: Bench, traffic: str) -> Iterator[Json]:
    kinds: dict[str, type[Recorder | Tcpdump | DpdkDumpcap]] = {
        "recorder": Recorder,
        "recorder, queried": Recorder,
        "tcpdump": Tcpdump,
        "dpdk-dumpcap": DpdkDumpcap,
    }
    names = list(kinds) if bench.rounds > 1 else ["recorder", "dpdk-dumpcap"]
    source = lasting_flows(bench.folder) if traffic == "64" else traffic
    rounds = [
        {name: best_trial(bench, kinds[name](bench.folder), source, "queried" in name) for name in names}
        for _ in range(bench.rounds if traffic == "64" else 1)
    ]
    for name in names:
        figures = {
            "lossless Mpps": [each[name]["rate"] / 1e6 for each in rounds],
            "Mpps kept flat out": [each[name]["flat_out_rate"] / 1e6 for each in rounds],
            "share lost flat out": [each[name]["flat_out_loss"] for each in rounds],
        }
        figures["busy share of CPU 1"] = [
            min(1, each[name]["cpu_seconds"] / each[name]["seconds"]) for each in rounds
        ]
        yield {
            "name": f"{name}, {traffic}",
            **{key: summarise(values) for key, values in figures.items()},
            "MiB": rounds[-1][name]["memory_mib"],
        }
    if traffic == "64":
        ours, peer = (
            [max(1, each[name]["rate"]) for each in rounds] for name in ("recorder", "dpdk-dumpcap")
        )
        yield ratio_row("lossless recording, 64 bytes", ours, "dpdk-dumpcap", peer, 1.2)


@contextmanager
def flooded(bench: Bench, traffic: str) -> Iterator[Appliance]:
    port = [{"device": generated_port(bench.folder, traffic).devices[0]}]
    config: Json = {
        "port": port,
        "dpdk": {"eal_args": LOOP_DRIVER},
        "cores": {"rx": "1"},
        "suricata": {"launch": False},
    }
    with Appliance(
        bench.folder, mode="ids", rule=EVERYTHING, record=record_settings(bench.folder), **config
    ) as appliance:
        yield appliance.start()
    shutil.rmtree(bench.folder / "capture")


def seconds_for(*command: str | Path) -> float:
    start = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - start


def disk_rows(bench: Bench) -> Iterator[Json]:
    def sequential() -> float:
        seconds = seconds_for(
            "dd", "if=/dev/zero", f"of={bench.folder}/dd", "bs=16M", "count=64", "oflag=direct"
        )
        (bench.folder / "dd").unlink()
        return 2**30 / seconds

    def recorded() -> float:
        with flooded(bench, "1518") as appliance:
            return 1514 * rate_of(lambda: appliance.status()["record"]["packets"], bench.seconds / 2)

    rates = bench.interleave(disk=sequential, ours=recorded)
    yield ratio_row("recording, 1518 bytes", rates["ours"], "dd with direct I/O", rates["disk"], 0.8, "MB/s")

    size = 5e9 if bench.rounds > 1 else 1e9
    with flooded(bench, "heavy-tailed") as appliance:
        appliance.wait_until(lambda status: status["record"]["stored_bytes"] > size, "the recording", 600)
        appliance.stop()
        files = sorted((bench.folder / "capture").glob("*.pcapng"))
        first = subprocess.run(
            ["tcpdump", "-nqr", files[len(files) // 2], "-c1", "tcp[13] = 2"],
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        ends = [end.rstrip(":").rpartition(".") for end in first.split()[2:5:2]]
        flow = " and ".join(f"host {host} and port {port}" for host, _, port in ends)
        query = ["idslbctl", "--config", str(appliance.path), "query", flow, "-w", "/dev/null", "--json"]
        found = json.loads(subprocess.run(query, check=True, capture_output=True).stdout)
        if found["packets"] == 0:
            raise RuntimeError(f"the query found nothing: {flow}")
        times = bench.interleave(
            scan=lambda: sum(seconds_for("tcpdump", "-r", file, "-w", "/dev/null", flow) for file in files),
            ours=partial(seconds_for, *query),
        )
    speeds = {name: [found["bytes_stored"] / seconds for seconds in values] for name, values in times.items()}
    yield ratio_row(
        f"one flow out of {size / 1e9:.0f} GB", speeds["ours"], "a tcpdump scan", speeds["scan"], 50, "MB/s"
    )


def rows(bench: Bench) -> Iterator[Json]:
    for traffic in ("64", "1518", "mixed")[: bench.rounds]:
        yield from lossless_rows(bench, traffic)
    yield from disk_rows(bench)
