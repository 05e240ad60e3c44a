"""Connections that are older than their Suricata."""

import os
import signal

import pytest

from harness.frames import ACK, RST, UDP, Conversation, address, dns_query, fragments, write_pcap
from harness.hellos import client_hello, sized
from harness.rules import event_rules
from support import ATTACK, DNS_ATTACK, Rig, identities, run_suricata, suricata_settings

pytestmark = pytest.mark.sanitized
PASS = {"worker_down": "pass"}
# An operator who drops on every stream and parser event.
STRICT = event_rules().replace("\nalert pkthdr", "\n#").replace("\nalert tcp", "\ndrop tcp")
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
BAD_REQUEST = b"GET /attack HTTP/1.1\r\nHost: example.test\r\n\r\n"
UPLOAD = b"POST / HTTP/1.1\r\nContent-Length: 3000\r\n\r\n" + b"a" * 1000
MORE_ATTACKS = (
    'drop tls any any -> any any (tls.sni; content:"attack"; sid:3;)\n'
    'drop http any any -> any any (http.stat_msg; content:"Attack"; sid:4;)\n'
)
CLIENT, SERVER = False, True
# What is sent after the worker has missed the start. The last is the attack.
REMAINDERS = {
    "an idle connection": [(CLIENT, BAD_REQUEST)],
    "the server speaks first": [(SERVER, b""), (SERVER, b"rest of a download"), (CLIENT, BAD_REQUEST)],
    "inside a header": [(CLIENT, b"st: example.test\r\n\r\n"), (SERVER, ANSWER), (CLIENT, BAD_REQUEST)],
    "inside an upload": [
        (CLIENT, b"a" * 1000),
        (CLIENT, b"a" * 1000),
        (SERVER, ANSWER),
        (CLIENT, BAD_REQUEST),
    ],
    "several turns that no parser knows": [
        *[(CLIENT, b"\xff" * 100), (SERVER, b"\xfe" * 100)] * 3,
        (CLIENT, BAD_REQUEST),
    ],
    "a request in small pieces": [
        (CLIENT, b"a" * 1000),
        (SERVER, ANSWER),
        *((CLIENT, piece) for piece in (BAD_REQUEST[:1], BAD_REQUEST[1:3], BAD_REQUEST[3:])),
    ],
    "a download that looks like a request": [
        (SERVER, b"GET / HTTP/1.1\r\n\r\n"),
        (CLIENT, BAD_REQUEST),
    ],
    "an attack in the answer": [(CLIENT, b"a" * 1000), (SERVER, b"HTTP/1.1 200 Attack\r\n\r\n")],
    "TLS": [(SERVER, b""), (CLIENT, client_hello("attack.test"))],
    "DNS": [(CLIENT, sized(2, dns_query("attack.test"))[:2]), (CLIENT, dns_query("attack.test"))],
}


def crash(appliance):
    os.kill(pid := appliance.status()["instances"][0]["pid"], signal.SIGKILL)
    appliance.wait_until(lambda status: status["instances"][0]["pid"] != pid, "the death")
    appliance.wait_for_workers()


def freeze(appliance):
    os.kill(pid := appliance.status()["instances"][0]["pid"], signal.SIGSTOP)
    appliance.wait_until(lambda status: status["events"]["freezes"], "the freeze")
    os.kill(pid, signal.SIGCONT)
    appliance.wait_for_workers()


def restart(appliance):
    appliance.stop()
    appliance.start()


def end_drain(appliance):
    appliance.ask("restart-workers", "--drain", "0.1s")


@pytest.mark.parametrize("event", [crash, freeze, restart, end_drain])
def test_old_connections_go_on_and_their_attacks_are_blocked(inline, network, event):
    network.serve_keep_alive()
    appliance = inline(ATTACK, failure=PASS)
    idle, busy = network.connect(4), network.connect(2)
    busy.order("get", "/for/5", 60)
    event(appliance)
    assert idle.get("/attack", 1) == ["TimeoutError"] * 4
    assert all(isinstance(size, int) for size in busy.answer())
    assert busy.get("/") == [5, 5]
    assert busy.get("/attack", 1) == ["TimeoutError"] * 2
    assert appliance.status()["flows"]["orphaned"] == 0


def test_an_inline_ids_alerts_on_old_connections_after_a_restart(inline, network):
    network.serve_keep_alive()
    appliance = inline(ATTACK, mode="inline-ids")
    idle, busy = network.connect(4), network.connect(2)
    busy.order("get", "/for/5", 60)
    restart(appliance)
    assert all(isinstance(size, int) for size in busy.answer())
    appliance.settled(0)  # an IDS cannot slow the downloads, and sheds while they fill its worker
    idle.get("/attack")
    busy.get("/attack")
    appliance.stop()
    assert len({alert["src_port"] for alert in appliance.events("alert")}) == 6


