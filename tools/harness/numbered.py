"""numbered.py HOST PORT RATE | receive PORT

A stream of numbered UDP datagrams, for an hour at most. For each line of input, the receiver waits for twenty
that were sent after it, and prints what it has seen since the last line as JSON.
"""

import json
import select
import socket
import struct
import sys
import time

SO_TIMESTAMPNS = 35
SO_RCVBUFFORCE = 33
DATAGRAM = struct.Struct("!Qd")


def send(host: str, port: int, rate: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as out:
        for number in range(3600 * rate):
            out.sendto(DATAGRAM.pack(number, time.monotonic()), (host, port))
            time.sleep(1 / rate)


def report(source: socket.socket, seen: set[int], last: list[float]) -> dict[str, float]:
    """`last` is when the latest datagram arrived, by the kernel's clock."""
    asked = deadline = float("inf")
    arrived = twice = fresh = 0
    gap, first = 0.0, max(seen, default=None)
    while fresh < 20:
        if time.monotonic() > deadline:
            raise TimeoutError("the stream does not arrive")
        ready = select.select([source, sys.stdin], [], [], 1)[0]
        if sys.stdin in ready:
            if not sys.stdin.readline():
                sys.exit()
            asked, deadline = time.monotonic(), time.monotonic() + 60
        if source not in ready:
            continue
        data, ((_, _, stamp),), _, _ = source.recvmsg(64, 64)
        number, sent = DATAGRAM.unpack(data)
        seconds, nanoseconds = struct.unpack("ll", stamp)
        now = seconds + nanoseconds / 1e9
        gap, last[:] = max(gap, now - last[0] if last else 0), [now]
        first = number - 1 if first is None else first
        arrived, twice, fresh = arrived + 1, twice + (number in seen), fresh + (sent > asked)
        seen.add(number)
    lost = sum(number not in seen for number in range((first or 0) + 1, max(seen)))
    return {"arrived": arrived, "twice": twice, "lost": lost, "longest_gap_ms": 1000 * gap}


def receive(port: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as source:
        source.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        source.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 24)
        source.bind(("", port))
        seen: set[int] = set()
        last: list[float] = []
        while True:
            print(json.dumps(report(source, seen, last)), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "receive":
        receive(int(sys.argv[2]))
    else:
        send(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
