"""`allow`: one signature alerts and does not drop, for some flows, and all else goes on."""

import shlex

import pytest

from harness.appliance import wait_for
from harness.frames import ICMP, UDP, Conversation, dns_query, ethernet, fragments, ip
from harness.layers import tagged, vxlan
from support import ATTACK, DNS_ATTACK, Rig, read_lines_of_json, run, suricata_settings, yaml_with

pytestmark = pytest.mark.sanitized
PAYROLL = 'drop http any any -> any any (http.uri; content:"/payroll"; sid:3;)\n'
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
HOUR = ("--for", "1h")
WITH_DROPS = """outputs:
  - eve-log:
      {enabled: yes, filename: eve.json, types: [alert: {verdict: yes}, drop: {alerts: yes}, flow]}"""


def crosses(rig, *frames):
    before = len(rig.inside.frames)
    rig.send(*frames)
    return frames[-1] in rig.inside.frames[before:]


def request(rig, path, client="10.0.0.1", port=40000):
    rig.connect(flow := Conversation(client, client_port=port))
    return flow, flow.request(path)


def alerts(appliance, key="src_port"):
    return [
        (event.get(key), event["alert"]["signature_id"], event["alert"]["action"])
        for event in appliance.events("alert")
    ]


def logged(appliance, action, *keys):
    events = read_lines_of_json(appliance.folder / "events.json")
    return [
        tuple((event | event["idslb"]).get(key) for key in keys)
        for event in events
        if event["idslb"]["action"] == action
    ]


@pytest.mark.threaded
@pytest.mark.parametrize("from_suricata", [True, False])
def test_the_command_that_drops_prints_frees_only_what_that_signature_blocked(make, from_suricata):
    rig = Rig(make, ATTACK + PAYROLL, bypass={"from_suricata": from_suricata}, log={"events": "events.json"})
    appliance = rig.appliance
    victim, harmless = request(rig, "/payroll", port=1)
    others = [
        request(rig, "/attack", port=2),
        request(rig, "/payroll/attack", port=3),
        request(rig, "/payroll", client="10.0.0.3", port=4),
    ]
    rig.connect(healthy := Conversation(client_port=5))
    rig.send(harmless, *(frame for _, frame in others), healthy.send(b"GET /att"))
    assert not crosses(rig, harmless)

    command = appliance.ctl("drops", "port 1").stdout.splitlines()[-1]
    assert command.endswith("allow host 10.0.0.1 and host 10.0.0.2 --sid 3 --for 12h")
    assert "1 that it had blocked are freed" in run(*shlex.split(command)).stdout
    assert crosses(rig, harmless)
    assert not any(crosses(rig, flow.send(b"more")) for flow, _ in others)
    assert not crosses(rig, healthy.send(b"ack HTTP/1.1\r\n\r\n"))

    rig.reply(victim.reply(ANSWER))
    assert not crosses(rig, victim.request("/attack"))
    assert appliance.stop()["outcomes"]["bypassed"] == 0
    assert [alert[1:] for alert in alerts(appliance) if alert[0] == 1] == [
        (3, "blocked"),
        (3, "allowed"),
        (1, "blocked"),
    ]
    assert logged(appliance, "allowed", "src_port", "signature_id") == [(1, 3)]
    assert logged(appliance, "inspected", "src_port", "was") == [(1, "blocked")] * from_suricata
    assert logged(appliance, "forgiven") == []


def test_all_else_still_acts_and_eve_says_what_happened(make, tmp_path):
    silent = 'drop http any any -> any any (http.uri; content:"/silent"; noalert; sid:4;)\n'
    rig = Rig(
        make,
        PAYROLL + ATTACK + silent,
        rule=[{"action": "block", "filter": "port 6"}],
        suricata={"config": yaml_with(tmp_path, WITH_DROPS)},
    )
    appliance = rig.appliance
    appliance.ask("block", "port 7", *HOUR)
    assert appliance.ask("allow", "host 10.0.0.1", "--sid", "3", *HOUR)["is_loaded"]
    cases = {1: "/payroll", 2: "/payroll/attack", 3: "/payroll/silent", 6: "/payroll", 7: "/payroll"}
    assert [port for port, path in cases.items() if crosses(rig, request(rig, path, port=port)[1])] == [1]
    assert not crosses(rig, request(rig, "/payroll", client="10.0.0.3", port=4)[1])
    drops = {
        drop["src_port"]: drop["signature_id"] for drop in appliance.ask("drops", "portrange 1-4")["drops"]
    }
    assert drops == {2: 1, 3: 4, 4: 3}

    assert "Ended the order to allow sid 3" in appliance.ctl("disallow", "HOST 10.0.0.1", "--sid", "3").stdout
    assert not crosses(rig, request(rig, "/payroll", port=5)[1])
    appliance.stop()
    assert sorted(alerts(appliance)) == [
        (1, 3, "allowed"),
        (2, 1, "blocked"),
        (2, 3, "allowed"),
        (3, 3, "allowed"),
        (4, 3, "blocked"),
        (5, 3, "blocked"),
    ]
    verdicts = {event["src_port"]: event["verdict"]["action"] for event in appliance.events("alert")}
    assert verdicts == {1: "alert", 2: "drop", 3: "drop", 4: "drop", 5: "drop"}
    assert {event["src_port"]: event["alert"]["signature_id"] for event in appliance.events("drop")} == {
        2: 1,
        3: 4,
        4: 3,
        5: 3,
    }
    assert [event["src_port"] for event in appliance.events("flow") if "action" not in event["flow"]] == [1]


