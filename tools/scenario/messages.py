"""The bytes of each exchange, and the signatures that find the attacks in them."""

import re
import struct

from harness.hellos import client_hello, encrypted, server_hello, sized
from scenario.script import NEW_PLACE, Exchange

TOKEN = re.compile(r"token\d{4}")

# Each needs a parser, so none matches on a connection that Suricata cannot read.
KEYWORDS = {
    "uri": ("http", "http.uri"),
    "header": ("http", "http.user_agent"),
    "body": ("http", "http.request_body"),
    "sni": ("tls", "tls.sni"),
    "query": ("dns", "dns.query"),
    NEW_PLACE: ("http", "http.uri"),
}


def sid_of(action: str, place: str) -> int:
    return 10 * (list(KEYWORDS).index(place) + 1) + (action == "drop")


def signatures(with_new_rules: bool) -> str:
    return "".join(
        f'{action} {protocol} any any -> any any (msg:"{action} in {place}"; flow:to_server; '
        f'{keyword}; content:"{action}-{place}"; sid:{sid_of(action, place)};)\n'
        for place, (protocol, keyword) in KEYWORDS.items()
        for action in ("alert", "drop")
        if with_new_rules or place != NEW_PLACE
    )


def word_for(exchange: Exchange, *places: str) -> str:
    return f"{exchange.action}-{exchange.place}" if exchange.place in places else "harmless"


def filler(size: int) -> bytes:
    return (b"0123456789abcde\n" * (size // 16 + 1))[:size]


def dns_message(exchange: Exchange, flags: int, answers: int) -> bytes:
    labels = (word_for(exchange, "query"), exchange.token, "test", "")
    name = b"".join(sized(1, label.encode()) for label in labels)
    return struct.pack("!6H", exchange.turn, flags, 1, answers, 0, 0) + name + struct.pack("!HH", 1, 1)


def http_request(exchange: Exchange) -> bytes:
    """The token is in the URL, which eve gives with each alert."""
    method = "POST" if exchange.upload else "GET"
    lines = [
        f"{method} /{exchange.token}/{word_for(exchange, 'uri', NEW_PLACE)} HTTP/1.1",
        "Host: example.test",
        "Accept: */*",
        f"User-Agent: {word_for(exchange, 'header')}",
    ]
    body = b""
    if exchange.upload:
        body = filler(exchange.upload) + word_for(exchange, "body").encode()
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


def request_of(exchange: Exchange) -> bytes:
    match exchange.connection.protocol:
        case "http":
            return http_request(exchange)
        case "tls" if exchange.turn == 0:
            return client_hello(f"{word_for(exchange, 'sni')}.{exchange.token}.test")
        case "tls":
            return encrypted(300)
        case _:
            return dns_message(exchange, 0x0100, 0)


def answer_of(exchange: Exchange) -> bytes:
    match exchange.connection.protocol:
        case "http":
            header = f"HTTP/1.1 200 OK\r\nContent-Length: {exchange.download}\r\n\r\n"
            return header.encode() + filler(exchange.download)
        case "tls":
            return (server_hello() if exchange.turn == 0 else b"") + encrypted(
                min(exchange.download, 9000) + 40
            )
        case _:
            record = struct.pack("!HHHIH4B", 0xC00C, 1, 1, 60, 4, 192, 0, 2, 1)
            return dns_message(exchange, 0x8180, 1) + record


def pause_at(exchange: Exchange) -> int:
    """How many bytes of the request are sent before the pause."""
    request = request_of(exchange)
    if exchange.pause == "upload":
        return len(request) - exchange.upload // 2
    return request.index(b"ept: */*") if exchange.connection.protocol == "http" else len(request) // 2
