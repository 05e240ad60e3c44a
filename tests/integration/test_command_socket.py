"""The yaml's command socket, as suricatasc and exporters use it."""

import json
import re
import socket
from collections import Counter

from harness.appliance import wait_for
from support import ATTACK, Rig, suricata_settings, suricatasc, udp_flows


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
