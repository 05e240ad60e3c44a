"""Checks that includes point only to earlier layers, and that DPDK stays below its line."""

import re
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    ("base",),
    ("packet",),
    ("config",),
    ("api",),
    ("balance",),
    ("rules",),
    ("flow",),
    ("wire",),
    ("record",),
    ("dpdk", "client"),
    ("offload", "copy"),
    ("datapath",),
    ("daemon",),
]
RANK = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer}
# The programs that stop short, and the last layer that each may use.
LAST_LAYER = {"cli": "record", "replay": "dpdk", "selftest": "dpdk"}
FACADE = {"datapath/datapath.hpp", "datapath/queue_map.hpp"}


def fault_of(folder: str, header: str) -> str | None:
    rank = RANK[LAST_LAYER.get(folder, folder)]
    target = header.partition("/")[0]
    if header.startswith("rte_") or header == "idslb/client.h":
        return "DPDK" if rank < RANK["dpdk"] else None
    if target == folder or target not in RANK | LAST_LAYER:
        return None
    if target in LAST_LAYER or RANK[target] > rank:
        return "a later layer"
    return (
        "behind the facade" if folder == "daemon" and target == "datapath" and header not in FACADE else None
    )


def faults(sources: Path) -> Iterator[str]:
    for path in sorted(sources.rglob("*.[ch]*")):
        for header in re.findall(r'(?m)^#include [<"](.*)[">]', path.read_text()):
            if fault := fault_of(path.relative_to(sources).parts[0], header):
                yield f"{path} includes {header}, which is {fault}"
