"""How long `block --file` and `unblock` take, for a large feed over a large flow table."""

import ipaddress
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bypass import bypassing
from benchmarks.report import Bench, summarise
from benchmarks.traffic import looped_ports, small_packets
from harness.appliance import Appliance, Json

ADDRESSES = 250_000
TARGET_SECONDS = 5
BASELINE = "block of one address"


def write_feed(path: Path, in_use: list[str]) -> Path:
    """Scattered hosts, a tenth of them IPv6, and some that have flows."""
    chance = random.Random(3)
    hosts = set(in_use)
    while len(hosts) < ADDRESSES:
        if len(hosts) % 10 == 0:
            hosts.add(str(ipaddress.IPv6Address(0x2 << 124 | chance.getrandbits(124))))
        else:
            hosts.add(str(ipaddress.IPv4Address(chance.randrange(11 << 24, 198 << 24))))
    path.write_text("\n".join(chance.sample(sorted(hosts), ADDRESSES)))
    return path


def time_of(appliance: Appliance, command: list[str], waits: list[float]) -> float:
    """Adds to `waits` how many milliseconds `health` takes meanwhile."""
    start = time.monotonic()
    with subprocess.Popen(
        ["idslbctl", "--name", appliance.name, *command], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            asked = time.monotonic()
            appliance.ctl("health")  # It gives up after two seconds.
            waits.append(1000 * (time.monotonic() - asked))
            time.sleep(0.05)
    if process.returncode != 0:
        raise RuntimeError(f"{command[0]} failed")
    return time.monotonic() - start


def control_time(appliance: Appliance) -> float:
    """The seconds for which the control thread has run, which other load on the host hardly changes."""
    assert appliance.process
    return int(Path(f"/proc/{appliance.process.pid}/schedstat").read_text().split()[0]) / 1e9


def rows(bench: Bench) -> Iterator[Json]:
    ports = looped_ports(bench.folder, small_packets())
    with Appliance(bench.folder) as appliance:
        bypassing().start(appliance, ports)
        in_use = [flow["src_ip"] for flow in appliance.ask("flows", "--limit", "1000")["flows"]]
        feed = str(write_feed(bench.folder / "feed.txt", in_use))
        commands = {
            "block --file": ["block", "--file", feed, "--for", "1h"],
            "block --file again": ["block", "--file", feed, "--for", "1h"],
            "unblock of one address": ["unblock", "host", in_use[0]],
            "unblock --file": ["unblock", "--file", feed],
            BASELINE: ["block", "host", "192.0.2.1", "--for", "1h"],
        }
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        waits: dict[str, list[float]] = {name: [] for name in commands}
        busy: dict[str, list[float]] = {name: [] for name in commands}
        blocked = []
        for _ in range(bench.rounds):
            for name, command in commands.items():
                before = control_time(appliance)
                seconds[name].append(time_of(appliance, command, waits[name]))
                busy[name].append(control_time(appliance) - before)
                blocked.append(appliance.status()["flows"]["blocked"])
        if min(blocked[:: len(commands)]) == 0:
            raise RuntimeError("the feed blocked no flow")
    baseline = seconds.pop(BASELINE)
    for name in seconds:
        ratios = [ours / base for ours, base in zip(seconds[name], baseline, strict=True)]
        yield {
            "name": f"{name}, {ADDRESSES} addresses, {ports.flows} flows",
            "seconds": summarise(seconds[name]),
            "target seconds": TARGET_SECONDS,
            f"times a {BASELINE}": summarise(ratios),
            "seconds of the control thread": summarise(busy[name]),
            "flows blocked": blocked[0],
            "ms for health meanwhile": summarise(waits[name]),
        }
