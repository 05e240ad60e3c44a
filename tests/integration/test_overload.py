"""A worker that is the narrowest part of the path, under real TCP."""

import pytest

from harness.rules import COSTLY
from support import ATTACK, run

PASS = {"worker_down": "pass"}


@pytest.fixture
def overloaded(inline, network):
    def start(congestion="cubic", **failure):
        network.serve_keep_alive(congestion=congestion)
        appliance = inline(ATTACK + COSTLY, failure=PASS | failure)
        return appliance, network.connect(8), appliance.status()["outcomes"]["missed"]

    return start


@pytest.mark.parametrize("congestion", ["cubic", "bbr"])
def test_by_default_no_attack_passes_during_or_after_heavy_downloads(overloaded, network, congestion):
    appliance, clients, missed_at_start = overloaded(congestion)
    light = network.connect(4)
    clients.order("get", "/for/3", 60)
    slowed = appliance.wait_until(lambda status: status["causes"]["missed_drop"].get("slowed"), "early drops")
    assert light.get("/") == [5] * 4
    assert light.get("/attack", 1) == ["TimeoutError"] * 4
    assert all(isinstance(size, int) for size in clients.answer())
    assert clients.get("/attack", 1) == ["TimeoutError"] * 8

    assert (slowed["health"]["state"], slowed["conditions"]["packets_lost"]) == ("degraded", True)
    status = appliance.wait_until(lambda status: status["health"]["state"] == "ok", "the recovery")
    assert status["outcomes"]["missed"] == missed_at_start
    assert len(appliance.events("alert")) == 12


def test_a_sender_that_takes_ecn_is_marked(overloaded, network):
    for host in (network.client, network.server):
        network.run(host, "sysctl", "-qw", "net.ipv4.tcp_ecn=1")
    appliance, clients, _ = overloaded()
    assert all(isinstance(size, int) for size in clients.get("/for/2"))
    assert appliance.status()["events"]["congestion_marks"] > 0
    counts = dict(line.split()[:2] for line in network.run(network.client, "nstat", "-asz").splitlines()[1:])
    assert int(counts["IpExtInCEPkts"]) > 0 == int(counts["IpInHdrErrors"])


def test_connections_that_an_explicit_pass_has_shed_are_inspected_again(inline, network):
    network.serve_keep_alive()
    appliance = inline(ATTACK + COSTLY, failure=PASS | {"overload": "pass"}, dpdk={"ring_size": 256})
    clients = network.connect(8)
    assert all(isinstance(size, int) for size in clients.get("/bytes/8000000"))
    assert appliance.settled(0)["causes"]["missed"]["shed"] > 0
    assert clients.get("/attack", 1) == ["TimeoutError"] * 8
    assert "attacks then pass uninspected" in run(*appliance.command("--check")).stderr
