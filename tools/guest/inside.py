"""What the tests share, within the guest."""

import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from guest.machine import GUEST_MARK, HOSTS, PASSED, PORTS, REBOOTS
from harness.appliance import Json
from harness.network import Network
from harness.web_server import content

PCI = Path("/sys/bus/pci")
SYSRQ = Path("/proc/sysrq-trigger")
RULE = 'drop http any any -> any any (http.uri; content:"/attack"; sid:1;)'
CONFIG: Json = {
    "port": [
        {"name": "outside", "device": PORTS["outside"], "mtu": 1500, "peer": "inside"},
        {"name": "inside", "device": PORTS["inside"], "mtu": 1500},
    ],
    "cores": {"rx": "0,1"},
    # An emulated CPU takes seconds over Suricata's first packets.
    "failure": {"worker_down": "drop", "freeze_timeout": "1m"},
}


class GuestNetwork(Network):
    def add_interface(self, host: str, port: str) -> None:
        (interface,) = (PCI / "devices" / HOSTS[port]).glob("virtio*/net/*")
        subprocess.run(["ip", "link", "set", interface.name, "netns", host, "name", "eth0"], check=True)

    def check_traffic(self) -> None:
        for version in (4, 6):
            assert self.curl("/bytes/1000000", version=version, timeout=120) == content(1_000_000)
        assert self.curl("/attack", timeout=10) is None


def bind_to_vfio(addresses: Iterable[str]) -> None:
    for address in addresses:
        (PCI / "devices" / address / "driver_override").write_text("vfio-pci")
        if (unbind := PCI / "devices" / address / "driver/unbind").exists():
            unbind.write_text(address)
        (PCI / "drivers_probe").write_text(address)


def mount_hugepages(folder: str, size: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "hugetlbfs", "-o", f"pagesize={size}", "none", folder], check=True)


def refuse_outside_the_guest() -> None:
    if GUEST_MARK not in Path("/proc/cmdline").read_text().split():
        sys.exit(
            "This script takes over network cards and powers the machine off. Run tools/test-qemu instead."
        )


def reboot() -> None:
    refuse_outside_the_guest()
    print(REBOOTS, flush=True)
    subprocess.run(["systemctl", "reboot"], check=True)
    time.sleep(600)
    raise TimeoutError("the guest did not reboot")


def run_and_power_off(test: Callable[[], None]) -> None:
    refuse_outside_the_guest()
    try:
        test()
        print(PASSED, flush=True)
    except Exception:
        traceback.print_exc()
    os.sync()
    time.sleep(1)  # for the serial port
    SYSRQ.write_text("o")
    time.sleep(60)
