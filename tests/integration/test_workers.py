"""Starting, attaching, losing and stopping workers."""

import fcntl
import os
import shutil
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from harness.appliance import BUILD, SURICATA_YAML, read_eve, wait_for
from harness.frames import Conversation, write_pcap
from support import ATTACK, Rig, is_running, leftovers, nonzero, suricata_by_hand, udp_flows

PLUGIN = BUILD / "idslb-suricata.so"
IDLE_PORT = [{"device": "net_null0,no-rx=1"}]


def by_hand(appliance, folder, *options):
    (appliance.folder / folder).mkdir()
    return appliance.start_helper([*suricata_by_hand(appliance, folder), *options])


def test_suricata_attaches_by_itself_before_or_after_the_appliance_starts(make, network):
    network.serve()
    appliance = make(ATTACK, network.sensor, port=network.ports, suricata={"launch": False, "instances": 2})
    early = by_hand(appliance, "early")
    wait_for(lambda: "attaching" in (appliance.folder / "helper0.txt").read_text(), "Suricata")
    appliance.start()
    late = by_hand(appliance, "late")
    assert {worker["pid"] for worker in appliance.wait_for_workers()["workers"]} == {early.pid, late.pid}
    assert network.curl("/") == b"hello\n" and network.curl("/attack", timeout=1) is None
    assert by_hand(appliance, "extra").wait(30) == 1
    assert "all 2 instances are attached already" in (appliance.folder / "helper2.txt").read_text()
    appliance.stop()
    assert early.wait(10) == late.wait(10) == 0
    assert len(read_eve(appliance.folder, "alert")) == 1


