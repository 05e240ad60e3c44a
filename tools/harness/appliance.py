"""Writes a sensor.toml, runs the appliance, and reads what it and Suricata report."""

import atexit
import hashlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from harness.releases import is_new_release

Json = dict[str, Any]

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("IDSLB_BUILD", CHECKOUT / "build"))
SURICATA_YAML = Path(__file__).with_name("suricata.yaml")

_numbers = itertools.count()

# The copies of a run's configs stay out of the host's own folder, where a later run could find them.
if "IDSLB_LAST_GOOD" not in os.environ:
    os.environ["IDSLB_LAST_GOOD"] = tempfile.mkdtemp(prefix="idslb-last-good-")
    atexit.register(shutil.rmtree, os.environ["IDSLB_LAST_GOOD"], ignore_errors=True)


def forget_last_good(config: Path) -> None:
    """pytest reuses the names of folders, and no test may fall back to an earlier one's config."""
    digest = hashlib.sha256(os.fsencode(os.path.abspath(config))).hexdigest()
    Path(os.environ["IDSLB_LAST_GOOD"], f"{config.name}.{digest[:16]}").unlink(missing_ok=True)


def unique_name(stem: str) -> str:
    return f"{stem}{os.getpid()}-{next(_numbers)}"


def wait_for[T](condition: Callable[[], T], what: str, timeout: float = 30) -> T:
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return result


def to_toml(config: Json) -> str:
    def text(value: object) -> str:
        return (
            "{" + ", ".join(pairs(value)) + "}" if isinstance(value, dict) else json.dumps(value, default=str)
        )

    def pairs(table: Json) -> list[str]:
        return [f"{key} = {text(value)}" for key, value in table.items()]

    lines = pairs({key: value for key, value in config.items() if not isinstance(value, dict | list)})
    for key, value in config.items():
        if isinstance(value, dict):
            lines += ["", f"[{key}]", *pairs(value)]
        elif isinstance(value, list):
            lines += [line for table in value for line in ["", f"[[{key}]]", *pairs(table)]]
    return "\n".join(lines) + "\n"


def merged(base: Json, changes: Json) -> Json:
    return base | {
        key: base.get(key, {}) | value if isinstance(value, dict) else value for key, value in changes.items()
    }


def read_eve(folder: Path, kind: str | None = None) -> list[Json]:
    lines = [
        line
        for log in sorted(folder.rglob("eve.json"))
        for line in log.read_text(errors="replace").split("\n")[:-1]
        if kind is None or f'"{kind}"' in line
    ]
    events = [json.loads(line, strict=False) for line in lines]
    return [event for event in events if kind in (None, event["event_type"])]


def adds_up(status: Json) -> bool:
    return bool(status["received"] == sum(status["outcomes"].values()) + status["in_flight"])


