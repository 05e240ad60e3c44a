"""The installed packages and their unit, within the guest."""

import json
import re
import subprocess
from pathlib import Path

from guest.inside import RULE
from guest.machine import output
from harness.appliance import SURICATA_YAML, Json, to_toml, wait_for

UNIT = "dpdk-ids-lb.service"
FOLDER = Path("/etc/dpdk-ids-lb")


def show(name: str) -> str:
    return output("systemctl", "show", "--value", "--property", name, UNIT).strip()


def journal() -> str:
    return output("journalctl", "--no-pager", "--output=cat", "--boot", "--unit", "dpdk-ids-lb*")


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


def upgrade() -> None:
    Path("/usr/sbin/policy-rc.d").unlink()
    output("dpkg", "--install", *next_release())


def write_config(config: Json) -> None:
    (FOLDER / "test.rules").write_text(RULE)
    suricata = {"config": SURICATA_YAML, "args": ["-S", "test.rules"]}
    (FOLDER / "sensor.toml").write_text(to_toml({"mode": "ips", "suricata": suricata} | config))
