"""The releases of Suricata that the plugin was compared with."""

import re
import subprocess
from functools import cache
from pathlib import Path

REVIEWED = Path(__file__).resolve().parents[2] / "plugins/suricata/reviewed.txt"


def reviewed_releases(path: Path = REVIEWED) -> list[str]:
    (line,) = re.findall(r"(?m)^releases:(.*)", path.read_text())
    return str(line).split()


@cache
def installed_release() -> str:
    """From a line such as "This is Suricata version 8.0.9 RELEASE"."""
    return subprocess.run(["suricata", "-V"], capture_output=True, text=True, check=True).stdout.split()[4]


def is_new_release() -> bool:
    """The tests of the packages have no checkout, and leave the fast lane to its default."""
    return REVIEWED.exists() and installed_release() not in reviewed_releases()
