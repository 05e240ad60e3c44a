"""web_server.py PORT [CERTIFICATE KEY]

/bytes/N gives content(N); /bytes/N/SECONDS spreads it over that time. Any other path gives "hello".
"""

import random
import socket
import ssl
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def content(size: int) -> bytes:
    return random.Random(size).randbytes(size)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        _, kind, *numbers = self.path.partition("?")[0].split("/")
        body = content(int(numbers[0])) if kind == "bytes" else b"hello\n"
        seconds = float(numbers[1]) if kind == "bytes" and len(numbers) > 1 else 0
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        step = len(body) // int(seconds * 50 + 1) + 1
        for start in range(0, len(body), step):
            self.wfile.write(body[start : start + step])
            time.sleep(0.02 if seconds else 0)


class Server(ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 128

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # without the usual look-up of our own name


if __name__ == "__main__":
    server = Server(("::", int(sys.argv[1])), Handler)
    if len(sys.argv) > 2:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(sys.argv[2], sys.argv[3])
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
