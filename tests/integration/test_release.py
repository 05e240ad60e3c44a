"""A plain release frees what is blocked or bypassed now, and forgives nothing later."""

import pytest

from harness.frames import UDP, Conversation, dns_query
from support import ATTACK, DNS_ATTACK, Rig

pytestmark = pytest.mark.sanitized
FALSE_POSITIVE = 'drop http any any -> any any (http.uri; content:"/payroll"; sid:3;)\n'
BYPASS = 'alert http any any -> any any (http.uri; content:"/bulk"; bypass; sid:4;)\n'
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


def crosses(rig, frame):
    before = len(rig.inside.frames)
    rig.send(frame)
    return frame in rig.inside.frames[before:]


def test_a_healthy_connection_keeps_no_mark(make):
    rig = Rig(make, ATTACK)
    rig.connect(flow := Conversation())
    rig.send(flow.send(b"GET /att"))
    assert rig.appliance.ask("release", "host", flow.client)["flows"] == 0
    assert not crosses(rig, flow.send(b"ack HTTP/1.1\r\n\r\n"))


@pytest.mark.parametrize("from_suricata", [True, False])
def test_a_freed_connection_is_inspected_again(make, from_suricata):
    rig = Rig(make, ATTACK + FALSE_POSITIVE, bypass={"from_suricata": from_suricata})
    attacker, victim = Conversation(client_port=1), Conversation(client_port=2)
    for flow in (attacker, victim):
        rig.connect(flow)
    rig.send(attack := attacker.request("/attack"), harmless := victim.request("/payroll"))
    (rig.appliance.folder / "test.rules").write_text(ATTACK)
    rig.appliance.ask("reload-rules")
    assert not crosses(rig, harmless)

    assert rig.appliance.ask("release", "host", victim.client)["flows"] == 2
    assert not crosses(rig, attack)
    assert crosses(rig, harmless)
    rig.reply(victim.reply(ANSWER))
    assert not crosses(rig, victim.request("/attack"))
    assert rig.settle()["outcomes"]["bypassed"] == 0


@pytest.mark.parametrize("mode", ["ips", "inline-ids"])
@pytest.mark.parametrize("by", ["suricata", "operator"])
def test_a_bypassed_connection_returns_to_inspection_with_its_totals(make, mode, by):
    rig = Rig(make, ATTACK + BYPASS, mode=mode)
    rig.connect(flow := Conversation())
    if by == "operator":
        rig.appliance.ask("bypass", "tcp")
    rig.send(flow.request("/bulk"))
    rig.reply(flow.reply(ANSWER))
    rig.send(flow.send())
    assert rig.reply(flow.reply())["causes"]["bypassed"][by] > 0
    assert rig.appliance.ask("release", "tcp")["flows"] == 1
    assert crosses(rig, flow.request("/attack")) == (mode != "ips")
    assert [flow["packets"] for flow in rig.appliance.ask("flows")["flows"]] == [8]
    rig.appliance.stop()
    assert [alert["alert"]["signature_id"] for alert in rig.appliance.events("alert")].count(1) == 1


def test_a_freed_udp_flow_is_inspected_again(make):
    rig = Rig(make, DNS_ATTACK)
    flow = Conversation(server_port=53, protocol=UDP)
    attack, harmless = flow.send(dns_query("attack.test")), flow.send(dns_query("fine.test"))
    assert [crosses(rig, frame) for frame in (attack, harmless)] == [False, False]
    rig.appliance.ask("release", "udp")
    assert [crosses(rig, frame) for frame in (harmless, harmless, attack)] == [True, True, False]


def test_a_rule_or_an_order_that_still_matches_goes_on_blocking(make):
    rig = Rig(make, ATTACK, rule=[{"action": "block", "filter": "port 23"}])
    rig.appliance.ask("block", "port 24", "--for", "1h")
    frames = [Conversation(server_port=port, protocol=UDP).send() for port in (23, 24)]
    rig.send(*frames)
    assert rig.appliance.ask("release", "udp")["flows"] == 0
    assert not any(crosses(rig, frame) for frame in frames)


def test_a_timed_release_lets_a_blocked_connection_through(make):
    rig = Rig(make, ATTACK)
    rig.connect(flow := Conversation())
    rig.send(attack := flow.request("/attack"))
    assert rig.appliance.ask("release", "tcp port 80", "--for", "1h")["flows"] == 1
    assert rig.send(attack)["causes"]["bypassed"] == {"operator": 1}
    assert rig.inside.frames[-1] == attack
