"""What stock Suricata makes of the capture, and which attacks an eve log names."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

from scenario.messages import TOKEN, signatures
from scenario.sensor import YAML


def logged_attacks(folder: Path) -> set[str]:
    """The tokens in the alerts of every eve.json below the folder."""
    start = '{"timestamp"'
    tokens: set[str] = set()
    for log in folder.rglob("eve.json"):
        # A full disk can cut a line short, and the next event then follows on the same line.
        for text in log.read_text(errors="replace").split(start):
            with suppress(ValueError):
                if '"alert"' in text and json.loads(start + text)["event_type"] == "alert":
                    tokens.update(TOKEN.findall(text))
    return tokens


def attacks_that_stock_logs(capture: Path, folder: Path, as_ips: bool, has_checksums: bool) -> set[str]:
    folder.mkdir()
    (rules := folder / "test.rules").write_text(signatures(with_new_rules=True))
    command: list[str | Path] = ["suricata", "-c", YAML, "-r", capture, "-S", rules, "-l", folder]
    command += ["--runmode", "single", "--init-errors-fatal", "--set", "mpm-algo=ac", "--set", "spm-algo=bm"]
    command += ["--simulate-ips"] if as_ips else []
    # With offloads on, the hosts leave the checksums to a NIC, which would have filled them in.
    command += ["-k", "all" if has_checksums else "none"]
    subprocess.run(command, capture_output=True, timeout=300, check=True)
    return logged_attacks(folder)
