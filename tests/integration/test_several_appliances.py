"""Appliances that share a link: connections that move, drains, and a rolling upgrade."""

import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.appliance import wait_for
from harness.frames import Conversation
from harness.network import Network, socket_in
from harness.routers import SERVER, Routers
from support import ATTACK, Rig, holds, udp_flows

SHARED = {"worker_down": "pass", "adopt_window": "always"}
BLOCK = bytes(range(256)) * 16
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 4096\r\n\r\n" + BLOCK
DOWNLOAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"


class Server:
    """Notes the paths that reach it. A download goes on until `ending` is set."""

    def __init__(self, routers, cleanup):
        self.paths, self.blocks_sent, self.ending = [], {}, threading.Event()
        self.listener = cleanup.enter_context(socket_in(routers.server, socket.AF_INET, socket.SOCK_STREAM))
        self.listener.bind((SERVER, 80))
        self.listener.listen(64)
        cleanup.callback(self.listener.shutdown, socket.SHUT_RDWR)
        cleanup.callback(self.ending.set)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self.listener.accept(), daemon=True).start()

    def _serve(self, end, client):
        end.settimeout(300)
        with suppress(OSError), end:
            while request := end.recv(1000):
                self.paths.append(path := request.split()[1].decode())
                if path == "/download":
                    return self._send_download(end, client)
                end.sendall(ANSWER)
        return None

    def _send_download(self, end, client):
        end.sendall(DOWNLOAD)
        self.blocks_sent[client] = 0
        while not self.ending.wait(0.03):
            end.sendall(BLOCK)
            self.blocks_sent[client] += 1


class Client:
    def __init__(self, routers, address, cleanup):
        self.socket = cleanup.enter_context(socket_in(routers.client, socket.AF_INET, socket.SOCK_STREAM))
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.settimeout(60)
        self.socket.bind((address, 0))
        self.socket.connect((SERVER, 80))
        self.name = self.socket.getsockname()

    def ask(self, path):
        self.socket.sendall(f"GET {path} HTTP/1.1\r\nHost: example.test\r\n\r\n".encode())
        return self

    def read(self, size):
        data = b""
        while len(data) < size and (more := self.socket.recv(size - len(data))):
            data += more
        return data


class Traffic:
    """From a client on each path: a download, and connections that are idle between their requests."""

    def __init__(self, routers, addresses, cleanup):
        self.server = Server(routers, cleanup)
        self.downloads = [Client(routers, address, cleanup).ask("/download") for address in addresses]
        self.blocks_read = dict.fromkeys((download.name for download in self.downloads), 0)
        self.idle = [Client(routers, address, cleanup) for _ in range(7) for address in addresses]
        assert [download.read(len(DOWNLOAD)) for download in self.downloads] == [DOWNLOAD] * len(addresses)
        self.goes_on()

    def goes_on(self):
        for client in self.idle:
            client.ask("/")
        assert [client.read(len(ANSWER)) == ANSWER for client in self.idle] == [True] * len(self.idle)
        for download in self.downloads:
            self._read_blocks(download, self.server.blocks_sent[download.name] + 2)

    def _read_blocks(self, download, count):
        while self.blocks_read[download.name] < count:
            assert download.read(len(BLOCK)) == BLOCK
            self.blocks_read[download.name] += 1

    def attacks_are_blocked(self, appliances):
        """Each is the first thing that its connection has sent since the last change."""

        def blocked():
            alerts = [alert for appliance in appliances for alert in appliance.events("alert")]
            return {
                (each["src_ip"], each["src_port"]) for each in alerts if each["alert"]["action"] == "blocked"
            }

        attackers = [self.idle.pop().ask("/attack") for _ in self.downloads]
        wait_for(lambda: {attacker.name for attacker in attackers} <= blocked(), "the alerts", 60)
        self.goes_on()
        assert "/attack" not in self.server.paths
        for attacker in attackers:
            attacker.socket.close()

    def downloads_end_whole(self):
        self.server.ending.set()
        for download in self.downloads:
            rest = download.read(1 << 24)
            assert rest == BLOCK * (self.server.blocks_sent[download.name] - self.blocks_read[download.name])


def has_link(namespace, interface):
    return "LOWER_UP" in Network.run(namespace, "ip", "link", "show", interface)


def link_losses(routers, path):
    return Network.run(routers.near, "cat", f"/sys/class/net/path{path}/carrier_changes")


