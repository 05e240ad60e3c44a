"""What Suricata could not read or has dropped for a memcap, silent ports, and the ports' losses."""

import json
import time

import pytest

from harness.appliance import CHECKOUT, wait_for
from harness.frames import (
    ACK,
    FIN,
    PSH,
    RST,
    SYN,
    UDP,
    Conversation,
    address,
    ethernet,
    fragments,
    write_pcap,
)
from support import ATTACK, Rig, holds, nonzero, run, run_suricata, suricata_settings, suricatasc, udp_flows

COUNT = 20
PICK_UP = {"worker_down": "pass", "existing_connections": "inspect"}
NO_PICK_UP = {"existing_connections": "pass"}


def connections(count=COUNT, first=0, **options):
    return [Conversation(address(n), client_port=2000 + n, **options) for n in range(first, first + count)]


def damaged(frame):
    """With a wrong TCP checksum."""
    return frame[:50] + bytes([frame[50] ^ 0x11]) + frame[51:]


def is_from_client(frame):
    return frame[36:38] == b"\0\x50"


def as_it_is(frames):
    return frames


def bad_checksums(frames):
    return [damaged(frame) for frame in frames]


def bad_data_checksums(frames):
    return [damaged(frame) if len(frame) > 54 else frame for frame in frames]


def client_only(frames):
    return [frame for frame in frames if is_from_client(frame)]


def server_only(frames):
    return [frame for frame in frames if not is_from_client(frame)]


def without_start(frames):
    return frames[2:]


def attacks(view, count=COUNT):
    return [frame for flow in connections(count) for frame in view(flow.http("/attack"))]


def unread(status):
    return nonzero(status["unread"]["reasons"])


def reasons_of_flows(appliance):
    return {flow["unread"] for flow in appliance.ask("flows")["flows"]}


def play(rig, frames):
    """Each frame comes in by its sender's port, once those before it are through."""
    status = None
    for frame in frames:
        status = rig.send(frame) if is_from_client(frame) else rig.reply(frame)
    return status


@pytest.mark.parametrize(
    ("view", "settings", "reasons"),
    [
        (as_it_is, [], {}),
        (bad_checksums, [], {"bad_checksum": 2 * COUNT}),
        (bad_data_checksums, [], {"bad_checksum": 2 * COUNT}),
        (bad_checksums, ["stream.checksum-validation=no"], {}),
        (client_only, [], {"no_session": COUNT}),
        (client_only, ["stream.async-oneside=true"], {}),
        (server_only, [], {"no_session": COUNT}),
        (without_start, [], {"no_session": 2 * COUNT}),
        (without_start, ["stream.midstream=true"], {}),
    ],
)
def test_payload_is_unread_exactly_where_stock_suricata_misses_the_attack(
    make, tmp_path, view, settings, reasons
):
    capture = write_pcap(tmp_path / "in.pcap", attacks(view))
    appliance = make(ATTACK, mode="ids", suricata=suricata_settings(*settings))
    summary = appliance.replay(capture)
    options = ["-k", "all"] if not settings else suricata_settings(*settings)["args"][2:]
    stock = run_suricata(capture, appliance.folder / "test.rules", tmp_path / "stock", *options)
    assert sum(event["event_type"] == "alert" for event in stock) == (0 if reasons else COUNT)
    assert unread(summary) == reasons
    assert summary["conditions"]["traffic_unread"] == bool(reasons)
    assert summary["outcomes"]["inspected_pass"] == summary["received"]


def test_unread_traffic_shows_everywhere_with_its_remedy_until_it_ends(make):
    rig = Rig(make, ATTACK, mode="ids")
    appliance = rig.appliance
    frames = attacks(bad_checksums)
    status = rig.send(*frames)
    assert status["unread"]["bytes"] == sum(len(frame) - 54 for frame in frames)
    assert (status["health"]["state"], status["recent"]["unread_percent"]) == ("degraded", 100)
    assert "stream.checksum-validation" in status["health"]["problems"][0]
    assert "bad_checksum 40" in appliance.ctl("status").stdout
    assert "bad_checksum" in appliance.ctl("flows").stdout
    rig.send(*frames)
    assert "Unread lately: 100% of the payload" in appliance.ctl("top").stdout
    assert holds(appliance, "traffic_unread", False)["health"]["state"] == "ok"


