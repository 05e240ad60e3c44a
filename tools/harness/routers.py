"""Two Linux routers with multipath routes, and a namespace for an appliance on each path between them."""

import subprocess
from typing import Self

from harness.appliance import Json, unique_name
from harness.network import Network

CLIENTS = "10.78.1"  # The client has every address of this /24.
SERVER = "10.78.2.2"
PATHS = 2


class Routers:
    """client -- near =(outside:sensor:inside for each path)= far -- server"""

    def __init__(self) -> None:
        stem = unique_name("idslb")
        self.client, self.near, self.far, self.server = (
            f"{stem}-{role}" for role in ("client", "near", "far", "server")
        )
        self.sensors = [f"{stem}-sensor{path}" for path in range(PATHS)]
        self.namespaces = [self.client, self.near, self.far, self.server, *self.sensors]
        self.ports: list[Json] = [
            {"name": "outside", "device": "outside", "peer": "inside"},
            {"name": "inside", "device": "inside"},
        ]

    def __enter__(self) -> Self:
        try:
            for namespace in self.namespaces:
                subprocess.run(["ip", "netns", "add", namespace], check=True)
                Network.run(namespace, "sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1")
            self._add_side(self.client, self.near, "outside", 1, f"{SERVER}/32")
            self._add_side(self.server, self.far, "inside", 2, f"{CLIENTS}.0/24")
            self._ip(self.client, "link set lo up", f"route add local {CLIENTS}.0/24 dev lo")
            self._ip(self.near, f"route add {CLIENTS}.0/24 via 10.78.11.2")
            self._ip(self.server, f"address add {SERVER}/32 dev eth0")
            self._ip(self.far, f"route add {SERVER}/32 via 10.78.12.2")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for namespace in self.namespaces:
            subprocess.run(["ip", "netns", "delete", namespace], check=False)

    @staticmethod
    def _ip(namespace: str, *lines: str) -> None:
        subprocess.run(["ip", "-n", namespace, "-batch", "-"], input="\n".join(lines), text=True, check=True)

    def _add_side(self, host: str, router: str, port: str, side: int, beyond: str) -> None:
        """By default, Linux hashes the two addresses alike in both directions."""
        settings = ("ip_forward=1", "conf.all.ignore_routes_with_linkdown=1", "conf.all.rp_filter=0")
        Network.run(router, "sysctl", "-qw", *(f"net.ipv4.{setting}" for setting in settings))
        self._ip(
            router,
            f"link add lan up type veth peer eth0 netns {host}",
            f"address add 10.78.1{side}.1/24 dev lan",
        )
        self._ip(
            host,
            f"address add 10.78.1{side}.2/24 dev eth0",
            "link set eth0 up",
            f"route add default via 10.78.1{side}.1",
        )
        hops = []
        for path, sensor in enumerate(self.sensors):
            self._ip(sensor, f"link add {port} up type veth peer path{path} netns {router}")
            self._ip(router, f"address add 10.78.2{path}.{side}/24 dev path{path}", f"link set path{path} up")
            hops.append(f"nexthop via 10.78.2{path}.{3 - side}")
        self._ip(router, f"route add {beyond} {' '.join(hops)}")

    def paths_of(self, address: str) -> set[int]:
        """Those that the routers now choose for a client's two directions."""
        routes = [
            Network.run(router, "ip", "route", "get", target, "from", source, "iif", "lan")
            for router, source, target in ((self.near, address, SERVER), (self.far, SERVER, address))
        ]
        return {path for path in range(PATHS) for route in routes if f"dev path{path}" in route}

    def client_on(self, path: int) -> str:
        addresses = (f"{CLIENTS}.{number}" for number in range(1, 255))
        return next(address for address in addresses if self.paths_of(address) == {path})
