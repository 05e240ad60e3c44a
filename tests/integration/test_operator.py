"""Status, drops, metrics, logs, reject rules and an unprivileged Suricata."""

import errno
import json
import re
import shutil
import socket
import subprocess
import time
import urllib.parse
from pathlib import Path

import pytest

from harness.appliance import CHECKOUT, SURICATA_YAML, wait_for
from harness.frames import ACK, RST, Conversation, ethernet
from harness.layers import tagged
from harness.network import SERVER
from support import ATTACK, Rig, fetch, free_port, run, udp_flows


def test_status_says_where_packets_are_lost_and_what_to_do(make):
    rig = Rig(make, worker=["--delay", "1000"], dpdk={"ring_size": 64}, ports={"rx_descriptors": 512})
    assert "No packet was lost" in rig.appliance.ctl("status").stdout
    rig.outside.pause(True)
    rig.outside.send(flow.send() for flow in udp_flows(600))
    rig.outside.pause(False)
    status = rig.settle()
    assert (status["losses"]["nic"], status["losses"]["worker_full"]) == (
        88,
        status["outcomes"]["missed_drop"],
    )
    assert status["recent"]["verdict_microseconds"]["p99"] > 1000
    screen = rig.appliance.ctl("status").stdout
    assert re.search(r"(?m)^nic +88 +88 +add RX cores", screen)
    assert len(screen.splitlines()) <= 24

    with subprocess.Popen(
        ["idslbctl", "--name", rig.appliance.name, "status", "--watch", "--json"], stdout=subprocess.PIPE
    ) as watch:
        first, second = (json.loads(watch.stdout.readline()) for _ in range(2))
        watch.terminate()
    assert second["uptime_seconds"] > first["uptime_seconds"]


def test_drops_names_each_cause_also_where_suricata_raises_no_alert(make):
    rig = Rig(make, ATTACK, rule=[{"name": "telnet", "action": "block", "filter": "port 23"}])
    rig.connect(attack := Conversation(client_port=1, wrap=tagged(7)))
    rig.send(attack.request("/attack"))
    rig.send(attack.send(b"more"), attack.send(b"and more"))
    rig.send(Conversation(client_port=2).send(b"mid-stream"))
    rig.send(Conversation(client_port=3, server_port=23).send())

    keys = ("src_port", "vlan", "packets", "cause", "instance", "signature_id", "rule")
    assert [tuple(drop[key] for key in keys) for drop in rig.appliance.ask("drops")["drops"]] == [
        (3, [], 1, "rule", None, None, "telnet"),
        (2, [], 1, "midstream", 0, None, None),
        (1, [7], 2, "suricata", 0, 1, None),
        (1, [7], 1, "signature", 0, 1, None),
    ]
    assert rig.appliance.ask("drops", "port", "23", "--since", "1m")["matching"] == 1
    assert rig.appliance.ask("drops", "--since", "now")["matching"] == 0
    assert "midstream" in rig.appliance.ctl("drops").stdout


def test_drops_give_no_addresses_for_frames_that_are_not_ip(make):
    rig = Rig(make, worker=False)
    rig.send(ethernet(bytes(46), 0x0806), ethernet(bytes(46), 0x88B5, macs=bytes(range(2, 14))))
    drops = rig.appliance.ask("drops")["drops"]
    assert sorted((drop["proto"], drop["src_ip"], drop["dest_ip"]) for drop in drops) == [
        ("arp", None, None),
        ("not-ip", None, None),
    ]
    assert "arp" in rig.appliance.ctl("drops").stdout