def alerted_ports(appliance):
    appliance.stop()
    return {alert["flow"]["src_port"] for alert in appliance.events("alert")}


@pytest.mark.parametrize("midstream", ["no", "yes"])
@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_the_client_is_found_from_the_data_at_any_turn(make, mode, midstream):
    suricata = suricata_settings(f"stream.midstream={midstream}")
    rig = Rig(make, ATTACK + DNS_ATTACK + MORE_ATTACKS, mode=mode, failure=PASS, suricata=suricata)
    names, passed = {}, []
    for number, (name, remainder) in enumerate(REMAINDERS.items()):
        # Suricata's probe for port 23 takes any data for telnet.
        for client_port in (1000, 50000, *([23] if name != "DNS" else [])):
            flow = Conversation(address(number), "10.0.0.2", client_port, 53 if name == "DNS" else 8080)
            names[flow.client, client_port] = name
            for is_reply, data in remainder:
                (rig.reply if is_reply else rig.send)(last := (flow.reply if is_reply else flow.send)(data))
            passed += [name] if last in rig.inside.frames + rig.outside.frames else []
    rig.appliance.stop()
    alerted = {
        (alert["flow"]["src_ip"], alert["flow"]["src_port"]) for alert in rig.appliance.events("alert")
    }
    assert ([(client, name) for client, name in names.items() if client not in alerted], passed) == ([], [])


@pytest.mark.parametrize("event", [crash, restart])
def test_a_udp_flow_whose_answer_comes_first_has_its_later_queries_read(inline, network, event):
    appliance = inline(DNS_ATTACK, failure=PASS | ({"adopt_window": 0} if event == crash else {}))
    flow = Conversation(server_port=53, protocol=UDP)
    query = dns_query("fine.test")

    def send(host, frame):
        received = appliance.status()["received"]
        network.send_frame(host, frame)
        return appliance.settled(received + 1)

    send(network.client, flow.send(query))
    event(appliance)
    send(network.server, flow.reply(query[:2] + b"\x81\x80" + query[4:]))
    send(network.client, flow.send(dns_query("attack.test")))
    assert alerted_ports(appliance) == {flow.client_port}


def test_a_segment_that_was_overtaken_before_the_pick_up_is_read(make):
    rig = Rig(make, ATTACK, failure=PASS)
    flow = Conversation()
    waiting, attack, later = flow.reply(), flow.request("/attack"), flow.send(b"GET / HTTP/1.1\r\n\r\n")
    rig.send(later)
    rig.reply(waiting)
    rig.send(attack)
    assert attack not in rig.inside.frames


@pytest.mark.parametrize("mode", ["ids", "inline-ids"])
def test_an_ids_reads_connections_of_which_a_frozen_worker_missed_any_part(make, mode):
    rig = Rig(make, ATTACK, mode=mode)
    scripts = []
    for port in range(1, 9):
        flow = Conversation(client_port=port)
        frames = [*flow.handshake(), flow.send(UPLOAD[:20]), flow.send(UPLOAD[20:])]
        frames += [flow.send(b"a" * 1000), flow.send(b"a" * 1000), flow.reply(ANSWER)]
        scripts.append((flow, frames[: port - 1], frames[port - 1 :]))
    rig.send(*(frame for _, before, _ in scripts for frame in before))
    os.kill(pid := rig.appliance.status()["instances"][0]["pid"], signal.SIGSTOP)
    rig.appliance.wait_until(lambda status: status["workers"][0]["state"] == "frozen", "the freeze")
    rig.send(*(frame for _, _, missed in scripts for frame in missed))
    os.kill(pid, signal.SIGCONT)
    rig.appliance.wait_for_workers()
    rig.send(*(frame for flow, _, _ in scripts for frame in (flow.request("/attack"), flow.reply())))
    assert alerted_ports(rig.appliance) == set(range(1, 9))


@pytest.mark.parametrize("lost", [0, 1])
def test_an_ids_reads_a_connection_whose_handshake_the_port_lost_a_step_of(make, lost):
    rig = Rig(make, ATTACK, mode="ids")
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/"), flow.reply(ANSWER), flow.request("/attack"), flow.reply()]
    for frame in frames[:lost] + frames[lost + 1 :]:
        rig.send(frame)
    assert alerted_ports(rig.appliance) == {flow.client_port}


