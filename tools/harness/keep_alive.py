"""keep_alive.py server PORT CONGESTION | client HOST PORT CONNECTIONS

HTTP connections that stay open. The client takes an order on each line, and answers with a line of JSON:
    get PATH TIMEOUT   every connection asks; for each, the size of the body or the name of the error
    time SECONDS       the first connection asks again and again; the seconds that each answer took
/bytes/N gives N bytes, /for/SECONDS all that can be sent in that time, and any other path five.
"""

import json
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from socketserver import StreamRequestHandler, ThreadingTCPServer

BLOCK = bytes(range(256)) * 256
END = b"\r\n0\r\n\r\n"


class Handler(StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        while request := self.rfile.readline():
            while self.rfile.readline().strip():
                pass
            _, kind, *numbers = request.split()[1].decode().split("/")
            left = int(numbers[0]) if kind == "bytes" else 10**12 if kind == "for" else 5
            deadline = time.monotonic() + (float(numbers[0]) if kind == "for" else 3600)
            start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
            while left:
                chunk = BLOCK[:left]
                left = left - len(chunk) if time.monotonic() < deadline else 0
                self.wfile.write(start + b"\r\n%x\r\n" % len(chunk) + chunk + (b"" if left else END))
                start = b""


def serve(port: int, congestion: str) -> None:
    server = ThreadingTCPServer(("", port), Handler, bind_and_activate=False)
    server.request_queue_size = 128
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, congestion.encode())
    server.server_bind()
    server.server_activate()
    server.serve_forever()


class Connection:
    def __init__(self, host: str, port: int) -> None:
        self.socket = socket.create_connection((host, port), timeout=30)
        self.reader = self.socket.makefile("rb", 1 << 17)

    def get(self, path: str, timeout: float) -> int | str:
        try:
            self.socket.settimeout(timeout)
            self.socket.sendall(f"GET {path} HTTP/1.1\r\nHost: example.test\r\n\r\n".encode())
            while self.reader.readline().strip():
                pass
            total = 0
            while size := int(self.reader.readline(), 16):
                total += len(self.reader.read(size + 2)) - 2
            self.reader.readline()
        except (OSError, ValueError) as error:
            return type(error).__name__
        return total

    def time_answers(self, seconds: float) -> list[float]:
        waits, end = [], time.monotonic() + seconds
        while (start := time.monotonic()) < end:
            if self.get("/", 30) != 5:
                raise RuntimeError("the light connection failed")
            waits.append(time.monotonic() - start)
            time.sleep(0.005)
        return waits


def take_orders(connections: list[Connection]) -> None:
    with ThreadPoolExecutor(len(connections)) as pool:
        for line in sys.stdin:
            order, *words = line.split()
            if order == "time":
                print(json.dumps(connections[0].time_answers(float(words[0]))), flush=True)
            else:
                answers = [pool.submit(each.get, words[0], float(words[1])) for each in connections]
                print(json.dumps([answer.result() for answer in answers]), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "server":
        serve(int(sys.argv[2]), sys.argv[3])
    take_orders([Connection(sys.argv[2], int(sys.argv[3])) for _ in range(int(sys.argv[4]))])
