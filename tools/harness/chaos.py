"""Kills workers at random moments."""

import random
import time
from collections.abc import Sequence
from pathlib import Path

from harness.appliance import Appliance


def private_kib(appliance: Appliance) -> int:
    """The appliance's own memory, apart from hugepages."""
    assert appliance.process is not None
    lines = Path(f"/proc/{appliance.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon"))


def kill_workers(appliance: Appliance, kills: int, command: Sequence[str | Path]) -> list[int]:
    """Half die while they start or attach, and half at work. Returns private_kib() after each."""
    chance, sizes = random.Random(kills), []
    start = time.monotonic()
    worker = appliance.start_helper(command)
    appliance.wait_for_workers()
    start_up = time.monotonic() - start
    for number in range(kills):
        worker.kill()
        worker.wait()
        sizes.append(private_kib(appliance))
        worker = appliance.start_helper(command)
        if number % 2:
            appliance.wait_for_workers()
        time.sleep(chance.uniform(0, 0.2 if number % 2 else start_up))
    appliance.wait_for_workers()
    return sizes
