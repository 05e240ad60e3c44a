"""Starts DPDK processes with few drivers."""

import shutil
import tempfile
from pathlib import Path


def with_drivers(scratch: Path, *names: str) -> list[str | Path]:
    """Nearly half of a short test would go on loading 150 DPDK drivers into each of its processes."""
    drivers = next(Path("/usr/lib").glob("*/dpdk/pmds-*"))
    few = tempfile.mkdtemp(dir=scratch)
    for name in ("bus_pci", "bus_vdev", "mempool_ring", "net_bond", *names):
        for path in drivers.glob(f"librte_{name}.so*"):
            # With its time, or the demo's test would link the emulator again while others load it.
            shutil.copy2(path, few, follow_symlinks=False)
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" "$1" && shift && exec "$@"', few, drivers]
