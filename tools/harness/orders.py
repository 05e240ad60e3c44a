"""Writes the file in which an appliance keeps its timed orders."""

import json
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from harness.appliance import Json


def line_of(record: Json) -> str:
    text = json.dumps(record)
    return f"{zlib.crc32(text.encode()):08x} {text}\n"


def write_blocks(path: Path, filters: Iterable[str], seconds: float = 3600) -> None:
    until = int((time.time() + seconds) * 1000)
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (line_of({"action": "block", "filter": text, "until": until}) for text in filters)
    path.write_text(line_of({"format": 1}) + "".join(lines))
