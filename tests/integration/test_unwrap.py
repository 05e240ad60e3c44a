"""normalize.unwrap: tunnels that Suricata cannot read alone."""

import json

import pytest

from harness.compare import REPEATABLE, assert_same_events
from harness.frames import UDP, Conversation, ethernet, fragments, plain, read_pcap, write_pcap
from harness.layers import vxlan_packet
from harness.wrappers import PDU_SESSION, UNWRAP_ALL, WRAPPERS, erspan3, gtp_u, over_udp
from support import (
    ATTACK,
    Rig,
    conversations,
    explain,
    identities,
    nonzero,
    query,
    run,
    run_suricata,
    split_attack,
)

GTP_U = gtp_u()


def traffic(version, wrap):
    """Honest connections, and after them the attacks, whose last two packets must not pass."""
    flows = conversations(60, version, wrap)
    honest = [frame for flow in flows[:30] for frame in flow.http("/")]
    return honest + [frame for step in zip(*map(split_attack, flows[30:]), strict=True) for frame in step]


@pytest.mark.parametrize("name", WRAPPERS)
def test_wrapped_traffic_gives_stock_suricatas_events_for_the_bare_traffic(make, tmp_path, name):
    version, wrap = WRAPPERS[name]
    frames = traffic(version, wrap)
    appliance = make(
        ATTACK,
        normalize={"unwrap": [name.split()[0]]},
        suricata={"threads": 3, "args": ["-S", "test.rules", *REPEATABLE]},
    )
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    bare = write_pcap(tmp_path / "bare.pcap", traffic(version, plain))
    rules = appliance.folder / "test.rules"
    stock = run_suricata(bare, rules, tmp_path / "stock", "--simulate-ips", *REPEATABLE)

    assert_same_events(appliance.events(), stock)
    assert len(appliance.events("alert")) == 30
    assert read_pcap(appliance.folder / "out.pcap") == frames[:-60]
    assert all(worker["packets"] for worker in summary["workers"])
    assert nonzero(summary["malformed"] | summary["not_unwrapped"]) == {}


# The bits that a receiver must ignore, by their offset in the frame.
RESERVED_BITS = {
    "gre-in-udp": {42: 0x03, 43: 0xF8},
    "erspan3": {34: 0x03, 35: 0xF8},  # of its GRE header
    "gtp-u": {42: 0x08},
    "l2tp 2": {42: 0x34, 43: 0xF0},
    "l2tp 3": {42: 0x7F, 43: 0xF0, 44: 0xFF, 45: 0xFF},
    "capwap": {45: 0x07, 49: 0x07},
    "802.1br": {16: 0xC0},
}


def test_no_reserved_bit_hides_what_a_tunnel_carries(make, tmp_path):
    def with_bit(wrap, at, bit):
        def wrap_and_set(packet, reply):
            frame = bytearray(wrap(packet, reply))
            frame[at] |= bit
            return bytes(frame)

        return wrap_and_set

    bits = [
        (name, at, 1 << shift)
        for name, masks in RESERVED_BITS.items()
        for at, mask in masks.items()
        for shift in range(8)
        if mask >> shift & 1
    ]
    frames = []
    for port, (name, at, bit) in enumerate(bits, 2000):
        frames += split_attack(Conversation(client_port=port, wrap=with_bit(WRAPPERS[name][1], at, bit)))
    appliance = make(ATTACK, normalize=UNWRAP_ALL)
    appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    alerted = {alert["src_port"] for alert in appliance.events("alert")}
    assert [each for port, each in enumerate(bits, 2000) if port not in alerted] == []


def test_tunnels_of_both_kinds_may_be_nested(make, tmp_path):
    def gtp_in_vxlan(packet, reply):
        return ethernet(vxlan_packet(GTP_U(packet, reply)[14:], reply))

    def vxlan_in_erspan(packet, reply):
        return erspan3()(vxlan_packet(packet, reply), reply)

    def gtp_in_erspan(packet, reply):
        return erspan3()(GTP_U(packet, reply)[14:], reply)

    wraps = (gtp_in_vxlan, vxlan_in_erspan, gtp_in_erspan)
    flows = [split_attack(Conversation(client_port=port, wrap=wrap)) for port, wrap in enumerate(wraps, 2000)]
    appliance = make(ATTACK, normalize=UNWRAP_ALL)
    appliance.replay(write_pcap(tmp_path / "in.pcap", [frame for flow in flows for frame in flow]))
    assert sorted(alert["src_port"] for alert in appliance.events("alert")) == [2000, 2001, 2002]
    assert read_pcap(appliance.folder / "out.pcap") == [frame for flow in flows for frame in flow[:5]]


@pytest.mark.sanitized
def test_on_ports_an_attack_in_each_tunnel_is_dropped_and_the_rest_leaves_unchanged(make):
    rig = Rig(make, ATTACK, normalize=UNWRAP_ALL)
    passed = []
    for port, (version, wrap) in enumerate(WRAPPERS.values(), 2000):
        [flow] = conversations(1, version, wrap)
        flow.client_port = port
        frames = [*flow.handshake(), flow.request("/attack")]
        rig.send(*frames)
        passed += frames[:3]
    assert rig.inside.frames == passed
    assert rig.appliance.stop()["outcomes"]["inspected_drop"] == len(WRAPPERS)


def test_a_segment_that_suricata_would_rewrite_is_dropped(make, tmp_path):
    flow = Conversation(server_port=7777, wrap=GTP_U)
    frames = [*flow.handshake(), flow.send(b"honest")]
    flow.sequence[0] -= 6
    again = flow.send(b"honest")
    flow.sequence[0] -= 6
    appliance = make(normalize=UNWRAP_ALL)
    appliance.replay(write_pcap(tmp_path / "in.pcap", [*frames, again, flow.send(b"evader")]))
    assert read_pcap(appliance.folder / "out.pcap") == [*frames, again]