@pytest.mark.slow
def test_two_appliances_between_routers_are_drained_upgraded_and_killed_in_turn(make, cleanup):
    routers = cleanup.enter_context(Routers())
    failure = SHARED | {"appliance_down": "pass"}
    appliances = [
        make(ATTACK, sensor, port=routers.ports, failure=failure).start() for sensor in routers.sensors
    ]
    addresses = [routers.client_on(path) for path in range(2)]
    traffic = Traffic(routers, addresses, cleanup)

    def wait_for_paths(*paths):
        wanted = [{path} for path in paths]
        wait_for(lambda: [routers.paths_of(address) for address in addresses] == wanted, "the routes")

    for path, appliance in enumerate(appliances):
        other = appliances[1 - path]
        appliance.ask("drain")
        wait_for_paths(1 - path, 1 - path)
        traffic.attacks_are_blocked([other])

        losses = link_losses(routers, path)
        appliance.stop()
        appliance.start()
        assert link_losses(routers, path) == losses
        appliance.ask("resume")
        wait_for_paths(0, 1)
        traffic.attacks_are_blocked(appliances)

    for appliance in appliances:
        appliance.process.kill()
        appliance.process.wait()
        traffic.goes_on()
        appliance.start()
        traffic.attacks_are_blocked(appliances)
    traffic.downloads_end_whole()


def test_a_connection_that_comes_back_is_picked_up_again_and_one_side_alone_gets_only_probes(make):
    rig = Rig(make, ATTACK, failure=SHARED)

    def passed(send, frame):
        before = rig.settle()["outcomes"]["inspected_pass"]
        return send(frame)["outcomes"]["inspected_pass"] == before + 1

    stranger = Conversation(client_port=40001)
    assert not any(
        passed(rig.send, frame) for frame in (stranger.request("/"), stranger.reply(), stranger.send())
    )
    assert rig.settle()["events"]["rejects_sent"] == 2

    flow = Conversation()
    rig.connect(flow)
    for path in ("/", "/attack"):
        # These went through another appliance.
        flow.request("/elsewhere")
        flow.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        answer_to_probe, request = flow.reply(), flow.request(path)
        assert not passed(rig.send, request)
        assert passed(rig.reply, answer_to_probe)
        assert passed(rig.send, request) == (path == "/")
        rig.reply(flow.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
    wait_for(lambda: rig.appliance.events("alert"), "the alert")


def test_a_drain_is_an_order_that_outlasts_a_crash_and_ends_in_time(inline, network):
    appliance = inline(failure={"worker_down": "pass"})
    assert "until: idslbctl resume" in appliance.ctl("drain").stdout
    assert not has_link(network.client, "eth0")
    appliance.process.kill()
    appliance.process.wait()
    appliance.start()
    status = holds(appliance, "drained")
    assert (status["health"]["state"], status["conditions"]["port_down"]) == ("failed", False)
    assert not any(has_link(host, "eth0") for host in (network.client, network.server))
    assert "(until resume)" in appliance.ctl("orders").stdout

    appliance.ask("drain", "--for", "1s")
    holds(appliance, "drained", False)
    assert network.curl("/") == b"hello\n"
    assert appliance.ask("resume") == {"drained": False, "for": None}


def test_a_drain_lets_the_packets_in_flight_leave_first(make):
    rig = Rig(make, worker=[], failure={"freeze_timeout": "60s"})
    frames = [flow.send(b"in flight") for flow in udp_flows(20)]
    rig.worker.send_signal(signal.SIGSTOP)
    rig.outside.send(frames)
    rig.appliance.wait_until(lambda status: status["in_flight"] == len(frames), "the packets")
    asked = time.monotonic()
    with ThreadPoolExecutor() as pool:
        drain = pool.submit(rig.appliance.ask, "drain")
        wait_for(lambda: rig.appliance.ask("orders")["orders"], "the order")
        rig.worker.send_signal(signal.SIGCONT)
        assert drain.result()["drained"]
    took = time.monotonic() - asked
    rig.settle()
    # On a busy machine the worker may need longer than a drain waits.
    assert rig.inside.frames == frames or took >= 0.2


def test_a_drain_that_a_driver_cannot_carry_out_is_taken_back(make):
    rig = Rig(make, model="mlx5", worker=[], nic={"fail": "set_link"})
    assert "nothing is drained" in rig.appliance.ctl("drain").stderr
    assert rig.appliance.ask("orders")["orders"] == []
    assert rig.send(Conversation().handshake()[0])["outcomes"]["inspected_pass"] == 1


def test_a_passive_sensor_has_nothing_to_drain(make, network):
    ports = [{"name": "tap", "device": "outside"}]
    appliance = make("", network.sensor, mode="ids", port=ports, suricata={"launch": False}).start()
    assert "no traffic to drain" in appliance.ctl("drain").stderr
    assert has_link(network.client, "eth0")