def test_it_holds_for_every_kind_of_drop_and_flow(make, tmp_path):
    (thresholds := tmp_path / "threshold.config").write_text(
        "rate_filter gen_id 1, sig_id 13, track by_rule, count 1, seconds 60, new_action drop, timeout 600\n"
    )
    rules = DNS_ATTACK + (
        "drop icmp 10.0.0.1 any -> any any (sid:10;)\n"
        'reject udp any any -> any 11 (content:"x"; sid:11;)\n'
        "drop udp any any -> any 12 (dsize:>0; sid:12; prefilter;)\n"
        'alert udp any any -> any 13 (content:"x"; sid:13;)\n'
        "drop pkthdr any any -> any any (decode-event:ethernet.unknown_ethertype; sid:14;)\n"
    )
    rig = Rig(make, rules, suricata=suricata_settings(f"threshold-file={thresholds}"))

    def datagram(port, payload=b"x", **options):
        return Conversation(server_port=port, protocol=UDP, **options).send(payload)

    query = dns_query("attack.test")
    large = Conversation("10.0.0.5", server_port=12, protocol=UDP).packet(False, bytes(100))
    large_query = Conversation("10.0.0.7", server_port=53, protocol=UDP).packet(False, query)
    rig.send(datagram(13))
    cases = {
        "IPv6": [datagram(53, query, client="fd00::1", server="fd00::2")],
        "a tunnel": [datagram(53, query, client="10.0.0.4", wrap=vxlan())],
        "addresses alone": [ethernet(ip("10.0.0.1", "10.0.0.2", ICMP, b"\x08" + bytes(15)))],
        "reject": [datagram(11)],
        "one packet": [datagram(12)],
        "fragments": [ethernet(piece) for piece in fragments(large, 64, 1)],
        "a flow of fragments": [ethernet(piece) for piece in fragments(large_query, 32, 2)],
        "rate_filter": [datagram(13)],
        "no IP": [ethernet(bytes(46), 0x88B5)],
    }
    assert [name for name, frames in cases.items() if crosses(rig, *frames)] == []
    for command in {drop["command"] for drop in rig.appliance.ask("drops")["drops"]}:
        run(*shlex.split(command), check=True)
    rejections = len(rig.outside.frames)
    assert [name for name, frames in cases.items() if not crosses(rig, *frames)] == []
    assert len(rig.outside.frames) == rejections == 1

    rig.appliance.ask("allow", "vlan 5 and udp src port 12", "--sid", "12", *HOUR)
    assert [crosses(rig, datagram(12, client="10.0.0.6", wrap=tagged(vlan))) for vlan in (5, 6)] == [
        True,
        False,
    ]


@pytest.mark.parametrize("from_suricata", [True, False])
def test_a_flow_that_was_dropped_in_fragments_is_freed_too(make, from_suricata):
    rig = Rig(make, ATTACK + PAYROLL, bypass={"from_suricata": from_suricata})
    rig.connect(flow := Conversation())
    text = b"GET /payroll HTTP/1.1\r\nHost: a.test\r\n\r\n"
    whole = flow.send(text)
    assert not crosses(rig, *(ethernet(piece) for piece in fragments(whole[14:], 32, 1)))
    assert not crosses(rig, whole)
    assert rig.appliance.ask("allow", "tcp", "--sid", "3", *HOUR)["flows"] == 1
    assert crosses(rig, whole)


def test_it_outlasts_new_rules_and_new_workers_until_its_time_is_up(make):
    rig = Rig(make, ATTACK, log={"events": "events.json"})
    appliance = rig.appliance
    assert "has no signature with that sid" in appliance.ctl("allow", "port 80", "--sid", "3", *HOUR).stdout
    (appliance.folder / "test.rules").write_text(ATTACK + PAYROLL)
    appliance.ask("reload-rules")
    assert crosses(rig, request(rig, "/payroll", port=1)[1])
    appliance.ask("restart-workers", "--drain", "10ms")
    assert crosses(rig, request(rig, "/payroll", port=2)[1])
    assert [each["signature_id"] for each in appliance.status()["allowances"]] == [3]

    assert appliance.ask("allow", "port 80", "--sid", "3", "--for", "100ms")["ended"]["signature_id"] == 3
    wait_for(lambda: logged(appliance, "order_ended"), "the order's end")
    assert logged(appliance, "order_ended", "order", "filter", "signature_id") == [("allow", "port 80", 3)]
    assert not crosses(rig, request(rig, "/payroll", port=3)[1])


def test_it_is_in_force_from_the_first_packet_after_a_crash(inline, network):
    appliance = inline(ATTACK + PAYROLL.replace("/payroll", "/index"))
    appliance.ask("allow", "tcp", "--sid", "3", *HOUR)
    appliance.process.kill()
    appliance.process.wait()
    appliance.start()
    assert network.curl("/index") == b"hello\n"
    assert network.start_curl("/attack", timeout=1).wait() != 0
    assert "allow" in appliance.ctl("orders").stdout


def test_what_cannot_be_meant_is_refused(make):
    appliance = Rig(make, worker=[]).appliance
    many_hosts = " or ".join(f"host 10.0.{n}.1" for n in range(100))
    for arguments, words in [
        (["allow", "tcp", "--sid", "3"], "needs a time"),
        (["allow", "tcp", *HOUR], "--sid must give"),
        *(
            (["allow", "tcp", f"--sid={sid}", *HOUR], "--sid must")
            for sid in ("0", "-1", "1:3", "4294967296")
        ),
        (["allow", "tcp[13] = 2", "--sid", "3", *HOUR], "asks about one packet"),
        (["allow", many_hosts, "--sid", "3", *HOUR], "more than 256 BPF instructions"),
        (["disallow", "tcp", "--sid", "3"], "has no allowance"),
    ]:
        result = appliance.ctl(*arguments)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    assert appliance.ask("orders")["matching"] == 0
