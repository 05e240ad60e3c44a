"""The installed packages under systemd: a device that binds late, a crash, and an upgrade."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from guest.inside import CONFIG, RULE, GuestNetwork, bind_to_vfio, mount_hugepages, run_and_power_off
from guest.machine import PORTS, output
from harness.appliance import SURICATA_YAML, read_eve, to_toml, wait_for

UNIT = "dpdk-ids-lb.service"
FOLDER = Path("/etc/dpdk-ids-lb")


def show(name: str) -> str:
    return output("systemctl", "show", "--value", "--property", name, UNIT).strip()


def journal() -> str:
    return output("journalctl", "--no-pager", "--output=cat", "--unit", UNIT)


def wait_until_healthy() -> None:
    def is_healthy() -> bool:
        result = subprocess.run(["idslbctl", "status", "--json"], capture_output=True, check=False)
        return result.returncode == 0 and json.loads(result.stdout)["health"]["state"] == "ok"

    wait_for(lambda: show("ActiveState") == "active" and is_healthy(), "the service", 300)


def next_release() -> list[Path]:
    """The same packages, with a later version."""
    packages = []
    for package in Path("/").glob("dpdk-ids-lb*.deb"):
        output("dpkg-deb", "--raw-extract", package, folder := Path("/run") / package.stem)
        version = re.escape(output("dpkg-deb", "--field", package, "Version").strip())
        control = folder / "DEBIAN/control"
        control.write_text(re.sub(f"(Version: |= ){version}", r"\g<0>+1", control.read_text()))
        packages.append(Path("/run") / package.name)
        output("dpkg-deb", "-Znone", "--build", folder, packages[-1])
    return packages


def check_life(network: GuestNetwork) -> None:
    output("systemctl", "start", "--no-block", UNIT)
    wait_for(lambda: int(show("NRestarts")) >= 2 and "is bound to no driver" in journal(), "retries", 120)
    bind_to_vfio(PORTS.values())
    wait_until_healthy()
    network.check_traffic()
    print("A device that was bound late is in use")

    os.kill(int(crashed := show("MainPID")), signal.SIGKILL)
    wait_for(lambda: show("MainPID") not in ("0", crashed), "the restart", 200)
    wait_until_healthy()
    network.check_traffic()
    print("The service is back after a crash")

    running = show("MainPID")
    Path("/usr/sbin/policy-rc.d").unlink()
    output("dpkg", "--install", *next_release())
    output("systemctl", "reload", UNIT)
    output("idslbctl", "restart-workers", "--drain", "1s")
    assert show("MainPID") == running
    network.check_traffic()
    output("systemctl", "restart", UNIT)
    wait_until_healthy()
    network.check_traffic()
    print("An upgrade left the service running, and the new release starts")

    output("systemctl", "stop", UNIT)
    assert show("Result") == "success"
    assert len({alert["src_port"] for alert in read_eve(Path("/var/log/suricata"), "alert")}) == 4


def test() -> None:
    for name in ("bnxt", "i40e", "ice", "mlx5"):
        assert any(Path("/usr/lib").glob(f"*/dpdk/pmds-*/librte_net_{name}.so*")), name
    mount_hugepages("/mnt/huge", "1G")
    (FOLDER / "test.rules").write_text(RULE)
    suricata = {"config": SURICATA_YAML, "args": ["-S", "test.rules"]}
    (FOLDER / "sensor.toml").write_text(to_toml({"mode": "ips", "suricata": suricata} | CONFIG))
    with GuestNetwork() as network:
        network.serve()
        try:
            check_life(network)
        finally:
            print(journal())


if __name__ == "__main__":
    run_and_power_off(test)