@pytest.mark.parametrize("fast_lane", ["on", "off"])
def test_the_share_is_of_all_payload_and_a_flow_shows_its_latest_reason(make, fast_lane):
    suricata = suricata_settings("stream.reassembly.depth=4096") | {"fast_lane": fast_lane}
    rig = Rig(make, ATTACK, mode="ids", suricata=suricata)
    flow = Conversation()
    rig.send(*flow.handshake())

    def download(good, bad):
        frames = [frame for _ in range(good) for frame in (flow.reply(bytes(1000)), flow.send())]
        for _ in range(bad):
            frames.append(damaged(flow.reply(bytes(1000))))
            flow.sequence[1] -= 1000
        return rig.send(*frames)

    status = download(288, 12)
    assert (status["recent"]["unread_percent"], status["health"]["state"]) == (4, "ok")
    assert (status["fast_lane"]["packets"] > 500) == (fast_lane == "on")
    assert reasons_of_flows(rig.appliance) == {"bad_checksum"}
    assert download(0, 12)["conditions"]["traffic_unread"]
    assert unread(download(1, 0)) == {"bad_checksum": 24}
    assert reasons_of_flows(rig.appliance) == {None}


@pytest.mark.parametrize(
    ("mode", "failure"), [("ids", {}), ("ids", PICK_UP), ("ids", NO_PICK_UP), ("ips", PICK_UP)]
)
def test_scans_and_backscatter_leave_an_idle_sensor_healthy(make, mode, failure):
    rig = Rig(make, ATTACK, mode=mode, failure=failure)
    frames = []
    kinds = (SYN, SYN | ACK, ACK, PSH | ACK, FIN | ACK, FIN, RST, RST | ACK, 0)
    for number, flags in enumerate(kinds):
        for size, flow in zip([0, 300] * 15, connections(30, 30 * number), strict=True):
            probe = flow.send(bytes(size), flags)
            frames += [probe, probe, damaged(probe), probe]
    probes = [flow.send(b"probe") for flow in udp_flows(30)]
    status = rig.send(*frames, *probes, *(frame[:40] + b"\1\1" + frame[42:] for frame in probes))
    assert status["unread"]["reasons"]["no_session"] > 100
    assert (status["recent"]["unread_percent"], status["conditions"]["traffic_unread"]) == (0, False)


def test_a_session_that_waits_for_acknowledgements_that_are_not_tapped_is_unread(make, tmp_path):
    flow = Conversation()
    capture = write_pcap(tmp_path / "in.pcap", [flow.request("/") for _ in range(30)], gap=0.1)
    summary = make(ATTACK, mode="ids", suricata=suricata_settings("stream.midstream=true")).replay(capture)
    assert unread(summary) == {"no_session": 20}
    assert "stream.async-oneside" in summary["health"]["problems"][0]


def exchanges(flow, request, answer, count):
    """As an IDS sees them, with each message acknowledged."""
    return [
        frame
        for _ in range(count)
        for frame in (flow.send(request), flow.reply(), flow.reply(answer), flow.send())
    ]


def test_a_download_that_was_picked_up_is_unread_until_the_next_request(make):
    rig = Rig(make, ATTACK, mode="ids", failure=PICK_UP)
    flow = Conversation()
    status = rig.send(*(frame for _ in range(30) for frame in (flow.reply(b"x" * 1000), flow.send())))
    lost = unread(status)
    assert list(lost) == ["parser_lost"]
    assert status["conditions"]["traffic_unread"]
    assert reasons_of_flows(rig.appliance) == {"parser_lost"}
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    assert unread(rig.send(*exchanges(flow, b"GET /attack HTTP/1.1\r\nHost: a\r\n\r\n", answer, 5))) == lost
    assert reasons_of_flows(rig.appliance) == {None}
    wait_for(lambda: rig.appliance.events("alert"), "the alert")