class Appliance:
    """One config in one folder. As a context manager, it ends whatever it started."""

    def __init__(self, folder: Path, rules: str = "", namespace: str | None = None, **config: Any) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.path = folder / "sensor.toml"
        forget_last_good(self.path)
        self.logs = folder / "log"
        self.prefix = ["ip", "netns", "exec", namespace] if namespace else []
        self.process: subprocess.Popen[bytes] | None = None
        self.helpers: list[subprocess.Popen[bytes]] = []
        (folder / "test.rules").write_text(rules)
        self.config: Json = {
            "name": unique_name("t"),
            "mode": "ips",
            "state_dir": "state",
            "failure": {"worker_down": "drop"},
            "flows": {"capacity": 65536},
            "suricata": {"config": SURICATA_YAML, "log_dir": "log", "args": ["-S", "test.rules"]},
        }
        # The tests are the comparison that such a release is waiting for.
        if is_new_release():
            self.config["suricata"]["fast_lane"] = "on"
        self.configure(**config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in [*self.helpers, *filter(None, [self.process])]:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
        # The kernel's table ends with the namespace, and these notes of it would stay.
        shutil.rmtree(f"/run/dpdk-ids-lb/{self.name}.wire", ignore_errors=True)

    @property
    def name(self) -> str:
        return str(self.config["name"])

    def configure(self, **changes: Any) -> None:
        self.config = merged(self.config, changes)
        self.path.write_text(to_toml(self.config))

    def command(self, *arguments: str | Path) -> list[str | Path]:
        return [*self.prefix, "dpdk-ids-lb", "--config", self.path, *arguments]

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.command(*arguments), capture_output=True, text=True, timeout=300, check=False
        )

    def replay(self, capture: Path) -> Json:
        """Returns the summary. What was forwarded is in out.pcap."""
        write: list[str | Path] = (
            ["--write", self.folder / "out.pcap"] if self.config["mode"] != "ids" else []
        )
        result = self.run("--read", capture, "--summary", self.folder / "summary.json", *write)
        if result.returncode != 0:
            raise RuntimeError(result.stderr)
        return self.summary()

    def launch(self) -> None:
        """Returns at once."""
        with (self.folder / "stderr").open("wb") as errors:
            self.process = subprocess.Popen(
                self.command("--summary", self.folder / "summary.json"), stderr=errors
            )

    def start(self, wait: bool = True) -> Self:
        self.launch()
        self.wait_until(lambda _: True, "the control socket")
        if wait and self.config["suricata"].get("launch", True):
            self.wait_for_workers()
        return self

    def start_helper(self, command: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        with (self.folder / f"helper{len(self.helpers)}.txt").open("wb") as output:
            self.helpers.append(subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output))
        return self.helpers[-1]

    def start_plain_worker(self, *options: str | Path) -> subprocess.Popen[bytes]:
        worker = self.start_helper([BUILD / "tests/plain-worker", self.name, *options])
        self.wait_until(
            lambda status: {each["state"] for each in status["workers"] if each["pid"] == worker.pid}
            == {"ready"},
            "the worker",
        )
        return worker

    def stop(self) -> Json:
        """Returns the summary."""
        assert self.process is not None
        self.process.terminate()
        if self.process.wait(120) != 0:
            raise RuntimeError(self.stderr())
        return self.summary()

    def summary(self) -> Json:
        return self._checked((self.folder / "summary.json").read_text())

    def stderr(self) -> str:
        return (self.folder / "stderr").read_text()

    def ctl(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["idslbctl", "--name", self.name, *arguments],
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    def ask(self, *arguments: str | Path) -> Json:
        result = self.ctl(*arguments, "--json")
        if result.returncode != 0:
            raise RuntimeError(result.stderr)
        answer: Json = json.loads(result.stdout)
        return answer

    def status(self) -> Json:
        return self._checked(json.dumps(self.ask("status")))

    def wait_until(self, condition: Callable[[Json], object], what: str, timeout: float = 60) -> Json:
        def check() -> Json:
            if self.process is not None and self.process.poll() is not None:
                raise RuntimeError(f"the appliance exited: {self.stderr()}")
            status = self._poll_status()
            return status if status and condition(status) else {}

        return wait_for(check, what, timeout)

    def wait_for_workers(self) -> Json:
        return self.wait_until(
            lambda status: all(worker["state"] == "ready" for worker in status["workers"]), "the workers"
        )

    def settled(self, received: int) -> Json:
        return self.wait_until(
            lambda status: status["received"] >= received and status["in_flight"] == 0, f"{received} packets"
        )

    def events(self, kind: str | None = None) -> list[Json]:
        return read_eve(self.logs, kind)

    def _poll_status(self) -> Json:
        """Empty if there is no answer. Starting idslbctl for each poll would take a quarter of a CPU."""
        try:
            with socket.socket(socket.AF_UNIX) as control:
                control.settimeout(30)
                control.connect(f"/run/dpdk-ids-lb/{self.name}/control.sock")
                control.sendall(b'{"command": "status"}\n')
                text = b"".join(iter(lambda: control.recv(65536), b"")).decode()
            return {} if "error" in json.loads(text) else self._checked(text)
        except (OSError, json.JSONDecodeError):
            return {}

    @staticmethod
    def _checked(text: str) -> Json:
        status: Json = json.loads(text)
        if not adds_up(status):
            raise AssertionError(f"the outcomes do not add up: {text}")
        return status