@pytest.mark.parametrize("holder", ["finishes", pytest.param("freezes", marks=pytest.mark.slow)])
def test_workers_take_turns_to_start_dpdk(make, holder):
    appliance = make(mode="ids", port=IDLE_PORT, suricata={"launch": False}).start()
    with Path("/run/dpdk-ids-lb", appliance.name, "attach.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        appliance.start_helper([BUILD / "tests/plain-worker", appliance.name])
        time.sleep(1.5)
        assert appliance.status()["workers"][0]["state"] != "ready"
        if holder == "finishes":
            turn.close()
        appliance.wait_for_workers()


@pytest.mark.parametrize(
    ("policy", "outcome", "forwarded"), [("pass", "missed", 20), ("drop", "missed_drop", 0)]
)
def test_packets_for_an_absent_worker_follow_the_policy(make, policy, outcome, forwarded):
    rig = Rig(make, worker=False, failure={"worker_down": policy})
    status = rig.send(*(flow.send() for flow in udp_flows(20)))
    assert status["causes"][outcome] == {"worker_down": 20} and len(rig.inside.frames) == forwarded
    assert status["workers"][0]["state"] == "absent"


@pytest.mark.parametrize(("policy", "outcome"), [("pass", "missed"), ("drop", "missed_drop")])
def test_a_dead_workers_packets_follow_the_policy_and_return_to_the_pool(make, policy, outcome):
    rig = Rig(make, worker=["--delay", "9000000"], failure={"worker_down": policy})
    frames = [flow.send() for flow in udp_flows(50)]
    rig.outside.send(frames)
    rig.appliance.wait_until(lambda status: status["received"] == 50, "the packets")
    rig.worker.kill()
    status = rig.appliance.wait_until(lambda status: status["mempools"][0]["in_use"] == 0, "the pool")
    assert nonzero(status["outcomes"]) == {outcome: 50}
    rig.settle()
    assert rig.inside.frames == (frames if policy == "pass" else [])


@pytest.mark.parametrize(("policy", "outcome"), [("pass", "missed"), ("drop", "missed_drop")])
def test_a_full_worker_holds_only_its_budget(make, policy, outcome):
    other = {"pass": "drop", "drop": "pass"}[policy]
    rig = Rig(
        make,
        worker=["--delay", "1000"],
        dpdk={"ring_size": 64},
        failure={"worker_down": other, "overload": policy},
    )
    [flow] = udp_flows(1)
    rig.send(flow.send())
    rig.reply(flow.reply())
    status = rig.send(*[flow.send()] * 2000)
    assert set(nonzero(status["outcomes"])) == {"inspected_pass", outcome}
    assert status["causes"][outcome] == {"shed": status["workers"][0]["missed"]}


def test_a_worker_that_answers_out_of_turn_is_cut_off(make):
    rig = Rig(make, worker=["--nonsense-after", "10"], failure={"worker_down": "pass"})
    frames = [flow.send() for flow in udp_flows(30)]
    assert nonzero(rig.send(*frames)["outcomes"]) == {"inspected_pass": 9, "missed": 21}
    assert rig.inside.frames == frames
    assert rig.worker.wait(10) == 0 and "is cut off" in rig.appliance.stderr()
    rig.appliance.wait_until(lambda status: status["mempools"][0]["in_use"] == 0, "the pool")


def test_suricatas_stats_count_received_and_missed_packets(make):
    rig = Rig(make, mode="ids", dpdk={"ring_size": 64})
    pid = rig.appliance.status()["workers"][0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    rig.outside.send(flow.send() for flow in udp_flows(500))
    rig.appliance.wait_until(lambda status: status["received"] == 500, "the packets")
    os.kill(pid, signal.SIGCONT)
    missed = rig.settle()["outcomes"]["missed"]
    expected = {"kernel_packets": 500, "kernel_drops": missed}
    wait_for(
        lambda: any(event["stats"]["capture"] == expected for event in rig.appliance.events("stats")),
        "an idle worker's stats",
    )
    assert missed > 400


def test_an_idle_worker_lets_a_rule_reload_finish(make):
    appliance = make(
        ATTACK, mode="ids", port=IDLE_PORT, suricata={"instances": 2, "threads": 2, "args": []}
    ).start()
    for instance in range(2):
        command = [
            "suricatasc",
            "-c",
            "reload-rules",
            f"/run/dpdk-ids-lb/{appliance.name}/suricata-{instance}.sock",
        ]
        assert '"OK"' in subprocess.run(command, capture_output=True, text=True, timeout=30).stdout


def test_instances_share_a_yaml_but_not_its_files_and_its_own_plugins_list_stays(make, tmp_path):
    yaml = SURICATA_YAML.read_text().replace("filename: eve.json", f"filename: {tmp_path}/eve.json")
    (tmp_path / "user.yaml").write_text(yaml + f"runmode: autofp\nplugins:\n  - {tmp_path}/their-plugin.so\n")
    appliance = make(mode="ids", suricata={"instances": 2, "config": tmp_path / "user.yaml"})
    appliance.replay(write_pcap(tmp_path / "in.pcap", [flow.send() for flow in udp_flows(40)]))
    counts = [len(read_eve(appliance.logs / str(instance), "flow")) for instance in range(2)]
    assert sum(counts) == 40 and all(counts) and not (tmp_path / "eve.json").exists()
    assert "their-plugin.so" in (appliance.logs / "0/console.log").read_text()


def test_debians_own_suricata_yaml_works(make, tmp_path):
    appliance = make(ATTACK, suricata={"instances": 2, "config": "/etc/suricata/suricata.yaml"})
    appliance.replay(write_pcap(tmp_path / "in.pcap", Conversation().http("/attack")))
    assert len(appliance.events("alert")) == 1


def test_a_suricata_that_fails_to_start_is_quoted(make, tmp_path):
    (tmp_path / "bad.yaml").write_text("%YAML 1.1\n---\noutputs: [\n")
    appliance = make(mode="ids", port=IDLE_PORT, suricata={"config": tmp_path / "bad.yaml", "instances": 2})
    result = appliance.run()
    assert result.returncode == 1 and leftovers(appliance.name) == []
    assert (
        "failed to start" in result.stderr and "Failed to parse configuration file at line" in result.stderr
    )


def test_the_plugin_refuses_another_suricata(make, tmp_path):
    (tmp_path / "old.so").write_bytes(
        PLUGIN.read_bytes().replace(b"built for Suricata 8", b"built for Suricata 7")
    )
    result = make(mode="ids", port=IDLE_PORT, suricata={"plugin": tmp_path / "old.so"}).run()
    assert (
        result.returncode == 1
        and "built for Suricata 7" in result.stderr
        and "and this is 8." in result.stderr
    )


def test_a_worker_of_another_abi_is_refused_with_both_versions(make):
    appliance = make(mode="ids", port=IDLE_PORT, suricata={"launch": False}).start()
    for hello, reason in [
        (struct.pack("=QI", 0x424C534449, 99) + bytes(60), "ABI version 2 and the worker has version 99"),
        (b"junk", "protocol"),
    ]:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.connect(f"/run/dpdk-ids-lb/{appliance.name}/attach.sock")
            connection.send(hello)
            assert reason.encode() in connection.recv(4096)
    assert appliance.status()["workers"][0]["state"] == "absent"


def test_the_plugin_refuses_an_appliance_of_another_abi(make, cleanup):
    appliance = make()
    folder = Path("/run/dpdk-ids-lb", appliance.name)
    folder.mkdir(parents=True)
    cleanup.callback(shutil.rmtree, folder)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(folder / "attach.sock"))
        listener.listen()
        listener.settimeout(30)
        suricata = by_hand(appliance, "log")
        connection, _ = listener.accept()
        hello = connection.recv(4096)
        connection.send(hello[:8] + struct.pack("=I", 99) + hello[12:])
        assert suricata.wait(30) == 1
    assert (
        "the appliance has ABI version 99 and the worker has version 2"
        in (appliance.folder / "helper0.txt").read_text()
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_flushes_flow_records_and_leaves_nothing(make, number):
    rig = Rig(make, suricata={"instances": 3})
    pids = [worker["pid"] for worker in rig.send(*(flow.send() for flow in udp_flows(60)))["workers"]]
    rig.appliance.process.send_signal(number)
    assert rig.appliance.process.wait(60) == 0
    assert len(rig.appliance.events("flow")) == 60
    assert not any(map(is_running, pids)) and leftovers(rig.appliance.name) == []


def test_a_name_belongs_to_one_appliance(make):
    appliance = make(mode="ids", port=IDLE_PORT, suricata={"launch": False}).start()
    result = appliance.run()
    assert result.returncode == 1 and "is running already" in result.stderr
    assert appliance.status()["pid"] == appliance.process.pid
