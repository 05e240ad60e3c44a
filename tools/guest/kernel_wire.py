"""appliance_down = "pass" on the kernel's igb driver, from the packages: a crash, an upgrade and a reboot.

Unlike a veth, igb drops frames for other hosts as soon as it is not promiscuous.
"""

import json
import os
import signal
import subprocess
from pathlib import Path

from guest.inside import CONFIG, PCI, GuestNetwork, reboot, run_and_power_off
from guest.machine import PORTS, output
from guest.packages import (
    UNIT,
    journal,
    show,
    upgrade,
    wait_until_healthy,
    write_config,
)
from harness.appliance import Json, wait_for
from harness.network import CLIENT, Numbered
from harness.web_server import content

FIRST_BOOT_PASSED = Path("/var/lib/first-boot-passed")


def interfaces() -> list[Path]:
    return [next((PCI / "devices" / address / "net").iterdir()) for address in PORTS.values()]


def link_changes() -> list[str]:
    return [(interface / "carrier_changes").read_text() for interface in interfaces()]


def health() -> Json:
    result = subprocess.run(["idslbctl", "health", "--json"], capture_output=True, check=False)
    return dict(json.loads(result.stdout))


def reserve_hugepages() -> None:
    Path("/proc/sys/vm/nr_hugepages").write_text("600")


def wait_for_takeover() -> None:
    wait_until_healthy()
    assert json.loads(output("idslbctl", "status", "--json"))["wire"]["forwarder"] == "appliance"


def report(stream: Numbered, event: str) -> None:
    seen = stream.report()
    print(f"{event}: {seen}")
    assert seen["twice"] == 0


def check_kernel_forwards(network: GuestNetwork) -> None:
    """The client's IPv6 address is blocked by an order."""
    assert network.curl("/attack", timeout=60) == b"hello\n"
    assert network.curl("/index", version=6, timeout=5) is None
    assert health()["uninspected"]["packets"] > 0


def check_crash_and_upgrade(network: GuestNetwork) -> None:
    network.serve_keep_alive()
    stream, old, changes = network.start_numbered(50), network.connect(2), link_changes()
    output("idslbctl", "block", f"host {CLIENT[6]}", "--for", "1h")
    report(stream, "No event")

    os.kill(int(crashed := show("MainPID")), signal.SIGKILL)
    report(stream, "A crash")
    wait_for(lambda: show("MainPID") not in ("0", crashed), "the restart", 200)
    wait_for_takeover()
    assert old.get("/") == [5, 5]
    report(stream, "The start after it")

    output("systemctl", "stop", UNIT)
    check_kernel_forwards(network)
    output("systemctl", "start", UNIT)
    wait_for_takeover()
    assert old.get("/") == [5, 5]
    report(stream, "A stop and a start")

    old.order("get", "/for/60", 300)
    upgrade()
    output("systemctl", "restart", UNIT)
    wait_for_takeover()
    assert all(isinstance(size, int) for size in old.answer())
    report(stream, "An upgrade")
    assert old.get("/attack", 10) == ["TimeoutError"] * 2
    assert link_changes() == changes


def first_boot(network: GuestNetwork) -> None:
    outside, inside = (interface.name for interface in interfaces())
    write_config(
        CONFIG
        | {
            "port": [{"device": outside, "peer": inside}, {"device": inside}],
            "cores": {"rx": "0"},
            "failure": CONFIG["failure"] | {"worker_down": "pass", "appliance_down": "pass"},
        }
    )
    reserve_hugepages()
    output("systemctl", "enable", "--now", UNIT)
    wait_for_takeover()
    network.check_traffic()
    check_crash_and_upgrade(network)


def second_boot(network: GuestNetwork) -> None:
    wait_for(lambda: int(show("NRestarts")) >= 2, "starts that fail for lack of hugepages", 200)
    assert output("systemctl", "is-active", "dpdk-ids-lb-wire") == "active\n"
    check_kernel_forwards(network)
    print("The kernel forwards from boot, and keeps a block, although the appliance cannot start")

    reserve_hugepages()
    wait_for_takeover()
    assert "ran uninspected for" in journal()
    assert network.curl("/bytes/100000", timeout=120) == content(100_000)
    assert network.curl("/attack", timeout=10) is None

    output("dpkg", "--remove", "--force-depends", "dpdk-ids-lb")
    assert show("MainPID") == "0"
    assert network.curl("/index", timeout=5) is None
    print("Removing the package has cut the wire")


def test() -> None:
    is_first = not FIRST_BOOT_PASSED.exists()
    with GuestNetwork() as network:
        try:
            network.serve()
            (first_boot if is_first else second_boot)(network)
        finally:
            print(journal())
    if is_first:
        FIRST_BOOT_PASSED.touch()
        reboot()


if __name__ == "__main__":
    run_and_power_off(test)
