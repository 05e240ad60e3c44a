"""Health tells the truth, and the appliance mends what it can."""

import json
import os
import shutil
import signal

import pytest

from harness.appliance import SURICATA_YAML, wait_for
from harness.frames import Conversation, write_pcap
from support import ATTACK, Rig, fill, holds, is_running, small_disk, udp_flows

PASS = {"worker_down": "pass"}


def lines_with(appliance, text):
    return sum(text in line for line in appliance.stderr().splitlines())


def test_a_spell_of_uninspected_packets_has_a_start_and_an_end(make):
    rig = Rig(make, worker=[], failure=PASS | {"existing_connections": "pass"})
    rig.connect(flow := Conversation())
    rig.worker.kill()
    holds(rig.appliance, "workers_away")
    rig.appliance.start_plain_worker()
    assert rig.appliance.ctl("health", "--strict").returncode == 0
    for _ in range(3):
        assert rig.send(flow.send(b"orphan"))["health"]["state"] == "degraded"
    assert [rig.appliance.ctl("health", *option).returncode for option in ([], ["--strict"])] == [0, 1]
    holds(rig.appliance, "packets_lost", False)
    assert (
        lines_with(rig.appliance, "degraded: packets are being lost or going uninspected, at: worker_away")
        == 1
    )
    assert lines_with(rig.appliance, "no packets are being lost") == 1


def test_a_port_that_receives_only_errors_is_named(make):
    rig = Rig(make, worker=[], failure=PASS)
    appliance = rig.appliance
    too_long = udp_flows(1)[0].send(bytes(4000))
    appliance.wait_until(
        lambda status: rig.outside.send([too_long]) or status["conditions"]["port_errors"], "the errors"
    )
    assert 'port "outside" receives only errors' in appliance.ctl("health").stdout
    holds(appliance, "port_errors", False)
    assert lines_with(appliance, "receives only errors") == 2


def test_a_full_log_disk_is_noticed(make, tmp_path, cleanup):
    disk = small_disk(tmp_path, cleanup)
    appliance = Rig(make, ATTACK, suricata={"log_dir": disk}).appliance
    assert appliance.status()["health"]["state"] == "ok"
    filler = fill(disk)
    wait_for(lambda: lines_with(appliance, "alerts are being lost") == 1, "the log line")
    assert appliance.status()["health"]["state"] == "degraded"
    filler.unlink()
    wait_for(lambda: lines_with(appliance, "the log disk has room again") == 1, "the second line")


def test_a_finished_replay_is_healthy(make, tmp_path):
    summary = make(ATTACK).replay(write_pcap(tmp_path / "in.pcap", Conversation().http("/")))
    assert summary["health"] == {"state": "ok", "problems": []}


def test_a_worker_that_stays_frozen_is_replaced_even_on_a_quiet_link(make):
    appliance = Rig(make, ATTACK, failure=PASS | {"hung_timeout": "1s"}).appliance
    os.kill(pid := appliance.status()["instances"][0]["pid"], signal.SIGSTOP)
    assert "went away while it reloaded" in appliance.ctl("reload-rules").stderr
    assert appliance.wait_for_workers()["instances"][0]["restarts"] == 1
    assert not is_running(pid)
    assert [lines_with(appliance, text) for text in ("is frozen: it gives", "no worker is frozen")] == [1, 1]


def test_an_interface_that_is_deleted_and_made_again_is_reopened(inline, network):
    appliance = inline(ATTACK)
    assert network.curl("/index") == b"hello\n"
    for host, port in ((network.client, "outside"), (network.server, "inside")):
        network.replace_interface(host, port)
        for each in (network.client, network.server):
            network.run(each, "ip", "neighbour", "flush", "all")
        wait_for(lambda: network.curl("/index", timeout=2), "the wire")
    assert network.curl("/attack", timeout=1) is None
    assert lines_with(appliance, "was deleted and made again") == 2


