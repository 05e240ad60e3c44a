"""Commands, reloads and restarts that must not stall the appliance or cut the wire."""

import json
import select
import signal
import socket
import subprocess

import pytest

from harness.appliance import BUILD, CHECKOUT, wait_for
from harness.frames import UDP, Conversation, dns_query, write_pcap
from harness.nic import Wire
from support import ATTACK, DNS_ATTACK, Rig, start_downloads, udp_flows, uninspected

PASS = {"worker_down": "pass"}


def lost(status):
    return [*uninspected(status), status["outcomes"]["tx_dropped"]]


def test_the_appliance_answers_during_a_long_command(make, tmp_path):
    capture = write_pcap(tmp_path / "in.pcap", [flow.send() for flow in udp_flows(2000)])
    appliance = make(
        port=[
            {"name": "a", "device": f"net_loop0,file={capture},copies=100", "peer": "b"},
            {"name": "b", "device": "net_loop1"},
        ],
        dpdk={"eal_args": ["-d", BUILD / "tests/libnet_loop.so"]},
        flows={"capacity": 1_000_000},
        rule=[{"action": "bypass", "filter": "udp"}],
        suricata={"launch": False},
        failure=PASS,
    ).start()
    appliance.wait_until(lambda status: status["flows"]["tracked"] > 150_000, "the flows")
    # No index helps with this form, so each flow is tried on all of it.
    hosts = " or ".join(f"ip[12:4] + {n} = {2 * n}" for n in range(200))
    block = subprocess.Popen(
        ["idslbctl", "--name", appliance.name, "block", hosts], stdout=subprocess.DEVNULL
    )
    answers = 0
    while block.poll() is None:
        for command in (["health"], ["status"], ["enforce", "off"]):
            appliance.ask(*command)
        answers += block.poll() is None
    assert block.returncode == 0
    assert answers >= 3


@pytest.mark.parametrize("worker_down", ["pass", "drop"])
def test_reload_goes_from_inline_ids_to_ips_and_back(inline, network, tmp_path, worker_down):
    network.serve_keep_alive()
    appliance = inline(ATTACK, mode="inline-ids", failure={"worker_down": worker_down})
    old, downloads = network.connect(2), start_downloads(network, tmp_path, 4)
    at_start = lost(appliance.status())
    assert network.curl("/attack") == b"hello\n"

    appliance.ask("enforce", "off")
    appliance.configure(mode="ips")
    assert appliance.ask("reload")["needs_restart"] == []
    assert network.curl("/attack") == b"hello\n"
    appliance.ask("enforce", "on")
    assert network.curl("/attack", timeout=1) is None
    appliance.wait_until(lambda status: len(status["instances"]) == 1, "the old process to go")
    assert old.get("/attack", 1) == ["TimeoutError"] * 2

    appliance.configure(mode="inline-ids")
    appliance.ask("reload")
    assert network.curl("/attack") == b"hello\n"
    assert all(downloads())
    assert lost(appliance.status()) == at_start


def test_a_block_by_suricata_ends_with_mode_ips(make):
    rig = Rig(make, DNS_ATTACK)
    flow = Conversation(server_port=53, protocol=UDP)
    harmless = flow.send(dns_query("fine.test"))
    rig.send(flow.send(dns_query("attack.test")))
    assert rig.send(harmless)["outcomes"]["blocked"] == 1
    rig.appliance.configure(mode="inline-ids")
    rig.appliance.ask("reload")
    assert rig.send(harmless)["outcomes"]["blocked"] == 1
    assert rig.inside.frames[-1] == harmless


@pytest.mark.threaded
def test_reload_changes_the_number_of_threads(inline, network, tmp_path):
    appliance = inline(ATTACK, balance={"key": "five-tuple"})
    at_start, downloads = lost(appliance.status()), start_downloads(network, tmp_path, 3)
    for threads in (3, 2):
        appliance.configure(suricata={"threads": threads})
        assert appliance.ask("reload")["needs_restart"] == []
        assert [each["state"] for each in appliance.status()["workers"]].count("ready") == threads
        assert network.curl("/attack", timeout=1) is None
    assert all(downloads())
    assert lost(appliance.status()) == at_start

    appliance.configure(suricata={"threads": 40})
    assert appliance.ask("reload")["needs_restart"] == ["suricata.threads"]


@pytest.mark.sanitized
@pytest.mark.threaded
def test_reload_starts_changes_and_ends_the_recorder_and_mirrors(make, network):
    rig = Rig(lambda *rules, **config: make(*rules, network.sensor, **config), worker=[])
    appliance = rig.appliance

    def reload_and_send(count, **config):
        appliance.configure(**config)
        assert appliance.ask("reload")["needs_restart"] == []
        rig.send(*(flow.send() for flow in udp_flows(count)))
        return appliance.ask("query", "-w", appliance.folder / "out.pcapng")["packets"]

    assert reload_and_send(5, record={"dir": "capture", "max_size": "64MiB"}) == 5
    assert reload_and_send(7, record={"max_size": "99MiB"}, mirror=[{"devices": ["copy0"]}]) == 12
    assert reload_and_send(3, mirror=[{"devices": ["copy0"], "snap_length": 64}]) == 15
    appliance.wait_until(lambda status: status["mirrors"][0]["packets"] == 3, "the copies")

    appliance.configure(record={"dir": "/proc/absent"})
    assert "Nothing was changed" in appliance.ctl("reload").stderr
    assert reload_and_send(2, record={"dir": "capture"}, mirror=[]) == 17
    assert "copy0" not in network.run(network.sensor, "ip", "link")
    status = appliance.wait_until(lambda status: status["mempools"][0]["in_use"] == 0, "every mbuf")
    assert (len(rig.inside.frames), lost(status)) == (17, [0, 0, 0])

    appliance.configure(mirror=[{"devices": [Wire(2).device]}])
    assert appliance.ask("reload")["needs_restart"] == ["mirror"]


