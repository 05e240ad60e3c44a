"""The far end of emulated NICs' wires (tests/nic), and what plain-worker records."""

import json
import queue
import socket
import struct
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.appliance import BUILD, Json, wait_for

DRIVER: Json = {"eal_args": ["-d", str(BUILD / "tests/libnet_emu.so")]}
HAIRPIN = BY_RSS = -1

_HEADER = struct.Struct("=HhIQ")
_FRAME, _DESCRIBE, _CARRIER, _PAUSE, _STOP_PORT, _LOSE = range(6)
LOSSES = (None, "port_buffer", "bad_crc", "hairpin_queue", "tx_buffer")
_SO_SNDBUFFORCE = 32


class Wire:
    """Make it before the appliance starts. `frames` and `queues` grow as the port transmits."""

    def __init__(self, number: int, model: str = "none", **arguments: int | str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        path = f"{self._folder.name}/wire"
        options = "".join(f",{key}={value}" for key, value in arguments.items())
        self.device = f"net_emu_{model}_{number},wire={path}{options}"
        self.far_end: Wire | None = None
        self._last_words: Json = {}
        self.closed = threading.Event()
        self.has_carrier = True  # from the port
        self.frames: list[bytes] = []
        self.queues: list[int] = []
        self._descriptions: queue.Queue[Json] = queue.Queue()
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(path)
        self._listener.listen()
        self._socket: socket.socket | None = None
        threading.Thread(target=self._read, daemon=True).start()

    @staticmethod
    def _messages(connection: socket.socket) -> Iterator[bytes]:
        with suppress(ConnectionResetError):  # the port closed with frames on their way to it
            yield from iter(lambda: connection.recv(1 << 17), b"")

    def _read(self) -> None:
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, 1 << 20)
        self._socket = connection
        for message in self._messages(connection):
            kind, tx_queue, _, _ = _HEADER.unpack_from(message)
            if kind == _DESCRIBE:
                self._descriptions.put(json.loads(message[_HEADER.size :]))
            elif kind == _STOP_PORT:
                self._last_words = json.loads(message[_HEADER.size :])
            elif kind == _CARRIER:
                self.has_carrier = bool(tx_queue)
                self._pass_on(message)
            elif self.far_end:
                self._pass_on(_HEADER.pack(_FRAME, BY_RSS, 0, 0) + message[_HEADER.size :])
            else:
                self.queues.append(tx_queue)
                self.frames.append(message[_HEADER.size :])
        self.closed.set()

    def _pass_on(self, message: bytes) -> None:
        if self.far_end and self.far_end._socket:
            with suppress(ConnectionError):  # that port has closed
                self.far_end._socket.send(message)

    def _send(self, kind: int, number: int = 0, frame: bytes = b"", timestamp: int = 0) -> None:
        connection = wait_for(lambda: self._socket, "the NIC")
        assert connection is not None
        connection.send(_HEADER.pack(kind, number, 0, timestamp) + frame)

    def send(self, frames: Iterable[bytes], rx_queue: int = BY_RSS, timestamp: int = 0) -> None:
        for frame in frames:
            self._send(_FRAME, rx_queue, frame, timestamp)

    def describe(self) -> Json:
        """The NIC's state, once it has dealt with all that was sent."""
        self._send(_DESCRIBE)
        return self._descriptions.get(timeout=30)

    def last_words(self) -> Json:
        """The NIC's state when its port was stopped."""
        wait_for(self.closed.is_set, "the port to close")
        return self._last_words

    def set_carrier(self, up: bool) -> None:
        self._send(_CARRIER, up)

    def pause(self, paused: bool) -> None:
        """While paused, no emulated port delivers to the appliance."""
        self._send(_PAUSE, paused)
        self.describe()

    def lose_at(self, place: str | None) -> None:
        self._send(_LOSE, LOSSES.index(place))
        self.describe()

    def stop_port(self) -> None:
        self._send(_STOP_PORT)

    def wait_for(self, count: int) -> list[bytes]:
        wait_for(lambda: len(self.frames) >= count, f"{count} frames")
        return self.frames


def cable(one: Wire, other: Wire) -> tuple[str, str]:
    """Joins two ports, and returns their devices."""
    one.far_end, other.far_end = other, one
    return one.device, other.device


def pair(outside: Wire, inside: Wire, suffix: str = "") -> list[Json]:
    return [
        {"name": f"outside{suffix}", "device": outside.device, "peer": f"inside{suffix}"},
        {"name": f"inside{suffix}", "device": inside.device},
    ]


class Seen(NamedTuple):
    thread: int
    link: int
    flags: int
    frame: bytes


def read_worker_log(path: Path) -> list[Seen]:
    data, seen, at = path.read_bytes(), [], 0
    while at < len(data):
        thread, link, flags, length = struct.unpack_from("=IIII", data, at)
        seen.append(Seen(thread, link, flags, data[at + 16 : at + 16 + length]))
        at += 16 + length
    return seen
