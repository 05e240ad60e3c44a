"""The appliance under test, with the means that events need to act on it."""

import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from shutil import copy, copytree
from typing import Any

from harness.appliance import Appliance, Json
from harness.network import Network
from scenario.flood import TARGET
from scenario.history import NEVER, History, Spell
from scenario.messages import signatures
from scenario.monitor import Monitor
from scenario.settings import Settings

YAML = Path(__file__).with_name("suricata.yaml")


class Sensor:
    """It is ready once it is made, and ends with `cleanup`. Its logs are on a small disk of their own."""

    def __init__(
        self, folder: Path, network: Network, settings: Settings, more_signatures: str, cleanup: ExitStack
    ) -> None:
        self.network = network
        self.more_signatures = more_signatures
        self.history = History([(0, NEVER, settings)])
        self.archive = folder / "log"
        self.disk = self._mount_disk(folder / "disk", cleanup)
        self.logs = self.disk / "log"
        suricata = {
            "config": YAML,
            "log_dir": self.logs,
            "instances": settings.instances,
            "threads": settings.threads,
            "logs": "shared" if settings.shared_logs else "per-instance",
        }
        self.appliance = cleanup.enter_context(
            Appliance(folder, "", network.sensor, mode=settings.mode, port=network.ports, suricata=suricata)
        )
        self.appliance.config["failure"] = settings.failure_table()
        self.appliance.configure(dpdk={"ring_size": settings.ring_size} if settings.ring_size else {})
        self.write_signatures(with_new_rules=False)

        start = self.begin("the start", degrades=True)
        self.appliance.launch()
        self.monitor = cleanup.enter_context(Monitor(self.appliance, self.history))
        self.monitor.wait_for_workers()
        start.end = time.monotonic()

    def _mount_disk(self, disk: Path, cleanup: ExitStack) -> Path:
        disk.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
        cleanup.callback(lambda: subprocess.run(["umount", "--lazy", disk], check=False))
        (disk / "log").mkdir()
        cleanup.callback(copytree, disk / "log", self.archive, dirs_exist_ok=True)
        return disk

    @property
    def settings(self) -> Settings:
        return self.history.settings[-1][2]

    def begin(self, reason: str, **effects: Any) -> Spell:
        return self.history.add(Spell(reason, time.monotonic(), **effects))

    def begin_absence(self, reason: str, drops: bool) -> Spell:
        """The spell of a time with no appliance, and until the workers of the next are ready."""
        spell = self.begin(
            reason,
            passes=self.settings.passes_when_down(),
            drops=drops,
            orphans=self.settings.fate_of_orphans(),
            is_ordered=True,
            keeps_verdicts=True,
            degrades=True,
        )
        # A release returns once all verdicts so far are stored. This one matches no flow.
        self.appliance.ask("release", "host 192.0.2.1")
        return spell

    def end_appliance(self, by_crash: bool) -> None:
        process, folder = self.appliance.process, self.appliance.folder
        assert process is not None
        if by_crash:
            process.kill()
            process.wait()
        else:
            self.appliance.stop()
        copy(folder / "stderr", folder / f"stderr-{process.pid}")

    def start_appliance(self) -> float:
        """Returns when its workers were known to be ready."""
        self.appliance.launch()
        return self.monitor.wait_for_workers().received

    def begin_change(self, settings: Settings) -> None:
        """Until end_change(), either the old settings or the new ones may hold."""
        self.history.settings.append((time.monotonic(), NEVER, settings))

    def end_change(self) -> None:
        start, _, old = self.history.settings[-2]
        self.history.settings[-2] = (start, time.monotonic(), old)

    def write_signatures(self, with_new_rules: bool) -> None:
        (self.appliance.folder / "test.rules").write_text(signatures(with_new_rules) + self.more_signatures)

    def pid_of(self, instance: int) -> int:
        return int(self.monitor.wait_for_workers().status["instances"][instance]["pid"])

    def flows(self, port: int | None = None) -> list[Json]:
        """Those of the script that the appliance tracks."""
        expression = f"not host {TARGET}" if port is None else f"port {port}"
        return list(self.appliance.ask("flows", expression, "--limit", "10000")["flows"])
