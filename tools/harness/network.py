"""Two hosts in network namespaces, joined only through a third that holds the appliance's ports."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from harness.appliance import Json, unique_name, wait_for

CLIENT = {4: "10.77.0.1", 6: "fd77::1"}
SERVER = {4: "10.77.0.2", 6: "fd77::2"}


KEEP_ALIVE = Path(__file__).with_name("keep_alive.py")
NUMBERED = Path(__file__).with_name("numbered.py")


def socket_in(namespace: str, family: int, kind: int, protocol: int = 0) -> socket.socket:
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{namespace}") as there:
        os.setns(there)
        try:
            return socket.socket(family, kind, protocol)
        finally:
            os.setns(home)


class Clients:
    """Connections that stay open. keep_alive.py lists the orders."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process

    def order(self, *words: str | float) -> Self:
        assert self.process.stdin
        self.process.stdin.write(" ".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()
        return self

    def answer(self) -> list[Any]:
        assert self.process.stdout
        return list(json.loads(self.process.stdout.readline()))

    def get(self, path: str, timeout: float = 60) -> list[Any]:
        return self.order("get", path, timeout).answer()


class Numbered:
    """A stream of numbered datagrams, which ends with the network."""

    def __init__(self, sender: subprocess.Popen[bytes], receiver: subprocess.Popen[bytes]) -> None:
        self.sender, self.receiver = sender, receiver

    def report(self) -> Json:
        """Waits until more have arrived, and tells of the time since the last report."""
        assert self.receiver.stdin and self.receiver.stdout
        self.receiver.stdin.write(b"\n")
        self.receiver.stdin.flush()
        return dict(json.loads(self.receiver.stdout.readline()))


class Network:
    """client:eth0 -- outside:sensor:inside -- eth0:server"""

    def __init__(self, mtu: int = 1500) -> None:
        stem = unique_name("idslb")
        self.client, self.sensor, self.server = (f"{stem}-{role}" for role in ("client", "sensor", "server"))
        self.mtu = mtu
        self.processes: list[subprocess.Popen[bytes]] = []
        self.ports: list[Json] = [
            {"name": "outside", "device": "outside", "peer": "inside"},
            {"name": "inside", "device": "inside"},
        ]

    def __enter__(self) -> Self:
        try:
            for namespace in (self.client, self.sensor, self.server):
                subprocess.run(["ip", "netns", "add", namespace], check=True)
            self.run(self.sensor, "sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1")
            self._connect(self.client, "outside", CLIENT)
            self._connect(self.server, "inside", SERVER)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        for namespace in (self.client, self.sensor, self.server):
            subprocess.run(["ip", "netns", "delete", namespace], check=False)

    def add_interface(self, host: str, port: str) -> None:
        # A host keeps its MAC when a port is replaced, or the other host would send to the old one.
        mac = "02:00:00:00:77:01" if host == self.client else "02:00:00:00:77:02"
        veth = f"{port} mtu {self.mtu} up type veth peer eth0 address {mac} mtu {self.mtu} netns {host}"
        self.run(self.sensor, "ip", "link", "add", *veth.split())

    def stop_offloads(self) -> None:
        """The hosts then hand over frames as a wire would, which stock Suricata and AF_XDP need."""
        for host in (self.client, self.server):
            self.run(host, "ethtool", "-K", "eth0", "tso", "off", "gso", "off", "tx", "off")

    def xdp_ports(self) -> list[Json]:
        return [
            port | {"device": f"net_af_xdp{n},iface={port['device']}"} for n, port in enumerate(self.ports)
        ]

    def replace_interface(self, host: str, port: str) -> None:
        self.run(self.sensor, "ip", "link", "delete", port)
        self._connect(host, port, CLIENT if host == self.client else SERVER)

    def _connect(self, host: str, port: str, addresses: dict[int, str]) -> None:
        self.add_interface(host, port)
        self.run(host, "ip", "address", "add", f"{addresses[4]}/24", "dev", "eth0")
        self.run(host, "ip", "address", "add", f"{addresses[6]}/64", "dev", "eth0", "nodad")
        self.run(host, "ip", "link", "set", "eth0", "up")

    @staticmethod
    def run(namespace: str, *command: str | Path) -> str:
        return subprocess.run(
            ["ip", "netns", "exec", namespace, *command],
            check=True,
            capture_output=True,
            text=True,
            timeout=120,
        ).stdout

    def start(self, namespace: str, *command: str | Path) -> subprocess.Popen[bytes]:
        self.processes.append(
            subprocess.Popen(
                ["ip", "netns", "exec", namespace, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        )
        return self.processes[-1]

    def send_frame(self, host: str, frame: bytes) -> None:
        script = (
            "from socket import *; import sys\n"
            "socket(AF_PACKET, SOCK_RAW).sendto(bytes.fromhex(sys.argv[1]), ('eth0', 0))"
        )
        self.run(host, sys.executable, "-c", script, frame.hex())

    def start_numbered(self, rate: int = 1000, port: int = 5005) -> Numbered:
        """Starts numbered.py from the client to the server."""
        receiver = self.start(self.server, sys.executable, NUMBERED, "receive", str(port))
        wait_for(lambda: self.run(self.server, "ss", "-Hlun", f"sport = {port}"), "the receiver")
        return Numbered(
            self.start(self.client, sys.executable, NUMBERED, SERVER[4], str(port), str(rate)), receiver
        )

    def serve(self, port: int = 80, *tls_files: Path) -> None:
        """Starts web_server.py on the server."""
        self.start(
            self.server, sys.executable, Path(__file__).with_name("web_server.py"), str(port), *tls_files
        )
        wait_for(lambda: self.run(self.server, "ss", "-Hltn", f"sport = {port}"), "the web server")

    def serve_keep_alive(self, port: int = 8080, congestion: str = "cubic") -> None:
        self.start(self.server, sys.executable, KEEP_ALIVE, "server", str(port), congestion)
        wait_for(lambda: self.run(self.server, "ss", "-Hltn", f"sport = {port}"), "the web server")

    def connect(self, count: int, port: int = 8080) -> Clients:
        """Each has had its first answer."""
        command: list[str | Path] = [KEEP_ALIVE, "client", SERVER[4], str(port), str(count)]
        clients = Clients(self.start(self.client, sys.executable, *command))
        if (answers := clients.get("/")) != [5] * count:
            raise RuntimeError(f"the connections did not open: {answers}")
        return clients

    def start_curl(
        self, path: str, *options: str | Path, version: int = 4, timeout: float = 20
    ) -> subprocess.Popen[bytes]:
        host = SERVER[4] if version == 4 else f"[{SERVER[6]}]"
        url = path if "://" in path else f"http://{host}{path}"
        return self.start(
            self.client, "curl", "-sf", "--noproxy", "*", "--max-time", str(timeout), *options, url
        )

    def curl(self, path: str, *options: str | Path, version: int = 4, timeout: float = 20) -> bytes | None:
        """The body, or None if the request failed."""
        process = self.start_curl(path, *options, version=version, timeout=timeout)
        body, _ = process.communicate()
        return body if process.returncode == 0 else None
