"""Valid inputs for each fuzzer to start from, built as the tests build theirs."""

import random
import struct
from pathlib import Path

from harness.appliance import CHECKOUT
from harness.captures import LINK_TYPES, pcapng
from harness.frames import TCP, UDP, Conversation, ethernet, fragments
from harness.hellos import client_hello
from harness.layers import ENCAPSULATIONS
from harness.wrappers import WRAPPERS


def seeds() -> dict[str, list[bytes]]:
    hello = client_hello("seed.example")
    pieces = fragments(Conversation().packet(False, bytes(100)), 48, 1)
    crypto_frame = b"\x06\x00" + (0x4000 | len(hello) - 5).to_bytes(2) + hello[5:]
    configs = [path.read_bytes() for path in sorted(CHECKOUT.glob("conf/*.toml"))]
    recordings = [path.read_bytes()[:8192] for path in sorted(CHECKOUT.glob("tests/data/*/**/*.pcapng"))]
    orders = (CHECKOUT / "tests/data/orders-2/default.orders").read_bytes()
    verdicts = (CHECKOUT / "tests/data/verdicts-1/default.verdicts").read_bytes()
    return {
        "capture": [
            pcapng([number], [(0, wrap(Conversation().packet(False)))], order)
            for number, wrap in LINK_TYPES.values()
            for order in "<>"
        ],
        "flow_events": [random.Random(seed).randbytes(81) for seed in range(32)],
        "http_name": [
            b"GET / HTTP/1.1\r\nHost: seed.example:80\r\n\r\n",
            b"STARTTLS\r\n" + hello,
            bytes.fromhex("0000000804d2162f") + hello,
            bytes.fromhex("3081050201017700") + hello,
        ],
        "lists": [
            b"10.0.0.0/8\r\nfd00::/16 # b\n",
            b"10.0.0.0 255.0.0.0\n10.0.0.1 - 10.0.9.9\n::1-::ff\n",
            b"*.a.example\n0.0.0.0 b.example\n",
            b"net 10.0.0.0/8 and tcp port 1",
            *(path.read_bytes() for path in sorted(CHECKOUT.glob("tests/data/feeds/*"))),
        ],
        "normalize": [Conversation(wrap=wrap).send() for _, wrap in (WRAPPERS | ENCAPSULATIONS).values()],
        "orders": [b"\n".join(line[9:] for line in orders.splitlines()), orders],
        "parser": [
            *(Conversation(wrap=wrap).request("/") for _, wrap in ENCAPSULATIONS.values()),
            b"\xfe\xfe".join(ethernet(piece) for piece in reversed(pieces)),
        ],
        "plain_frame": [
            ethernet(Conversation(client, server, protocol=protocol).packet(False, bytes(20)), vlans=vlans)
            for client, server in (("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2"))
            for protocol in (TCP, UDP)
            for vlans in ((), (7, 8))
        ],
        "quic_name": [crypto_frame],
        "recording": [*recordings, b"2026-01-31T12:00:00Z", b"10m ago"],
        "settings": [
            *(config[config.index(b"\n[") :] for config in configs),
            b"outputs.0 = a\noutputs.0.a.enabled = yes\nrule-files.0 = b\n",
        ],
        "super_packet": [
            struct.pack("=BBHHHH", 1, 1, 0, 30, len(frame) - 120, 16) + frame
            for frame in (Conversation(wrap=wrap).send(bytes(100)) for _, wrap in ENCAPSULATIONS.values())
        ],
        "tls_name": [hello, hello[5:]],
        "verdicts": [b"\n".join(line[9:] for line in verdicts.splitlines()), verdicts],
    }


def write_seeds(folder: Path) -> None:
    """Makes a folder for each fuzzer."""
    for fuzzer, inputs in seeds().items():
        (folder / fuzzer).mkdir(parents=True)
        for number, data in enumerate(inputs):
            (folder / fuzzer / str(number)).write_bytes(data)