def test_another_worker_gets_whole_frames_placed_by_the_inner_packet(make):
    rig = Rig(make, worker=[], normalize=UNWRAP_ALL, suricata={"threads": 4})
    flows = conversations(40, 4, GTP_U)
    rig.send(*(frames := [frame for flow in flows for frame in flow.handshake()]))
    assert sorted(seen.frame for seen in rig.seen()) == sorted(frames)
    threads = rig.threads_by(lambda frame: min(frame[70:72], frame[72:74], key=lambda port: port == b"\0P"))
    assert [len(each) for each in threads.values()] == [1] * 40 and len(set().union(*threads.values())) > 2


def test_the_recorder_keeps_the_tunnel_and_an_alert_finds_its_packets(make, tmp_path):
    wanted, other = (Conversation(client_port=port, wrap=GTP_U).http("/attack" * port) for port in (1, 0))
    record = {"dir": "capture", "max_size": "100MiB"}
    appliance = make(ATTACK, mode="ids", normalize=UNWRAP_ALL, record=record)
    appliance.replay(write_pcap(tmp_path / "in.pcap", other + wanted))
    [alert] = appliance.events("alert")
    assert query(appliance, "--eve", event=json.dumps(alert))[0] == wanted


def test_fragments_inside_a_tunnel_are_inspected_and_those_of_the_tunnel_are_counted(make, tmp_path):
    inside, outside = (Conversation(client_port=port, wrap=GTP_U) for port in (2000, 2001))
    request = b"GET /attack HTTP/1.1\r\nHost: example.test\r\n\r\n"
    frames = inside.handshake() + outside.handshake()
    frames += [GTP_U(piece, False) for piece in fragments(inside.packet(False, request), 24, 1)[::-1]]
    frames += [ethernet(piece) for piece in fragments(outside.send(request)[14:], 48, 2)]
    rules = ATTACK + 'alert udp any any -> any 2152 (content:"/attack"; sid:2;)\n'
    appliance = make(rules, normalize=UNWRAP_ALL, suricata={"threads": 3})
    summary = appliance.replay(capture := write_pcap(tmp_path / "in.pcap", frames))
    alerts = {(alert["alert"]["signature_id"], alert["src_port"]) for alert in appliance.events("alert")}
    assert alerts == {(1, 2000), (2, 2152)}
    assert summary["events"]["wrapped_fragments"] == 1
    assert any("came in fragments" in line for line in explain(capture, "--config", appliance.path)["advice"])


@pytest.mark.sanitized
def test_a_tunnels_fragments_do_not_escape_a_block_on_what_it_carries(make):
    rig = Rig(make, worker=[], normalize=UNWRAP_ALL, rule=[{"action": "block", "filter": "host 10.0.0.9"}])
    blocked, allowed = (
        [
            *map(
                ethernet,
                fragments(Conversation(client, protocol=UDP, wrap=GTP_U).send(bytes(1472))[14:], 1480, n),
            )
        ]
        for n, client in enumerate(["10.0.0.9", "10.0.0.1"])
    )
    rig.send(*blocked, *allowed)
    assert rig.inside.frames == allowed
    assert "came in fragments" in rig.appliance.ctl("status").stdout


@pytest.mark.sanitized
def test_a_broken_or_too_deep_tunnel_is_counted_and_inspected_as_it_is(make, tmp_path):
    packet = Conversation(protocol=UDP).packet(False, b"/attack")
    header = gtp_u((PDU_SESSION,))(packet, False)[42:58]
    frames = [
        over_udp(2152, header[:12] + b"\0" + header[13:] + packet, False),  # an extension of no length
        over_udp(2152, header + b"\x41" + packet[1:], False),  # an inner header that is too short
        GTP_U(GTP_U(GTP_U(packet, False)[14:], False)[14:], False),
    ]
    rules = 'drop udp any any -> any 2152 (content:"/attack"; sid:1;)\n'
    appliance = make(rules, normalize=UNWRAP_ALL, balance={"tunnel_depth": 2})
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert nonzero(summary["malformed"]) == {"bad_header": 2, "too_deep": 1}
    assert read_pcap(appliance.folder / "out.pcap") == []


def test_a_tunnel_that_is_not_unwrapped_is_named_with_the_setting(make, tmp_path):
    frames = [
        frame
        for version, wrap in WRAPPERS.values()
        for frame in conversations(1, version, wrap)[0].http("/attack")
    ]
    capture = write_pcap(tmp_path / "in.pcap", frames)
    rig = Rig(make, ATTACK, mode="inline-ids")
    counts = rig.send(*frames)["not_unwrapped"]
    assert sorted(nonzero(counts)) == UNWRAP_ALL["unwrap"] and sum(counts.values()) == len(frames)
    report = explain(capture)
    assert report["not_unwrapped"] == counts and report["suggestions"]["ports"] == []
    for text in (rig.appliance.ctl("status").stdout, run("idslbctl", "explain", capture).stdout):
        assert all(f'add "{name}" to normalize.unwrap' in text for name in counts)
    assert not any("bypass" in line for line in report["advice"])

    rig.appliance.stop()
    stock = run_suricata(capture, rig.appliance.folder / "test.rules", tmp_path / "stock")
    assert identities(rig.appliance.events()) == identities(stock)


def test_a_misspelt_tunnel_is_refused_with_the_choices(make):
    result = make(normalize={"unwrap": ["gtpu"]}).run("--check")
    assert result.returncode == 2 and "gtp-u, erspan3" in result.stderr
