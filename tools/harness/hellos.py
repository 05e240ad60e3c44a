"""The first bytes that TLS clients send."""

import struct


def sized(width: int, data: bytes) -> bytes:
    return len(data).to_bytes(width) + data


def client_hello(name: str | None, key_share: bytes = bytes(32)) -> bytes:
    """One TLS record. The name comes last, after the key share."""
    extensions = struct.pack("!H", 43) + sized(2, sized(1, b"\3\4"))
    extensions += struct.pack("!H", 51) + sized(2, sized(2, b"\x11\xec" + sized(2, key_share)))
    if name is not None:
        extensions += struct.pack("!H", 0) + sized(2, sized(2, b"\0" + sized(2, name.encode())))
    body = (
        b"\3\3"
        + bytes(32)
        + sized(1, b"")
        + sized(2, b"\x13\x01\xc0\x2f")
        + sized(1, b"\0")
        + sized(2, extensions)
    )
    return b"\x16\3\1" + sized(2, b"\1" + sized(3, body))


def server_hello() -> bytes:
    """TLS 1.3, and the change of cipher after it."""
    version = struct.pack("!H", 43) + sized(2, b"\3\4")
    body = b"\3\3" + bytes(32) + sized(1, b"") + b"\x13\x01\0" + sized(2, version)
    return b"\x16\3\3" + sized(2, b"\2" + sized(3, body)) + b"\x14\3\3\0\1\1"


def encrypted(size: int) -> bytes:
    """A record that is `size` bytes long in all."""
    return b"\x17\3\3" + sized(2, bytes(size - 5))
