"""The yaml's command socket, as suricatasc and exporters use it."""

import json
import os
import re
import signal
import socket
from collections import Counter

from harness.appliance import wait_for
from harness.frames import UDP, Conversation, address
from harness.layers import tagged
from support import ATTACK, Rig, held_at_its_rules, suricata_settings, suricatasc, udp_flows, yaml_with


def test_plain_suricatasc_reaches_every_instance_and_counts_are_real(make, public_folder):
    path = public_folder / "run/command.socket"
    suricata = suricata_settings(f"unix-command.filename={path}")
    rig = Rig(make, ATTACK, suricata=suricata | {"instances": 2, "logs": "shared"})
    appliance = rig.appliance
    wait_for(path.exists, "the socket")
    rig.send(*(flow.send() for flow in udp_flows(40)))
    rig.reply(udp_flows(1)[0].reply())
    wait_for(lambda: suricatasc(path, f"iface-stat {appliance.name}")["message"]["pkts"] == 41, "the count")
    assert suricatasc(path, "iface-stat inside")["message"]["pkts"] == 1
    wait_for(lambda: suricatasc(path, "dump-counters")["return"] == "OK", "Suricata's first stats")
    wait_for(lambda: suricatasc(path, "dump-counters")["message"]["decoder"]["pkts"] == 41, "the counters")

    (appliance.folder / "test.rules").write_text(ATTACK + ATTACK.replace("sid:1", "sid:2"))
    assert suricatasc(path, "reload-rules") == {"message": "done", "return": "OK"}
    assert [each["rules_loaded"] for each in appliance.status()["instances"]] == [2, 2]
    assert [suricatasc(path, command)["return"] for command in ("shutdown", "memcap-show none")] == [
        "NOK"
    ] * 2

    # As exporters speak: no line breaks, and one connection for many commands.
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(10)
        client.connect(str(path))
        for request in ({"version": "0.1"}, {"command": "uptime"}, {"command": "iface-list"}):
            client.send(json.dumps(request).encode())
            assert json.loads(client.recv(4096))["return"] == "OK"
        client.send(b"[" * 5000)
        assert "4094 bytes" in json.loads(client.recv(4096))["message"]
    appliance.stop()
    summaries = "".join(log.read_text() for log in appliance.logs.glob("console/*.log"))
    assert sum(map(int, re.findall(r"packets: (\d+), drops: 0", summaries))) == 41
    assert Counter(event["in_port"] for event in appliance.events("flow")) == {"outside": 40}


def test_a_socket_that_another_suricata_serves_is_left_alone(make, public_folder, cleanup):
    path = public_folder / "command.socket"
    other = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    other.bind(str(path))
    other.listen()
    appliance = Rig(make, ATTACK, suricata=suricata_settings(f"unix-command.filename={path}")).appliance
    wait_for(lambda: "another Suricata listens on" in appliance.stderr(), "the warning")
    other.close()
    appliance.ask("reload")
    assert suricatasc(path, "uptime")["return"] == "OK"


def rules_loaded(status):
    return [each["rules_loaded"] for each in status["instances"]]


def numbered_rules(count):
    return "".join(ATTACK.replace("sid:1", f"sid:{sid + 1}") for sid in range(count))


def test_sigusr2_reloads_the_rules_and_a_second_reload_is_answered_as_by_suricata(make, public_folder):
    path = public_folder / "command.socket"
    appliance = Rig(make, ATTACK, suricata=suricata_settings(f"unix-command.filename={path}")).appliance
    wait_for(path.exists, "the socket")

    def send_signal():
        appliance.process.send_signal(signal.SIGUSR2)

    with held_at_its_rules(appliance, numbered_rules(2), send_signal):
        assert suricatasc(path, "reload-rules") == {"message": "Reload already in progress", "return": "NOK"}
        # Suricata keeps a signal that comes during a reload, so the last rules are the ones in force.
        (appliance.folder / "test.rules").write_text(numbered_rules(3))
        send_signal()
    appliance.wait_until(lambda status: rules_loaded(status) == [3], "the second reload")