def test_on_a_tap_of_one_direction_a_picked_up_connection_alerts_at_once(make):
    rig = Rig(make, ATTACK, mode="ids")
    flow = Conversation()
    rig.send(flow.request("/"))
    flow.reply(ANSWER)
    rig.send(flow.request("/attack"))
    assert len(rig.appliance.events("alert")) == 1


def test_a_tap_can_be_left_to_the_yaml_and_a_capture_always_is(make, tmp_path):
    flow = Conversation()
    frames = [flow.request("/attack"), flow.reply()]
    rig = Rig(make, ATTACK, mode="ids", failure={"existing_connections": "pass"})
    rig.send(*frames)
    reader = make(ATTACK, mode="ids")
    reader.replay(capture := write_pcap(tmp_path / "in.pcap", frames))
    stock = run_suricata(capture, reader.folder / "test.rules", tmp_path / "stock")
    assert identities(reader.events()) == identities(stock)
    assert alerted_ports(rig.appliance) == set()


def test_a_rule_on_the_stream_hook_acts_on_a_picked_up_connection(make):
    rules = ATTACK + "drop tcp:pre_stream any any -> any any (dsize:4; sid:5;)"
    rig = Rig(make, rules, failure=PASS)
    flow = Conversation()
    rig.send(flow.send(b"GET /att"))
    # Dropped before the stream engine, these bytes are not part of the request.
    assert rig.send(flow.send(b"xxxx"))["outcomes"]["inspected_drop"] == 1
    flow.sequence[0] -= 4
    rig.send(flow.send(b"ack HTTP/1.1\r\n\r\n"))
    assert [alert["alert"]["signature_id"] for alert in rig.appliance.events("alert")].count(1) == 1


@pytest.mark.parametrize("lane", ["on", "off"])
def test_an_error_that_comes_from_the_pick_up_drops_nothing(make, lane):
    rig = Rig(make, ATTACK + STRICT, failure=PASS | {"adopt_window": 0}, suricata={"fast_lane": lane})
    rig.connect(flow := Conversation())
    rig.send(flow.request("/"))
    early = flow.reply(b"HTTP/1.1 200 OK\r\n\r\n")
    crash(rig.appliance)
    rig.reply(*(flow.reply(b"\x16\x03\x01 in the middle") for _ in range(3)), early)
    rig.send(flow.send(b"SSH-2.0-\x00\xff\r\n" + bytes(200)))
    flow.sequence[1] += 2**30
    assert rig.send(flow.send(b"more"))["outcomes"]["inspected_drop"] == 0

    stranger = Conversation(client_port=2).send(b"never opened")
    assert rig.send(stranger)["outcomes"]["inspected_drop"] == 1


def test_an_attack_after_a_keep_alive_probe_is_blocked(make):
    rig = Rig(make, ATTACK, failure=PASS)
    rig.connect(flow := Conversation())
    crash(rig.appliance)
    flow.sequence[0] -= 1
    rig.send(flow.send())
    flow.sequence[0] += 1
    rig.reply(flow.reply())
    assert rig.send(flow.request("/attack"))["outcomes"]["inspected_drop"] == 1


def test_reset_ends_an_old_connection_at_both_ends(make):
    rig = Rig(make, ATTACK, failure=PASS | {"existing_connections": "reset"})
    rig.connect(flow := Conversation())
    crash(rig.appliance)
    assert rig.send(flow.request("/"))["causes"]["missed_drop"] == {"orphaned": 1}
    assert [wire.frames[-1][47] & ~ACK for wire in (rig.outside, rig.inside)] == [RST, RST]


def test_a_bypassed_connections_fragmented_segment_passes(make):
    rig = Rig(make, ATTACK, rule=[{"action": "bypass", "filter": "tcp port 80"}])
    rig.connect(flow := Conversation())
    pieces = [flow.wrap(piece, False) for piece in fragments(flow.packet(False, bytes(100)), 64, 1)]
    rig.send(*pieces)
    assert rig.inside.frames[-len(pieces) :] == pieces


@pytest.mark.parametrize(
    "suricata",
    [
        {"args": ["--disable-detection"]},
        suricata_settings(
            "multi-detect.enabled=yes", "multi-detect.default=yes", "multi-detect.selector=direct"
        ),
    ],
    ids=["no detection", "tenants"],
)
def test_a_connection_is_picked_up_by_an_engine_that_has_no_fast_lane(make, suricata):
    rig = Rig(make, ATTACK, failure={"worker_down": "pass"}, suricata=suricata)
    rig.connect(flow := Conversation())
    crash(rig.appliance)
    before = rig.settle()["outcomes"]["inspected_pass"]
    assert rig.send(flow.request("/index"))["outcomes"]["inspected_pass"] == before + 1
