"""idslb-replay."""

import json
from collections import Counter
from itertools import accumulate

import pytest

from harness.frames import Conversation, ethernet, fragments, read_pcap, write_pcap
from harness.layers import vxlan, vxlan_packet
from harness.rules import EDGE_ATTACKS, HEARTBEAT_LEAK, PLANTED, event_rules
from support import ATTACK, run, run_suricata


def replay(*arguments, prefix=()):
    return json.loads(run(*prefix, "idslb-replay", *arguments, "--json", check=True).stdout)


def events_of(capture, rules, folder):
    (folder / "rules").write_text(rules)
    return run_suricata(capture, folder / "rules", folder / "log", "-k", "all")


def test_each_copy_is_a_new_whole_flow_with_valid_checksums(tmp_path):
    frames = Conversation().http("/attack") + Conversation("fd00::9", "fd00::2").http("/attack")
    tunnelled = Conversation("10.0.255.254", wrap=vxlan())
    frames += tunnelled.handshake()
    request = tunnelled.packet(False, b"GET /attack HTTP/1.1\r\nHost: a\r\n\r\n")
    frames += [*map(ethernet, fragments(vxlan_packet(request, False), 96, 1)), *tunnelled.close()]
    report = replay(
        "-r",
        write_pcap(tmp_path / "in.pcap", frames),
        "-w",
        tmp_path / "out.pcap",
        "--copies",
        "4",
        "--loops",
        "3",
    )
    assert report["offered"] == 12 * len(frames)

    checks = "".join(
        f"alert ip any any -> any any ({name}-csum:invalid; sid:{sid};)\n"
        for sid, name in enumerate(["ipv4", "tcpv4", "tcpv6"], 2)
    )
    alerts = [
        event for event in events_of(tmp_path / "out.pcap", ATTACK + checks, tmp_path) if "alert" in event
    ]
    assert Counter(alert["alert"]["signature_id"] for alert in alerts) == {1: 36}
    assert len({alert["src_ip"] for alert in alerts}) > 30


def test_the_heavy_tailed_mix_is_real_traffic_to_suricata(tmp_path):
    report = replay("--traffic", "heavy-tailed", "-w", tmp_path / "out.pcap")
    assert 740 < report["bytes"] / report["offered"] < 772
    events = events_of(tmp_path / "out.pcap", ATTACK.replace("/attack", "/idslb-attack"), tmp_path)
    assert Counter(event["app_proto"] for event in events if event["event_type"] == "flow") == {
        "dns": 600,
        "http": 500,
        "tls": 900,
    }
    assert sum(event["event_type"] == "alert" for event in events) == report["attacks"] > 50


@pytest.mark.parametrize(("kind", "sizes"), [("64", {60}), ("1518", {1514}), ("mixed", {60, 590, 1514})])
def test_generated_sizes(tmp_path, kind, sizes):
    replay("--traffic", kind, "--flows", "50", "-w", tmp_path / "out.pcap")
    assert set(map(len, read_pcap(tmp_path / "out.pcap"))) == sizes


def test_it_drives_ports_and_measures_what_returns(make, tmp_path_factory):
    socket = tmp_path_factory.mktemp("m") / "s"
    device = f"net_memif{{0}},id={{0}},role={{1}},socket={socket},socket-abstract=no".format
    ports = [
        {"name": "a", "device": device(0, "server"), "peer": "b"},
        {"name": "b", "device": device(1, "server")},
    ]
    make(port=ports, suricata={"launch": False}, failure={"worker_down": "pass"}).start()
    report = replay(
        "--traffic",
        "mixed",
        "--flows",
        "250",
        "--rate",
        "5000",
        "--port",
        device(0, "client"),
        "--return-port",
        device(1, "client"),
    )
    assert report["returned"] == report["offered"] == 500
    assert 0 < report["p50_us"] <= report["p99.9_us"]
    assert report["seconds"] > 0.099


@pytest.mark.parametrize(
    "arguments", [["--traffic", "lots"], ["--traffic", "64", "--rate", "fast"], ["-r", "/etc/hostname"], []]
)
def test_bad_usage_is_refused(arguments):
    assert run("idslb-replay", *arguments, "-w", "/dev/null").returncode == 2


def test_the_edge_mix_has_its_shares_and_keeps_ten_loops_of_flows_alive(tmp_path):
    report = replay("--traffic", "edge", "--flows", "100", "-w", tmp_path / "out.pcap")
    events = events_of(tmp_path / "out.pcap", event_rules() + PLANTED, tmp_path)
    flows = [event for event in events if event["event_type"] == "flow"]
    shares = {"dns": 35, "tls": 43, "quic": 13, "http": 6, "failed": 3}
    assert Counter(flow["app_proto"] for flow in flows) == {
        name: 16 * share for name, share in shares.items()
    }
    steps = sorted((flow["flow"][edge], step) for flow in flows for edge, step in (("start", 1), ("end", -1)))
    assert max(accumulate(step for _, step in steps)) > 10 * 100

    tls = [event["tls"] for event in events if event["event_type"] == "tls"]
    assert Counter((each["version"], "subject" in each) for each in tls) == {
        ("TLS 1.2", True): 16 * 11,
        ("TLS 1.3", False): 16 * 32,
    }
    assert sum("sni" in event.get("quic", {}) for event in events if event["event_type"] == "quic") == 16 * 13
    alerts = Counter(event["alert"]["signature_id"] for event in events if "alert" in event)
    assert set(alerts) <= EDGE_ATTACKS
    # A heartbeat's event alerts once in each direction.
    assert alerts.total() - alerts[HEARTBEAT_LEAK] // 2 == report["attacks"]