def test_a_download_that_was_picked_up_counts_as_read_past_the_depth(make):
    suricata = suricata_settings("stream.reassembly.depth=10000")
    rig = Rig(make, ATTACK, mode="ids", failure=PICK_UP, suricata=suricata)
    flow = Conversation()
    status = rig.send(*(frame for _ in range(100) for frame in (flow.reply(b"x" * 1000), flow.send())))
    assert 0 < status["unread"]["bytes"] <= 10000
    assert reasons_of_flows(rig.appliance) == {None}


def test_a_parser_that_is_lost_for_good_stays_unread(make, tmp_path):
    """Suricata's own pick-up does not try again."""
    flow = Conversation()
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    frames = exchanges(flow, b"x" * 500, answer, 1)
    frames += exchanges(flow, b"GET /attack HTTP/1.1\r\nHost: a\r\n\r\n", answer, COUNT)
    appliance = make(ATTACK, mode="ids", suricata=suricata_settings("stream.midstream=true"))
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert appliance.events("alert") == []
    assert unread(summary)["parser_lost"] >= 2 * COUNT
    assert summary["conditions"]["traffic_unread"]


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_old_connections_that_no_parser_would_hold_count_as_read(make, mode):
    rig = Rig(make, ATTACK, mode=mode, failure=PICK_UP)
    unknown, encrypted = connections(2)
    record = b"\x17\3\3\1\0" + b"x" * 256

    def talk(count):
        stream = [frame for _ in range(count) for frame in (encrypted.reply(record), encrypted.send())]
        return play(rig, exchanges(unknown, b"?" * 200, b"!" * 200, count) + stream)

    first = talk(3)
    later = talk(4)
    assert later["unread"] == first["unread"]
    assert (later["outcomes"]["inspected_drop"], later["conditions"]["traffic_unread"]) == (0, False)
    assert reasons_of_flows(rig.appliance) == {None}


def fill_sessions():
    flows = connections(6000)
    return [flow.send(flags=SYN) for flow in flows] + [flow.request("/") for flow in flows[-COUNT:]]


def fill_reassembly():
    """Each segment lies behind a gap, so that Suricata must keep it."""
    frames = []
    for flow in connections(40):
        frames += flow.handshake()
        flow.sequence[0] += 1
        frames += [flow.send(bytes(1400)) for _ in range(20)]
    return frames


def fill_flows():
    return [flow.send(b"query") for flow in udp_flows(4000)]


def fill_defrag():
    packets = (flow.packet(False, bytes(400)) for flow in connections(2000, protocol=UDP))
    return [ethernet(fragments(packet, 200, 7)[0]) for packet in packets]


MEMCAPS = {
    "stream": (fill_sessions, ["stream.memcap=512kb"]),
    "reassembly": (
        fill_reassembly,
        ["stream.reassembly.memcap=512kb", "stream.reassembly.segment-prealloc=16"],
    ),
    "flow": (fill_flows, ["flow.memcap=256kb", "flow.hash-size=1024"]),
    "defrag": (fill_defrag, ["defrag.memcap=128kb"]),
}


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.parametrize("memcap", list(MEMCAPS))
def test_a_memcap_that_is_reached_is_reported(make, tmp_path, memcap, mode):
    fill, settings = MEMCAPS[memcap]
    appliance = make(ATTACK, mode=mode, suricata=suricata_settings(*settings))
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", fill(), gap=0.00001))
    # Suricata makes room for a fragment by forgetting an earlier one.
    drops = mode == "ips" and memcap != "defrag"
    assert summary["conditions"]["suricata_dropping"] == drops
    if not drops:
        assert list(unread(summary)) == ["memcap"]
        assert unread(summary)["memcap"] >= COUNT
        assert summary["conditions"]["traffic_unread"]
    else:
        assert list(nonzero(summary["memcap_drops"])) == [memcap]
        assert settings[0].partition("=")[0] in summary["health"]["problems"][-1]


