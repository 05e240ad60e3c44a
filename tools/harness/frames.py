"""Builds frames, and reads and writes pcap files."""

import ipaddress
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
ICMP, TCP, UDP, GRE = 1, 6, 17, 47
MACS = bytes.fromhex("020000000002 020000000001")

# Makes a frame of an IP packet. The flag says that the server sent it.
Wrapper = Callable[[bytes, bool], bytes]


def checksum(data: bytes) -> bytes:
    # A number is congruent to the sum of its 16-bit words, modulo 0xffff.
    return struct.pack("!H", 0xFFFF - (int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF or 0xFFFF))


def ethertype_of(packet: bytes) -> int:
    return 0x0800 if packet[0] >> 4 == 4 else 0x86DD


def ethernet(
    payload: bytes, ethertype: int | None = None, vlans: Iterable[int] = (), macs: bytes = MACS
) -> bytes:
    """A VLAN above 0xffff has its TPID in the upper half."""
    tags = b"".join(struct.pack("!HH", vlan >> 16 or 0x8100, vlan & 0xFFFF) for vlan in vlans)
    return (
        macs + tags + struct.pack("!H", ethertype_of(payload) if ethertype is None else ethertype) + payload
    )


def ip(source: str, destination: str, protocol: int, payload: bytes, ttl: int = 64) -> bytes:
    """Fills in the checksum of a TCP, UDP or ICMP payload."""
    addresses = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    at = {TCP: 16, UDP: 6, ICMP: 2, 58: 2}.get(protocol)
    if at is not None and len(payload) >= at + 2:
        pseudo = b"" if protocol == ICMP else addresses + struct.pack("!HH", protocol, len(payload))
        payload = payload[:at] + checksum(pseudo + payload) + payload[at + 2 :]
    if len(addresses) == 32:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, ttl) + addresses + payload
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(payload), 0, 0, ttl, protocol)
    return start + checksum(start + addresses) + addresses + payload


def udp(source: int, destination: int, payload: bytes = b"") -> bytes:
    return struct.pack("!HHHH", source, destination, 8 + len(payload), 0) + payload


def tcp(source: int, destination: int, flags: int, seq: int = 0, ack: int = 0, payload: bytes = b"") -> bytes:
    return (
        struct.pack("!HHIIBBHHH", source, destination, seq % 2**32, ack % 2**32, 0x50, flags, 65535, 0, 0)
        + payload
    )


def fragments(packet: bytes, size: int, ident: int) -> list[bytes]:
    """Cuts an IP packet's payload into pieces of `size` bytes."""
    header_size = 20 if packet[0] >> 4 == 4 else 40
    header, payload = packet[:header_size], packet[header_size:]
    pieces = []
    for offset in range(0, len(payload), size):
        data, more = payload[offset : offset + size], offset + size < len(payload)
        if header_size == 20:
            start = (
                header[:2]
                + struct.pack("!HHH", 20 + len(data), ident, more << 13 | offset // 8)
                + header[8:10]
            )
            pieces.append(start + checksum(start + header[12:]) + header[12:] + data)
        else:
            extension = struct.pack("!BBHI", header[6], 0, offset | more, ident)
            pieces.append(header[:4] + struct.pack("!HB", 8 + len(data), 44) + header[7:] + extension + data)
    return pieces


def routed(packet: bytes) -> bytes:
    """As it leaves a router."""
    if packet[0] >> 4 == 6:
        return packet[:7] + bytes([packet[7] - 1]) + packet[8:]
    start = packet[:8] + bytes([packet[8] - 1, packet[9]])
    return start + checksum(start + packet[12:20]) + packet[12:]


def plain(packet: bytes, _reply: bool) -> bytes:
    return ethernet(packet)


@dataclass
class Conversation:
    """One TCP connection or UDP flow, with valid sequence numbers and checksums."""

    client: str = "10.0.0.1"
    server: str = "10.0.0.2"
    client_port: int = 40000
    server_port: int = 80
    protocol: int = TCP
    wrap: Wrapper = plain
    sequence: list[int] = field(default_factory=lambda: [1000, 900000])

    def packet(self, reply: bool, payload: bytes = b"", flags: int = ACK) -> bytes:
        ends = [(self.client, self.client_port), (self.server, self.server_port)]
        (source, source_port), (destination, destination_port) = reversed(ends) if reply else ends
        if self.protocol == UDP:
            return ip(source, destination, UDP, udp(source_port, destination_port, payload))
        acknowledged = self.sequence[not reply] if flags & ACK else 0
        segment = tcp(source_port, destination_port, flags, self.sequence[reply], acknowledged, payload)
        self.sequence[reply] += len(payload) + bool(flags & (SYN | FIN))
        return ip(source, destination, TCP, segment)

    def send(self, payload: bytes = b"", flags: int = ACK) -> bytes:
        return self.wrap(self.packet(False, payload, flags), False)

    def reply(self, payload: bytes = b"", flags: int = ACK) -> bytes:
        return self.wrap(self.packet(True, payload, flags), True)

    def handshake(self) -> list[bytes]:
        return [self.send(flags=SYN), self.reply(flags=SYN | ACK), self.send()]

    def close(self) -> list[bytes]:
        return [self.send(flags=FIN | ACK), self.reply(flags=FIN | ACK), self.send()]

    def request(self, path: str) -> bytes:
        return self.send(f"GET {path} HTTP/1.1\r\nHost: example.test\r\n\r\n".encode())

    def http(self, path: str) -> list[bytes]:
        """A whole connection."""
        start = [*self.handshake(), self.request(path)]
        return [
            *start,
            self.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"),
            self.send(),
            *self.close(),
        ]


def address(number: int, version: int = 4) -> str:
    return str(ipaddress.ip_address("10.1.0.0" if version == 4 else "fd00:1::") + number)


def write_timed_pcap(path: Path, frames: Iterable[tuple[float, bytes]], link_type: int = 1) -> Path:
    """Each frame comes after its time in seconds."""
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, link_type))
        for time, frame in frames:
            seconds, microseconds = divmod(round(time * 1e6), 10**6)
            file.write(
                struct.pack("<IIII", 1_700_000_000 + seconds, microseconds, len(frame), len(frame)) + frame
            )
    return path


def write_pcap(
    path: Path, frames: Iterable[bytes], gap: float = 0.0001, link_type: int = 1, start: float = 0
) -> Path:
    timed = ((start + index * gap, frame) for index, frame in enumerate(frames))
    return write_timed_pcap(path, timed, link_type)


def read_pcap(path: Path) -> list[bytes]:
    """Little-endian pcap only, as the appliance and tcpdump write it here."""
    data, frames, at = path.read_bytes(), [], 24
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at + 8)
        frames.append(data[at + 16 : at + 16 + length])
        at += 16 + length
    return frames


def dns_query(name: str) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", 1, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"
