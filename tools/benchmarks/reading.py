"""The edge mix from a capture, through --read and through suricata -r."""

import shutil
import subprocess
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from benchmarks.report import Bench
from benchmarks.systems import HUGE_PAGES, STOCK_YAML, suricata_arguments
from benchmarks.traffic import generate
from harness.appliance import Appliance, Json, read_eve, unique_name, wait_for


@cache
def edge_capture(bench: Bench, loops: int) -> tuple[Path, int]:
    """Gives the file and its packets. They are dated when it is made, so it is made only once."""
    path = bench.folder / f"edge-{loops}.pcap"
    return path, generate("edge", path, loops)


class Reader:
    """Either side, with the stock yaml and huge pages. It may use both CPUs."""

    def __init__(self, bench: Bench, is_ours: bool, mode: str = "ids", options: Sequence[str] = ()) -> None:
        folder = bench.folder / unique_name("read")
        settings = ["unix-command.enabled=no", *bench.settings]
        arguments = [*suricata_arguments(folder, bench.rules, settings, ""), *options]
        self.logs = folder / "log"
        self.command: list[str | Path] = ["taskset", "-c", "0,1"]
        if is_ours:
            suricata = {"config": STOCK_YAML, "args": arguments, "fast_lane": "on"}
            appliance = Appliance(folder, mode=mode, flows={"capacity": 1_000_000}, suricata=suricata)
            self.console = self.logs / "0/console.log"
            self.command += appliance.command("--read")
        else:
            self.console = self.logs / "output"
            self.command += ["env", HUGE_PAGES, "suricata", "-c", STOCK_YAML, "--runmode", "single"]
            self.command += ["-l", self.logs, *arguments, *["--simulate-ips"] * (mode == "ips"), "-r"]

    def has_started(self) -> bool:
        return self.console.exists() and "Engine started" in self.console.read_text()

    def seconds_for(self, capture: Path) -> float:
        """From when the rules are loaded until the last flow is logged and the process has ended."""
        shutil.rmtree(self.logs, ignore_errors=True)
        self.logs.mkdir()
        with (
            (self.logs / "output").open("w") as output,
            subprocess.Popen([*self.command, capture], stdout=output, stderr=output) as process,
        ):
            wait_for(lambda: process.poll() is not None or self.has_started(), "Suricata", 600)
            start = time.monotonic()
        if process.returncode != 0:
            raise RuntimeError((self.logs / "output").read_text()[-2000:])
        return time.monotonic() - start

    def events_of(self, capture: Path) -> list[Json]:
        self.seconds_for(capture)
        return read_eve(self.logs)