def test_a_real_prometheus_scrapes_it_and_accepts_the_alerts_and_the_dashboard(make, tmp_path):
    port, web = free_port(), free_port()
    name = 'odd "name"\\\nhere'
    rig = Rig(
        make, worker=[], metrics={"listen": f"127.0.0.1:{port}"}, rule=[{"name": name, "action": "bypass"}]
    )
    rig.send(*(flow.send() for flow in udp_flows(5)))
    assert run("promtool", "check", "metrics", input=(text := fetch(port, "/metrics"))).returncode == 0
    for sample in (
        'unread_packets_total{reason="memcap"}',
        "unread_bytes_total",
        "unread_ratio",
        'suricata_memcap_drops_total{memcap="stream"}',
    ):
        assert f"\nidslb_{sample} 0\n" in text

    alerts = CHECKOUT / "conf/monitoring/alerts.yml"
    job = {
        "job_name": "idslb",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    (tmp_path / "prometheus.yml").write_text(
        json.dumps({"scrape_configs": [job], "rule_files": [str(alerts)]})
    )
    rig.appliance.start_helper(
        [
            "prometheus",
            f"--config.file={tmp_path}/prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{web}",
        ]
    )

    def ask(expression):
        return json.loads(fetch(web, "/api/v1/query?query=" + urllib.parse.quote(expression)) or "{}").get(
            "data"
        )

    (sample,) = wait_for(lambda: (ask("idslb_rule_packets_total") or {}).get("result"), "a scrape", 60)
    assert (sample["metric"]["rule"], sample["value"][1]) == (name, "5")
    dashboard = (CHECKOUT / "conf/monitoring/dashboard.json").read_text()
    assert all(
        ask(target["expr"]) for panel in json.loads(dashboard)["panels"] for target in panel["targets"]
    )
    assert set(re.findall(r"idslb_\w+", dashboard + alerts.read_text())) <= set(
        re.findall(r"idslb_\w+", text)
    )


def test_slow_and_bad_metrics_clients_stall_nothing(make, cleanup):
    port = free_port()
    rig = Rig(make, worker=False, metrics={"listen": f"127.0.0.1:{port}"})
    for _ in range(100):
        cleanup.enter_context(socket.create_connection(("127.0.0.1", port))).send(b"GET /met")
    for request, answer in ((b"\xff" * 9000, b"400"), (b"GET /other HTTP/1.1\r\n\r\n", b"404")):
        with socket.create_connection(("127.0.0.1", port), 5) as client:
            client.send(request)
            assert client.recv(100).split()[1] == answer
    assert "idslb_received_packets_total 0" in fetch(port, "/metrics")
    assert rig.appliance.status()["received"] == 0
    assert (
        "metrics.listen"
        in make(mode="ids", port=[{"device": "net_null0"}], metrics={"listen": f"127.0.0.1:{port}"})
        .run()
        .stderr
    )


def test_dpdk_telemetry_has_the_same_counters(make):
    rig = Rig(make, worker=[])
    rig.send(udp_flows(1)[0].send())
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as telemetry:
        telemetry.connect(f"/run/dpdk/idslb-{rig.appliance.name}/dpdk_telemetry.v2")
        telemetry.recv(1024)
        for part, key in (("", "outcomes/inspected_pass"), (",workers/0", "packets")):
            telemetry.send(f"/idslb/status{part}".encode())
            assert json.loads(telemetry.recv(16384))["/idslb/status"][key] == 1


def test_json_logs_keep_text_as_text_and_a_flood_is_cut(make):
    appliance = Rig(make, worker=False, log={"format": "json"}).appliance
    appliance.ask("bypass", "port\n80")
    for _ in range(600):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.connect(f"/run/dpdk-ids-lb/{appliance.name}/attach.sock")
            stranger.send(b"hello")
            stranger.recv(1000)
    time.sleep(0.2)
    appliance.ask("bypass", "port 81")
    messages = [json.loads(line)["message"] for line in appliance.stderr().splitlines()]
    assert any("port\n80" in message for message in messages)
    assert any(message.startswith("left out") for message in messages)


def test_reopen_logs_does_no_harm_to_another_kind_of_worker(make):
    rig = Rig(make, worker=[])
    rig.appliance.ask("reopen-logs")
    assert rig.send(udp_flows(1)[0].send())["outcomes"]["inspected_pass"] == 1


def test_reopen_logs_and_suricatasc_reach_every_instance(make):
    appliance = Rig(make, ATTACK, suricata={"instances": 2}).appliance
    appliance.ask("restart-workers", "1")
    logs = sorted(appliance.logs.glob("*/eve.json"))
    for log in logs:
        log.rename(log.with_suffix(".1"))
    assert appliance.ask("reopen-logs") == {"processes": 2}
    wait_for(lambda: all(log.exists() for log in logs), "new logs")
    answers = appliance.ask("suricatasc", "ruleset-stats")["instances"]
    assert [answer["message"][0]["rules_loaded"] for answer in answers] == [1, 1]
    assert appliance.ctl("suricatasc", "nonsense").returncode == 1


@pytest.mark.parametrize("version", [4, 6])
def test_reject_resets_real_connections_at_both_ends(inline, network, version):
    appliance = inline(ATTACK.replace("drop", "rejectboth") + "reject udp any any -> any 7 (sid:2;)\n")
    assert network.start_curl("/attack", version=version).wait() == 56  # reset, and no timeout
    wait_for(lambda: not network.run(network.server, "ss", "-Htn"), "the server's end to close", 5)

    family, address = {4: ("AF_INET", SERVER[4]), 6: ("AF_INET6", SERVER[6])}[version]
    script = f"""from socket import *
s = socket({family}, SOCK_DGRAM); s.settimeout(5); s.connect(("{address}", 7)); s.send(b"x")
try: s.recv(1)
except OSError as error: print(error.errno)"""
    assert (
        int(network.run(network.client, "python3", "-c", script))
        == {4: errno.EHOSTUNREACH, 6: errno.EACCES}[version]
    )
    assert appliance.status()["events"]["rejects_sent"] == 3


def test_a_reset_keeps_its_vlan_and_crosses_to_a_tx_core(make):
    rig = Rig(make, ATTACK.replace("drop", "reject"), cores={"rx": "0", "tx": "1"})
    rig.connect(flow := Conversation(wrap=tagged(9)))
    rig.send(flow.request("/attack"))
    reset = rig.outside.wait_for(2)[1]
    assert (reset[12:16], reset[38:52]) == (flow.reply()[12:16], flow.reply(flags=RST | ACK)[38:52])


def test_suricata_can_run_as_an_unprivileged_user(make, public_folder):
    shutil.copy(SURICATA_YAML, public_folder)
    (public_folder / "test.rules").write_text(ATTACK)
    suricata = {
        "user": "nobody",
        "config": public_folder / "suricata.yaml",
        "log_dir": public_folder / "log",
        "args": ["-S", f"{public_folder}/test.rules"],
    }
    rig = Rig(make, suricata=suricata)
    rig.appliance.ask("restart-workers")
    assert (
        Path(f"/proc/{rig.appliance.status()['instances'][0]['pid']}/status").read_text().count("Uid:\t65534")
        == 1
    )
    rig.connect(flow := Conversation())
    assert rig.send(flow.request("/attack"))["outcomes"]["inspected_drop"] == 1
    rig.appliance.ask("suricatasc", "uptime")
    rig.appliance.stop()
    assert '"event_type":"alert"' in (public_folder / "log/0/eve.json").read_text()
