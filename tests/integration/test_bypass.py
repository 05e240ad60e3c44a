"""Flows that Suricata bypasses or drops, and shunting, with real Suricata."""

import time

import pytest

from harness.appliance import wait_for
from harness.frames import (
    ACK,
    RST,
    SYN,
    UDP,
    Conversation,
    address,
    ethernet,
    fragments,
    read_pcap,
    write_pcap,
)
from harness.hellos import client_hello, encrypted, server_hello
from harness.layers import ENCAPSULATIONS, tagged, vxlan
from support import ATTACK, Rig, nonzero, suricata_settings, udp_flows

BYPASS = 'alert http any any -> any any (http.uri; content:"/bulk"; bypass; sid:2;)\n'
SSH_NEW_KEYS = bytes.fromhex("0000000c0a15") + bytes(10)


def bulk(flow, segments=100, data=b"x" * 1000):
    return [frame for _ in range(segments) for frame in (flow.reply(data), flow.send())]


def download(flow, segments=100):
    head = (
        flow.handshake(),
        [flow.request("/bulk"), flow.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999\r\n\r\n")],
    )
    return [*head[0], *head[1], *bulk(flow, segments)]


def tls_download(flow):
    start = [*flow.handshake(), flow.send(client_hello("a.example")), flow.reply(server_hello())]
    start += [
        flow.send(b"\x14\3\3\0\1\1" + encrypted(60)),
        flow.reply(encrypted(99)),
        flow.send(encrypted(99)),
    ]
    return start + bulk(flow, data=encrypted(1000))


def ssh_download(flow):
    start = [*flow.handshake(), flow.reply(b"SSH-2.0-b\r\n"), flow.send(b"SSH-2.0-a\r\n")]
    return [*start, flow.reply(SSH_NEW_KEYS), flow.send(SSH_NEW_KEYS), *bulk(flow)]


def replay(make, frames, rules=BYPASS + ATTACK, gap=0.0001, **config):
    appliance = make(rules, **config)
    summary = appliance.replay(write_pcap(appliance.folder / "in.pcap", frames, gap))
    return appliance, summary


def totals(records):
    flows = [record["flow"] for record in records]
    return tuple(
        sum(flow[f"{unit}_toserver"] + flow[f"{unit}_toclient"] for flow in flows)
        for unit in ("pkts", "bytes")
    )


def alerts(appliance):
    return [alert["alert"]["signature_id"] for alert in appliance.events("alert")]


TRIGGERS = {
    "keyword": (download, BYPASS, {}, "suricata"),
    "stream depth": (
        download,
        "",
        {"suricata": suricata_settings("stream.bypass=yes", "stream.reassembly.depth=8kb")},
        "suricata",
    ),
    "tls": (
        tls_download,
        "",
        {"suricata": suricata_settings("app-layer.protocols.tls.encryption-handling=bypass")},
        "suricata",
    ),
    "ssh": (
        ssh_download,
        "",
        {"suricata": suricata_settings("app-layer.protocols.ssh.encryption-handling=bypass")},
        "suricata",
    ),
    "after_packets": (download, "", {"bypass": {"after_packets": 10}}, "shunt"),
    "after_bytes": (download, "", {"bypass": {"after_bytes": "10KiB", "filter": "port 80"}}, "shunt"),
}


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.parametrize("trigger", TRIGGERS)
def test_each_trigger_stops_worker_packets_and_keeps_the_totals(make, trigger, mode):
    traffic, rules, config, cause = TRIGGERS[trigger]
    flow = Conversation("10.0.0.9")
    frames = traffic(flow) + flow.close()
    appliance, summary = replay(make, frames, rules, mode=mode, **config)

    assert summary["workers"][0]["packets"] < 50
    assert summary["causes"]["bypassed"] == {cause: len(frames) - summary["workers"][0]["packets"]}
    (record,) = appliance.events("flow")
    assert totals([record]) == (len(frames), sum(map(len, frames)))
    assert record["flow"]["pkts_toserver"] == sum(frame[29] == 9 for frame in frames)
    assert mode == "ids" or read_pcap(appliance.folder / "out.pcap") == frames


def test_a_flow_that_suricata_drops_is_blocked_in_the_table(make):
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/attack"), *bulk(flow)]
    appliance, summary = replay(make, frames)
    assert summary["causes"]["blocked"]["suricata"] > 180
    assert read_pcap(appliance.folder / "out.pcap") == frames[:3]
    assert totals(appliance.events("flow")) == (len(frames), sum(map(len, frames)))


def test_a_drop_outranks_a_bypass_on_the_same_packet(make):
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/attack/bulk"), *bulk(flow)]
    appliance, _ = replay(make, frames)
    assert read_pcap(appliance.folder / "out.pcap") == frames[:3]


def test_from_suricata_false_leaves_every_packet_to_suricata(make):
    _, summary = replay(make, download(Conversation()), bypass={"from_suricata": False})
    assert nonzero(summary["outcomes"]) == {"inspected_pass": summary["received"]}


def test_a_shunt_filter_limits_shunting_and_its_absence_is_warned_of(make):
    frames = download(Conversation())
    _, summary = replay(make, frames, "", bypass={"after_packets": 5, "filter": "port 443"})
    assert summary["outcomes"]["bypassed"] == 0
    assert "pad a connection" in make(bypass={"after_packets": 5}).run("--check").stderr


@pytest.mark.sanitized
def test_what_suricata_held_at_the_shunt_is_still_inspected(make):
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/attack"), *bulk(flow)]
    appliance, _ = replay(make, frames, mode="ids", bypass={"after_packets": 1})
    assert alerts(appliance) == [1]


def test_the_entry_outlives_suricatas_flow(make):
    rig = Rig(
        make,
        BYPASS,
        suricata=suricata_settings("flow-timeouts.tcp.bypassed=1", "flow-timeouts.tcp.emergency-bypassed=1"),
    )
    flow = Conversation()
    rig.connect(flow)
    rig.send(flow.request("/bulk"))
    wait_for(lambda: rig.appliance.events("flow"), "Suricata to forget the flow")
    assert rig.reply(flow.reply(b"still here"))["causes"]["bypassed"] == {"suricata": 1}


@pytest.mark.sanitized
def test_totals_survive_an_entry_that_ages_out_before_suricatas_flow(make):
    flow = Conversation()
    rig = Rig(make, BYPASS, flows={"closed_timeout": "1s"})
    rig.connect(flow)
    rig.send(flow.request("/bulk"))
    rig.send(*bulk(flow, 20), *flow.close())
    rig.appliance.wait_until(lambda status: status["flows"]["tracked"] == 0, "the entry to end")
    rig.send(udp_flows(1)[0].send())
    rig.appliance.stop()
    assert totals([record for record in rig.appliance.events("flow") if record["proto"] == "TCP"])[0] == 47


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.sanitized
def test_a_new_connection_on_the_same_ports_is_inspected(make, mode, closes):
    old, new = Conversation(), Conversation(sequence=[5_000_000, 7_000_000])
    first = download(old) + (old.close() if closes else [])
    appliance, _ = replay(make, first + new.http("/attack"), mode=mode)
    assert sorted(alerts(appliance)) == [1, 2]
    assert sorted(totals([record])[0] for record in appliance.events("flow")) == [9, len(first)]


def test_a_new_connection_that_races_the_bypass_verdict_is_inspected(make):
    rig = Rig(make, BYPASS + ATTACK)
    old, new = Conversation(), Conversation(sequence=[5_000_000, 7_000_000])
    rig.connect(old)
    rig.outside.pause(True)
    rig.outside.send([old.request("/bulk"), old.send(flags=RST), new.send(flags=SYN)])
    rig.outside.pause(False)
    rig.settle()
    rig.reply(new.reply(flags=SYN | ACK))
    assert rig.send(new.send(), new.request("/attack"))["outcomes"]["inspected_drop"] == 1


def test_what_was_dropped_just_before_a_shunt_does_not_pass_when_sent_again(make):
    flow = Conversation()
    start, attack = flow.handshake(), flow.send(b"evil")
    frames = [*start, attack, flow.send(b"fine"), *[attack] * 40]
    rule = 'drop tcp-pkt any any -> any any (content:"evil"; sid:1;)'
    appliance, _ = replay(make, frames, rule, bypass={"after_packets": 2})
    assert attack not in read_pcap(appliance.folder / "out.pcap")


def test_a_new_connection_does_not_inherit_a_block(make):
    rig = Rig(make, ATTACK)
    old, new = Conversation(), Conversation(sequence=[5_000_000, 7_000_000])
    rig.connect(old)
    rig.send(old.request("/attack"))
    rig.connect(new)
    rig.send(request := new.request("/fine"))
    assert rig.inside.frames[-1] == request


def test_forged_packets_neither_lift_a_block_nor_end_a_bypass(make):
    rig = Rig(make, BYPASS + ATTACK)
    for port, path, passes in ((1, "/attack", False), (2, "/bulk", True)):
        flow, forger = Conversation(client_port=port), Conversation(client_port=port, sequence=[77, 88])
        rig.connect(flow)
        rig.send(flow.request(path))
        for forged in (
            forger.send(flags=RST),
            forger.send(flags=SYN),
            forger.reply(flags=SYN | ACK),
            forger.reply(flags=RST | ACK),
        ):
            rig.send(forged)
        before = rig.settle()["workers"][0]["packets"]
        status = rig.send(more := flow.send(b"more"))
        assert (rig.inside.frames[-1] == more) == passes
        assert status["workers"][0]["packets"] == before


@pytest.mark.parametrize("tracking", [True, False])
def test_vlan_ids_count_as_they_do_in_suricata(make, tracking):
    flow = Conversation(wrap=tagged(0x123))
    frames = download(flow)
    flow.wrap = tagged(0x321)
    _, summary = replay(
        make,
        frames + bulk(flow, 500),
        mode="ids",
        suricata=suricata_settings(f"vlan.use-for-tracking={tracking}"),
    )
    assert summary["outcomes"]["bypassed"] > 180
    assert (summary["workers"][0]["packets"] > 1000) == tracking


@pytest.mark.parametrize(
    ("first", "second"), [(tagged(), vxlan()), (vxlan(7), vxlan(8)), (vxlan(), ENCAPSULATIONS["gre"][1])]
)
def test_a_bypassed_flows_headers_gain_nothing_in_another_tunnel(make, first, second):
    flow = Conversation(wrap=first)
    frames = download(flow)
    _, alone = replay(make, frames, mode="ids")
    flow.wrap = second
    _, summary = replay(make, [*frames, flow.send(b"smuggled")], mode="ids")
    assert summary["outcomes"]["bypassed"] > 180
    assert summary["flows"]["created"] == alone["flows"]["created"] + 1


def test_one_bypassed_flow_leaves_its_tunnel_inspected_and_has_true_totals(make):
    rules = BYPASS + ATTACK + "alert udp any any -> any 4789 (bypass; noalert; sid:3;)\n"
    frames = download(Conversation(wrap=vxlan()))
    appliance, summary = replay(
        make, frames + Conversation(client_port=2, wrap=vxlan()).http("/attack"), rules
    )
    assert summary["outcomes"]["bypassed"] > 180
    assert sorted(alerts(appliance)) == [1, 2]
    inner = download(Conversation())  # Suricata counts these from their IP headers on
    assert totals([record for record in appliance.events("flow") if record["src_port"] == 40000]) == (
        len(inner),
        sum(len(frame) - 14 for frame in inner),
    )


def test_fragments_of_a_bypassed_flow_are_inspected(make):
    flow = Conversation()
    frames = download(flow)
    pieces = [ethernet(piece) for piece in fragments(flow.packet(False, b"y" * 100), 64, 1)]
    (_, without), (_, summary) = replay(make, frames), replay(make, frames + pieces)
    assert abs(summary["outcomes"]["bypassed"] - without["outcomes"]["bypassed"]) <= 8
    assert summary["events"]["fragments"] == 2


def test_moving_to_bypass_reorders_at_most_once(make):
    rig = Rig(make, worker=["--bypass", "--delay", "1000"])
    flow = Conversation(protocol=UDP)
    frames = [flow.send(number.to_bytes(2)) for number in range(400)]
    for start in range(0, len(frames), 20):
        rig.outside.send(frames[start : start + 20])
        time.sleep(0.005)
    rig.settle()
    inspected = [seen.frame for seen in rig.seen()]
    assert inspected == frames[: len(inspected)] != frames
    for path in (inspected, frames[len(inspected) :]):
        assert [frame for frame in rig.inside.frames if frame in path] == path


def test_a_full_table_inspects_new_flows_and_keeps_its_entries(make):
    rig = Rig(make, worker=["--bypass"], flows={"capacity": 64})
    for flow in udp_flows(64):
        rig.outside.send([flow.send(), flow.reply()])
    before = rig.settle()
    after = rig.send(*(flow.send() for flow in udp_flows(10, 100)))
    assert (
        after["events"]["untracked"]
        == after["outcomes"]["inspected_pass"] - before["outcomes"]["inspected_pass"]
        == 10
    )
    assert after["flows"]["bypassed"] == 64


def test_a_syn_flood_evicts_neither_bypassed_nor_blocked_flows(make):
    rig = Rig(make, BYPASS + ATTACK, flows={"capacity": 256})
    for port, path in ((1, "/attack"), (2, "/bulk")):
        rig.connect(flow := Conversation(client_port=port))
        rig.send(flow.request(path))
    flows = rig.send(*(Conversation(address(n)).send(flags=SYN) for n in range(1000)))["flows"]
    assert (flows["blocked"], flows["bypassed"], flows["openings"]) == (1, 1, 64)


@pytest.mark.sanitized
@pytest.mark.threaded
def test_orders_act_on_tracked_flows_and_for_a_time_on_new_ones(make):
    rig = Rig(make, worker=[])
    ask = rig.appliance.ask
    light, heavy, later, last = udp_flows(4)
    rig.send(light.send(), heavy.send(bytes(500)), heavy.reply(bytes(100)))
    first, second = ask("flows")["flows"]
    assert (
        first["src_ip"],
        first["bytes_toserver"],
        first["pkts_toclient"],
        first["state"],
        first["instance"],
    ) == (heavy.client, 542, 1, "inspected", 0)
    assert second["state"] == "opening"

    assert (
        ask("block", "host", light.client)["flows"]
        == ask("bypass", f"src host {heavy.server} and dst host {heavy.client}")["flows"]
        == 1
    )
    causes = rig.send(light.send(), heavy.send())["causes"]
    assert causes["blocked"] == causes["bypassed"] == {"operator": 1}
    assert "blocked" in rig.appliance.ctl("flows", "host", light.client).stdout

    assert ask("release", "udp")["flows"] == 2
    ask("block", "udp port 5000", "--for", "2s")
    assert rig.send(later.send())["outcomes"]["blocked"] == 2
    rig.appliance.wait_until(lambda status: not status["orders"], "the order to run out")
    # A scan of the table then frees the order's flows. A command that matches no flow waits for its turn.
    ask("release", "host 203.0.113.1")
    assert rig.send(later.send(), last.send())["outcomes"]["blocked"] == 2


def test_bad_orders_are_refused_with_their_cause(make):
    appliance = Rig(make, worker=False, mode="inline-ids").appliance
    for arguments, words in (
        (["bypass", "port eighty"], "eighty"),
        (["bypass", "host www.example.test"], "not an address"),
        (["bypass", "tcp", "--for", "soon"], "--for takes a time"),
        (["block", "tcp"], 'not "ips"'),
        (["flows", "--limit", "many"], "--limit"),
    ):
        result = appliance.ctl(*arguments)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr


def two_tunnels(packet, reply):
    return vxlan(8 if reply else 7)(packet, reply)


@pytest.mark.sanitized
@pytest.mark.parametrize(("path", "outcome"), [("/attack", "blocked"), ("/bulk", "bypassed")])
def test_a_tunnel_for_each_direction_makes_no_difference(make, tmp_path, path, outcome):
    results = []
    for wrap in (vxlan(7), two_tunnels):
        flow = Conversation(wrap=wrap)
        capture = write_pcap(
            tmp_path / "in.pcap", [*flow.handshake(), flow.request(path), *bulk(flow)], gap=1
        )
        appliance = make(ATTACK + BYPASS)
        outcomes = appliance.replay(capture)["outcomes"]
        (record,) = (event["flow"] for event in appliance.events("flow") if event["proto"] == "TCP")
        results.append((outcomes[outcome] > 180, record["pkts_toserver"], record["pkts_toclient"]))
        assert outcome == "bypassed" or outcomes["bypassed"] == 0
    assert results == [(True, 103, 101)] * 2


def test_duplicates_of_a_handshake_and_of_a_fragment_pass(make):
    rig = Rig(make, BYPASS)
    flow = Conversation()
    syn, syn_ack, _ = Conversation().handshake()
    rig.connect(flow)
    rig.send(flow.request("/bulk"))
    rig.send(syn)
    rig.reply(syn_ack)
    pieces = [ethernet(piece) for piece in fragments(udp_flows(1)[0].packet(False, bytes(100)), 64, 1)]
    status = rig.send(flow.send(b"more"), *pieces, pieces[-1])
    assert set(nonzero(status["outcomes"])) == {"inspected_pass", "bypassed"}