def test_the_recorder_makes_its_folder_again(make):
    rig = Rig(make, worker=[], record={"dir": "capture", "max_size": "64MiB"})
    for flows in (udp_flows(5), udp_flows(7, 100)):
        shutil.rmtree(rig.appliance.folder / "capture")
        rig.send(*(flow.send() for flow in flows))
        assert rig.appliance.ask("query", "-w", rig.appliance.folder / "out.pcapng")["packets"] == len(flows)
    assert rig.appliance.status()["health"]["state"] == "ok"


def test_old_and_new_processes_append_to_the_same_logs(make):
    """The yaml asks Suricata to empty its log at each start, and to write it in pieces."""
    eve = "outputs.0.eve-log"
    args = ["-S", "test.rules", "--set", f"{eve}.append=no", "--set", f"{eve}.buffer-size=300"]
    rig = Rig(make, ATTACK.replace("drop", "alert"), suricata={"keep_retired": 1, "args": args})
    held = Conversation(client_port=1)
    rig.connect(held)
    restart = rig.appliance.start_helper(["idslbctl", "--name", rig.appliance.name, "restart-workers"])
    wait_for(
        lambda: "draining" in [each["state"] for each in rig.appliance.status()["instances"]], "the drain"
    )
    for port in range(2, 22):
        rig.send(held.request("/attack"))
        rig.reply(held.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
        flow = Conversation(client_port=port)
        rig.connect(flow)
        rig.send(flow.request("/attack"))
    rig.appliance.stop()
    restart.communicate()

    home = rig.appliance.logs / "0"
    events = [json.loads(line) for line in (home / "eve.json").read_text().splitlines()]
    alerted = sorted(event["src_port"] for event in events if event["event_type"] == "alert")
    assert alerted == [1] * 20 + list(range(2, 22))
    assert not [path for path in home.iterdir() if path.is_dir()]


def test_old_sockets_are_pruned(make):
    appliance = Rig(make, ATTACK, suricata={"instances": 2}).appliance
    appliance.ask("restart-workers", "0")
    appliance.configure(suricata={"instances": 1})
    appliance.ask("reload")
    assert not os.path.lexists(f"/run/dpdk-ids-lb/{appliance.name}/suricata-1.sock")
    appliance.process.kill()
    appliance.process.wait()
    appliance.configure(port=[{"device": "net_null0"}], mode="ids")
    appliance.start()
    assert sum(name.startswith("process-") for name in os.listdir(f"/run/dpdk-ids-lb/{appliance.name}")) == 1


@pytest.mark.parametrize("fault", ["yaml", "plugin"])
def test_the_wire_carries_traffic_while_suricata_cannot_start(inline, network, tmp_path, fault):
    yaml, plugin = tmp_path / "suricata.yaml", tmp_path / "plugin.so"
    yaml.write_text("not: [yaml" if fault == "yaml" else SURICATA_YAML.read_text())
    broken = {"config": yaml} | ({"plugin": plugin} if fault == "plugin" else {})
    appliance = inline(ATTACK, wait=False, failure=PASS, suricata=broken)
    assert holds(appliance, "suricata_failing")["health"]["state"] == "degraded"
    assert network.curl("/index") == b"hello\n"

    yaml.write_text(SURICATA_YAML.read_text())
    plugin.symlink_to(os.path.join(os.path.dirname(shutil.which("dpdk-ids-lb")), "idslb-suricata.so"))
    assert not appliance.wait_for_workers()["conditions"]["suricata_failing"]
    assert network.curl("/attack", timeout=1) is None


def test_an_instance_that_is_killed_while_it_loads_is_started_again(inline, network, tmp_path):
    (wrapper := tmp_path / "suricata").write_text(
        f'#!/bin/sh\nmkdir {tmp_path}/once && kill -9 $$\nexec suricata "$@"\n'
    )
    wrapper.chmod(0o755)
    appliance = inline(ATTACK, failure=PASS, suricata={"binary": wrapper})
    assert appliance.status()["crashes"] == 1
    assert network.curl("/attack", timeout=1) is None