def test_the_wire_carries_traffic_while_suricata_flushes_its_logs(inline, network, tmp_path):
    (wrapper := tmp_path / "suricata").write_text(
        f'#!/bin/sh\nsuricata "$@"\ntouch {tmp_path}/slow\nuntil [ -e {tmp_path}/go ]; do sleep 0.05; done\n'
    )
    wrapper.chmod(0o755)
    appliance = inline(ATTACK, failure=PASS, suricata={"binary": wrapper})
    appliance.process.terminate()
    wait_for((tmp_path / "slow").exists, "Suricata's exit")
    assert network.curl("/index", timeout=5) == b"hello\n"
    assert appliance.ask("health")["state"] == "degraded"
    (tmp_path / "go").touch()
    assert appliance.process.wait(60) == 0
    assert appliance.summary()["causes"]["missed"]["worker_down"] > 0


def test_the_wire_carries_traffic_while_names_compile_and_they_compile_once(make, network):
    network.serve()
    rule = {"action": "inspect", "server_names_file": "names"}
    appliance = make(ATTACK, network.sensor, port=network.ports, failure=PASS, rule=[rule])
    (appliance.folder / "names").write_text(
        "".join(f"host{n * 7919 % 1000003}.example\n" for n in range(100_000))
    )
    with (appliance.folder / "stderr").open("wb") as errors:
        appliance.process = subprocess.Popen(
            appliance.command("--summary", appliance.folder / "summary.json"), stderr=errors
        )
    wait_for(lambda: "compiling 100000 server names" in appliance.stderr(), "the compiler")
    assert network.curl("/index") == b"hello\n"
    assert "is running" not in appliance.stderr()
    assert appliance.wait_for_workers()["causes"]["missed"]["worker_down"] >= 8

    appliance.stop()
    assert "compiling" not in appliance.start().stderr()
    (cache,) = (appliance.folder / "state").glob("server-names-*")
    cache.write_bytes(cache.read_bytes()[:-100] + bytes(range(100)))
    appliance.ask("reload")
    assert "compiling" in appliance.stderr()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_bypass_switch_follows_the_ports(make, tmp_path, ending):
    calls = tmp_path / "calls"
    (program := tmp_path / "switch").write_text(f'#!/bin/sh\necho "$1" >>{calls}\n')
    program.chmod(0o755)
    switch = {"engage": [program, "on; $HOME"], "release": [program, "off"]}
    appliance = Rig(make, worker=False, failure={"bypass_switch": switch}).appliance
    appliance.wait_until(lambda status: status["uptime_seconds"] > 1, "a second")
    assert not calls.exists()  # with no worker, this appliance would drop everything
    appliance.start_plain_worker()
    wait_for(lambda: calls.exists() and calls.read_text() == "off\n", "the release")
    appliance.process.send_signal(ending)
    appliance.process.wait()
    wait_for(lambda: calls.read_text() == "off\non; $HOME\n", "the switch")
    assert appliance.run("--engage-bypass").returncode == 0
    assert calls.read_text().count("on") == 2


@pytest.mark.threaded
def test_a_bypass_switch_that_fails_makes_the_appliance_degraded(make):
    appliance = Rig(
        make, worker=[], failure={"bypass_switch": {"engage": ["true"], "release": ["false"]}}
    ).appliance
    appliance.wait_until(lambda status: status["conditions"]["bypass_switch_failed"], "the failure")


def test_systemd_tries_again_after_a_missing_device(make):
    result = make(mode="ids", port=[{"device": "not-there-yet"}]).run()
    unit = (CHECKOUT / "conf/dpdk-ids-lb.service.in").read_text()
    assert (result.returncode, "Restart=on-failure" in unit, "RestartPreventExitStatus" in unit) == (
        2,
        True,
        False,
    )


def test_a_flood_of_slow_commands_evicts_nobody_and_stops_nothing(make, cleanup):
    appliance = Rig(make, ATTACK).appliance
    slow_filter = " or ".join(f"host 10.9.{n // 250}.{n % 250}" for n in range(800))
    clients = [cleanup.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(300)]
    for client in clients:
        client.connect(f"/run/dpdk-ids-lb/{appliance.name}/control.sock")
        client.sendall(json.dumps({"command": "flows", "operand": slow_filter}).encode() + b"\n")
    refused = select.select(clients[256:], [], [], 30)[0][0]
    assert "too many commands" in json.loads(refused.recv(65536))["error"]

    appliance.ask("restart-workers")
    assert appliance.status()["health"]["state"] == "ok"
    for client in select.select(clients[:256], [], [], 0)[0]:
        assert "flows" in json.loads(client.recv(65536))
