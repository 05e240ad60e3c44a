"""When a blocked or bypassed flow ends, and what its record says, with stock Suricata as the judge."""

import time

import pytest

from harness.appliance import wait_for
from harness.frames import ACK, FIN, RST, SYN, UDP, Conversation, dns_query, read_pcap, write_timed_pcap
from support import ATTACK, DNS_ATTACK, Rig, run_suricata, suricata_settings, udp_flows, yaml_with

BYPASS = 'alert ip any any -> any any (content:"bulk"; bypass; sid:3;)\n'
SCAN = "drop ip any any -> 10.0.0.66 any (sid:4;)\n"
EVE = "outputs: [{eve-log: {enabled: yes, filename: eve.json, types: [flow, drop: {flows: all}]}}]"
FIELDS = ("start", "end", "age", "pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient")


def resolver(period, answered=False):
    flow = Conversation(client_port=53, server_port=53, protocol=UDP)
    timed = [(0.5, flow.send(dns_query("attack.test")))]
    timed += [(5.25, flow.reply(dns_query("other.test")))] if answered else []
    return timed + [(0.5 + period * turn, flow.send(dns_query("fine.test"))) for turn in range(1, 6)]


def connection(path, times):
    flow = Conversation()
    timed = [(0.1, frame) for frame in [*flow.handshake(), flow.request(path), flow.reply()]]
    return timed + [(when, flow.send(b"more")) for when in times]


def bypassed_udp():
    flow = Conversation(server_port=53, protocol=UDP)
    queries = [(0.5, "bulk.test"), (60.5, "fine.test"), (130.5, "fine.test"), (240.5, "attack.test")]
    return [(when, flow.send(dns_query(name))) for when, name in queries]


CASES = {
    "a query every 45 s": resolver(45),
    "a query just inside the timeout": resolver(29.9),
    "a query just past the timeout": resolver(30.1),
    "a blocked flow that is answered": resolver(45, answered=True),
    "a blocked connection that goes on": connection("/attack", [1.5, 400.25, 900.75, 1300.125]),
    "a bypassed connection that goes on": connection("/bulk", [1.5, 90.25, 180.75, 270.125]),
    "a bypassed UDP flow that pauses": bypassed_udp(),
    "a SYN that is sent again": [
        (when, Conversation(server="10.0.0.66").send(flags=SYN)) for when in (1, 2, 4)
    ],
}


def records(events):
    flows = [event for event in events if event["event_type"] == "flow" and event["src_ip"] == "10.0.0.1"]
    return sorted([event["flow"][field] for field in FIELDS] for event in flows)


@pytest.mark.sanitized
@pytest.mark.parametrize("case", CASES)
def test_the_verdict_lasts_and_the_record_reads_as_with_suricata_alone(make, tmp_path, case):
    others = [(second, flow.send()) for second, flow in enumerate(udp_flows(int(CASES[case][-1][0]) + 5))]
    timed = sorted(CASES[case] + others, key=lambda pair: pair[0])
    capture = write_timed_pcap(tmp_path / "in.pcap", timed)
    yaml = yaml_with(tmp_path, EVE)
    appliance = make(ATTACK + DNS_ATTACK + BYPASS + SCAN, suricata={"config": yaml})
    appliance.replay(capture)
    stock = run_suricata(
        capture, appliance.folder / "test.rules", tmp_path / "stock", "--simulate-ips", yaml=yaml
    )

    dropped = {event["pcap_cnt"] for event in stock if event["event_type"] == "drop"}
    passed = [frame for number, (_, frame) in enumerate(timed, 1) if number not in dropped]
    assert sorted(read_pcap(appliance.folder / "out.pcap")) == sorted(passed)
    assert records(appliance.events()) == records(stock) != []


@pytest.mark.slow
def test_a_live_block_lasts_while_its_flow_sends_and_ends_at_the_yamls_timeout(make):
    timeouts = suricata_settings("flow-timeouts.udp.new=3", "flow-timeouts.udp.emergency-new=1")
    rig = Rig(make, DNS_ATTACK, suricata=timeouts)
    flow = Conversation(server_port=53, protocol=UDP)
    rig.send(flow.send(dns_query("attack.test")))
    for _ in range(10):
        time.sleep(0.4)
        rig.outside.send([harmless := flow.send(dns_query("fine.test"))])
    (record,) = wait_for(lambda: rig.appliance.events("flow"), "the flow's record")
    assert (record["flow"]["pkts_toserver"], record["flow"]["age"] >= 4, rig.inside.frames) == (11, True, [])
    rig.send(harmless)
    assert rig.inside.frames == [harmless]


@pytest.mark.parametrize("ending", ["fin", "rst"])
def test_connections_that_cross_twice_can_reuse_their_ports_at_once(make, ending):
    """As with a router on a stick, where both ends are outside."""
    rig = Rig(make, ATTACK)
    last_of_old = []
    for number in range(1, 4):
        flow = Conversation(sequence=[number * 10**6, number * 10**7])
        syn, *rest = [*flow.handshake(), flow.request("/"), flow.reply(b"HTTP/1.0 200 OK\r\n\r\n")]
        bursts = [[*last_of_old, syn], *([frame] for frame in rest)]
        if ending == "fin":
            bursts += [[flow.send(), flow.send(flags=FIN | ACK)], [flow.reply(flags=FIN | ACK)]]
        last_of_old = [flow.send(flags=ACK if ending == "fin" else RST | ACK)]
        for burst in bursts:
            rig.send(*burst)
            assert rig.reply(*burst)["outcomes"]["inspected_drop"] == 0


def test_a_packet_that_was_dropped_does_not_pass_once_suricata_bypasses_its_flow(make):
    rig = Rig(make, BYPASS + 'drop tcp-pkt any any -> any any (content:"evil"; sid:1;)')
    rig.connect(flow := Conversation())
    rig.send(attack := flow.send(b"evil"))
    rig.reply(flow.reply(b"bulk"))
    rig.send(flow.send(b"bulk"))
    rig.send(attack)
    assert attack not in rig.inside.frames
