"""The network of a scenario, and a capture of all that the two hosts offer to the sensor."""

import ctypes
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.frames import write_pcap
from harness.network import CLIENT, SERVER, Network, socket_in
from scenario.settings import Settings

FLOOD_MAC = bytes.fromhex("020000007709")  # No host has it, so nothing answers a flood.
SO_ATTACH_FILTER, SO_RCVBUFFORCE = 26, 33
SOL_PACKET, PACKET_STATISTICS, PACKET_IGNORE_OUTGOING = 263, 6, 23


@contextmanager
def network_for(settings: Settings) -> Iterator[Network]:
    with Network() as network:
        if not settings.offloads:
            network.stop_offloads()
        # With fixed neighbours, no connection waits for ARP after an outage.
        for host, peer, last_byte in ((network.client, SERVER, 2), (network.server, CLIENT, 1)):
            for address in peer.values():
                entry = f"{address} lladdr 02:00:00:00:77:0{last_byte} dev eth0"
                network.run(host, "ip", "neighbour", "replace", *entry.split())
        if settings.mode == "ids":
            network.run(
                network.sensor, "ip", "link", "add", "wire", "up", "type", "bridge", "mcast_snooping", "0"
            )
            for port in network.ports:
                network.run(network.sensor, "ip", "link", "set", port["device"], "master", "wire")
                port.pop("peer", None)
        yield network


class Capture:
    """The frames wait in the socket until they are saved. One socket for both ports keeps their order."""

    def __init__(self, network: Network) -> None:
        every_protocol = socket.htons(3)
        self.socket = socket_in(network.sensor, socket.AF_PACKET, socket.SOCK_RAW, every_protocol)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
        self.socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self.socket.setblocking(False)
        self._leave_out_floods()

    def _leave_out_floods(self) -> None:
        """A flood holds no attack, and could only make stock Suricata find fewer."""
        load_word, jump_if_equal, accept = 0x20, 0x15, 0x06
        program = [
            (load_word, 0, 0, 2),
            (jump_if_equal, 0, 1, int.from_bytes(FLOOD_MAC[2:])),
            (accept, 0, 0, 0),
            (accept, 0, 0, 1 << 18),
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        reference = struct.pack("HP", len(program), ctypes.addressof(code))
        self.socket.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, reference)

    def save(self, path: Path) -> Path:
        frames = []
        with self.socket, suppress(BlockingIOError):
            _, lost = struct.unpack("II", self.socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
            if lost:
                raise RuntimeError(f"the capture lost {lost} frames")
            while True:
                frames.append(self.socket.recv(1 << 17))
        return write_pcap(path, frames)