def test_a_silent_port_is_named_until_it_receives_or_a_reload_allows_it(make):
    rig = Rig(make, worker=[], mode="ids")
    appliance = rig.appliance
    outside, inside = appliance.config["port"]

    def allow(silence):
        appliance.configure(port=[outside | {"silent_after": silence}, inside])
        assert appliance.ask("reload")["needs_restart"] == []

    assert appliance.status()["health"]["state"] == "ok"
    allow("2s")
    (problem,) = holds(appliance, "port_silent")["health"]["problems"]
    assert problem.startswith('port "outside" has received nothing for 2s')
    heard = time.monotonic()
    assert rig.send(udp_flows(1)[0].send())["health"]["state"] == "ok"
    holds(appliance, "port_silent")
    assert time.monotonic() - heard >= 2
    allow("off")
    assert appliance.status()["health"]["state"] == "ok"


@pytest.mark.slow
def test_suricatas_drop_counters_have_each_packet_that_a_port_lost_once(make, public_folder):
    path = public_folder / "command.socket"
    suricata = suricata_settings(f"unix-command.filename={path}") | {"instances": 2, "threads": 2}
    rig = Rig(make, ATTACK, model="mlx5", mode="ids", suricata=suricata)
    frames = [flow.send() for flow in udp_flows(40)]
    for wire, place, count in [(rig.outside, "port_buffer", 30), (rig.inside, "bad_crc", 7)]:
        wire.lose_at(place)
        wire.send(frames[:count])
        wire.lose_at(None)
    assert rig.send(*frames)["losses"]["nic"] == 37

    def counts(name):
        answer = suricatasc(path, f"iface-stat {name}")["message"]
        return answer["pkts"], answer["drop"]

    def capture():
        answer = suricatasc(path, "dump-counters")
        return answer["return"] == "OK" and answer["message"]["capture"]

    wait_for(lambda: capture() == {"kernel_packets": 77, "kernel_drops": 37}, "Suricata's stats")
    assert [counts(name) for name in (rig.appliance.name, "outside", "inside")] == [
        (77, 37),
        (70, 30),
        (7, 7),
    ]
    rig.appliance.ask("restart-workers")
    rig.send(*frames)
    wait_for(lambda: capture() == {"kernel_packets": 40, "kernel_drops": 0}, "the new processes' stats")


def test_the_alert_for_an_appliance_that_is_gone_holds_until_it_is_back(tmp_path):
    def target(name):
        return f'{{job="sensors", instance="{name}"}}'

    series = {
        "idslb_uptime_seconds" + target("back"): "1+60x5 stale _x300 1+60x100",
        "up" + target("back"): "1x5 0x300 1x100",
        "idslb_uptime_seconds" + target("removed"): "1+60x5 stale",
        "up" + target("removed"): "1x5 0x100 stale",
        "up" + target("another exporter"): "0x400",
    }
    firing = {"3m": [], "10m": ["back", "removed"], "90m": ["back", "removed"], "5h": ["back"], "320m": []}
    checks = [
        {
            "eval_time": when,
            "expr": 'count by (instance) (ALERTS{alertname="IdslbGone", alertstate="firing"})',
            "exp_samples": [{"labels": f'{{instance="{name}"}}', "value": 1} for name in names],
        }
        for when, names in firing.items()
    ]
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
    rules = str(CHECKOUT / "conf/monitoring/alerts.yml")
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [rules], "tests": [test]}))
    result = run("promtool", "test", "rules", tmp_path / "test.yml")
    assert result.returncode == 0, result.stdout + result.stderr