def test_hostbits_of_all_instances_are_listed_and_removed(make, public_folder):
    path = public_folder / "command.socket"
    rules = "".join(
        f"alert udp any any -> any any (hostbits:set,{name},src; dsize:99; sid:{sid};)\n"
        for sid, name in enumerate(("one", "two"), 1)
    )
    suricata = suricata_settings(f"unix-command.filename={path}") | {"instances": 2}
    appliance = Rig(make, rules, suricata=suricata).appliance
    wait_for(path.exists, "the socket")
    sockets = [f"/run/dpdk-ids-lb/{appliance.name}/suricata-{number}.sock" for number in range(2)]
    for instance, bit in ((0, "192.0.2.1 one"), (1, "192.0.2.1 two"), (1, "192.0.2.2 two")):
        assert suricatasc(sockets[instance], f"add-hostbit {bit} 600")["return"] == "OK"

    def bits(host):
        answer = suricatasc(path, f"list-hostbit {host}")["message"]
        # Suricata soon forgets a host that has no bits.
        return [] if answer == "host not found" else sorted(bit["name"] for bit in answer["hostbits"])

    assert (bits("192.0.2.1"), bits("192.0.2.2")) == (["one", "two"], ["two"])
    assert suricatasc(path, "remove-hostbit 192.0.2.2 two")["return"] == "OK"
    assert bits("192.0.2.2") == []


def test_tenants_outlast_reloads_restarts_and_crashes(make, tmp_path, public_folder):
    def write_tenant(tenant, sid):
        (tmp_path / f"{tenant}.rules").write_text(f'alert udp any any -> any any (content:"x"; sid:{sid};)\n')
        (tmp_path / f"{tenant}.yaml").write_text(f"%YAML 1.1\n---\nrule-files: [{tmp_path}/{tenant}.rules]\n")

    for tenant in (1, 2, 3):
        write_tenant(tenant, tenant)
    path = public_folder / "command.socket"
    yaml = yaml_with(
        tmp_path,
        f"""unix-command: {{enabled: yes, filename: {path}}}
multi-detect:
  enabled: yes
  selector: vlan
  loaders: 1
  config-path: {tmp_path}
  tenants: [{{id: 1, yaml: 1.yaml}}, {{id: 2, yaml: 2.yaml}}]
  mappings: [{{vlan-id: 1, tenant-id: 1}}, {{vlan-id: 2, tenant-id: 2}}]""",
    )
    rig = Rig(make, mode="ids", suricata={"config": yaml, "args": []})
    appliance = rig.appliance
    wait_for(path.exists, "the socket")
    hosts = map(address, range(100))

    def sids_by_vlan():
        host = next(hosts)
        rig.send(*(Conversation(host, protocol=UDP, wrap=tagged(vlan)).send(b"x") for vlan in (1, 2, 3)))
        alerts = [alert for alert in appliance.events("alert") if alert["src_ip"] == host]
        return {alert["vlan"][0]: alert["alert"]["signature_id"] for alert in alerts}

    assert (sids_by_vlan(), rules_loaded(appliance.status())) == ({1: 1, 2: 2}, [2])
    for command in ("unregister-tenant-handler 2 vlan 2", "unregister-tenant 2"):
        assert suricatasc(path, command)["return"] == "OK"
    appliance.wait_until(lambda status: rules_loaded(status) == [1], "the count of rules")
    assert suricatasc(path, f"register-tenant 3 {tmp_path}/3.yaml")["return"] == "OK"
    assert suricatasc(path, "register-tenant 1 /no/such.yaml")["return"] == "NOK"
    assert appliance.ctl("suricatasc", "register-tenant-handler 3 vlan 3").returncode == 0
    assert sids_by_vlan() == {1: 1, 3: 3}

    write_tenant(3, 33)
    assert rules_loaded(appliance.ask("reload-rules")) == [2]
    assert sids_by_vlan() == {1: 1, 3: 33}
    (restarted,) = appliance.ask("restart-workers", "--drain", "0s")["instances"]
    assert (sids_by_vlan(), restarted["rules_loaded"]) == ({1: 1, 3: 33}, 2)
    os.kill(restarted["pid"], signal.SIGKILL)
    appliance.wait_until(
        lambda status: status["instances"][0]["pid"] not in (None, restarted["pid"]), "a restart"
    )
    appliance.wait_for_workers()
    assert sids_by_vlan() == {1: 1, 3: 33}
