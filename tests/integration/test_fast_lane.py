"""The fast lane against stock Suricata, field by field."""

import os
import random
import shutil
import signal

import pytest

from harness.appliance import SURICATA_YAML, read_eve, wait_for
from harness.compare import REPEATABLE, assert_same_events
from harness.frames import Conversation, ethernet, fragments, read_pcap, routed, write_pcap
from harness.hellos import client_hello, encrypted, server_hello
from harness.rules import EDGE_ATTACKS, HEARTBEAT_LEAK, PLANTED, event_rules, full_rules
from rough_traffic import WRAPPERS, awkward_rules, rough_traffic
from support import Rig, compare_with_stock, edge_mix, run

STOCK_YAML = "/etc/suricata/suricata.yaml"
SEEDS = range(
    int(os.environ.get("IDSLB_SEED", 0)),
    int(os.environ.get("IDSLB_SEED", 0)) + int(os.environ.get("IDSLB_SEEDS", 6)),
)
WORDY_OUTPUTS = """%YAML 1.1
---
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      types:
        - alert: {payload: yes, packet: yes, tagged-packets: yes, verdict: yes}
        - anomaly: {types: {decode: yes, stream: yes, applayer: yes}}
        - drop: {flows: all}
        - http
        - files
        - tls: {extended: yes}
        - ssh
        - quic
        - flow
"""


@pytest.mark.parametrize("with_et_open", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_edge_mix_gives_stock_suricatas_events(make, tmp_path, request, with_et_open):
    rules = event_rules() + PLANTED
    if with_et_open:
        rules = full_rules(request.getfixturevalue("corpus").parent / "rules/et-open.rules.xz")
    capture = edge_mix(tmp_path / "edge.pcap", 1000 if with_et_open else 500)
    options = [*REPEATABLE, "--set", f"detect.sgh-mpm-caching-path={tmp_path}/cache"]
    for mode in ("ids", "ips"):
        lane, stock = compare_with_stock(make, capture, rules, mode, options, STOCK_YAML)
        # An IPS drops the connection at the bad heartbeat, before any signature sees it.
        dropped = {HEARTBEAT_LEAK for event in stock if event.get("flow", {}).get("action") == "drop"}
        assert {
            event["alert"]["signature_id"] for event in stock if "alert" in event
        } | dropped >= EDGE_ATTACKS
        assert lane["share"] > 0.85
        assert lane["short_packets"] > lane["packets"] / 2


def rough_options(folder, chance):
    (folder / "outputs.yaml").write_text(WORDY_OUTPUTS)
    settings = [
        f"stream.reassembly.depth={chance.choice(['12KiB', '40KiB', '1MiB'])}",
        f"exception-policy={chance.choice(['auto', 'ignore'])}",
        f"detect.prefilter.default={chance.choice(['mpm', 'auto'])}",
        f"app-layer.protocols.tls.encryption-handling={chance.choice(['track-only'] * 4 + ['full'])}",
        f"stream.reassembly.memcap={chance.choice(['256MiB', '256MiB', '800KiB', '1MiB'])}",
    ]
    return [
        *REPEATABLE,
        "--include",
        folder / "outputs.yaml",
        *(word for each in settings for word in ("--set", each)),
    ]


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] if seed % 3 else []) for seed in SEEDS]
)
def test_rough_traffic_and_awkward_rules_give_stock_suricatas_events(
    make, tmp_path, quic_handshake, seed, mode
):
    chance = random.Random(seed)
    capture = write_pcap(tmp_path / "in.pcap", rough_traffic(seed, quic_handshake), gap=0.0003)
    is_narrow = seed % 4 != 3
    rules = event_rules() + awkward_rules(chance, "drop", is_narrow)
    mode = "inline-ids" if mode == "ids" and seed % 2 else mode
    options = [*rough_options(tmp_path, chance), "--init-errors-fatal"]
    lane, stock = compare_with_stock(make, capture, rules, mode, options)
    assert lane["packets"] > 1000
    assert lane["short_packets"] > 100 or not is_narrow
    assert len({event["alert"]["signature_id"] for event in stock if "alert" in event}) > 15


def feed_with_reload(pipe, capture, frames, find_pid, log, change_rules):
    """ARP frames raise nothing. They push the first half through, and keep Suricata reading meanwhile."""
    data = capture.read_bytes()
    middle = 24 + sum(16 + len(frame) for frame in frames[: len(frames) // 2])
    filler = (
        data[middle : middle + 8]
        + (200).to_bytes(4, "little") * 2
        + ethernet(bytes.fromhex("0001080006040001") + bytes(178), 0x0806)
    )
    with pipe.open("wb", buffering=0) as file:
        file.write(data[:middle] + filler * 5000)
        wait_for(lambda: file.write(filler * 1000) and "Engine started" in log.read_text(), "Suricata")
        change_rules()
        os.kill(find_pid(), signal.SIGUSR2)
        wait_for(
            lambda: file.write(filler * 1000) and "rule reload complete" in log.read_text(), "the reload"
        )
        file.write(data[middle:])


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.parametrize("seed", SEEDS if "IDSLB_SEEDS" in os.environ else SEEDS[:1])
@pytest.mark.sanitized
def test_a_rule_reload_in_rough_traffic_gives_stock_suricatas_events(
    make, tmp_path, cleanup, quic_handshake, seed, mode
):
    chance = random.Random(seed)
    frames = rough_traffic(seed + 100, quic_handshake)
    capture = write_pcap(tmp_path / "in.pcap", frames, gap=0.0003)
    options = rough_options(tmp_path, chance)
    after = event_rules() + awkward_rules(chance, "drop", True)
    before = event_rules() + (awkward_rules(chance, "drop", True) if seed % 2 else "")
    appliance = make(mode=mode, suricata={"args": options})
    folder, pipe = appliance.folder, tmp_path / "pipe"
    os.mkfifo(pipe)

    def feed(process, find_pid, log):
        feed_with_reload(
            pipe, capture, frames, find_pid, log, lambda: (folder / "test.rules").write_text(after)
        )
        assert process.wait(120) == 0

    (folder / "test.rules").write_text(before)
    command = ["suricata", "-c", SURICATA_YAML, "-r", pipe, "--runmode", "single", "-l", tmp_path, *options]
    stock = appliance.start_helper(
        [*command, "--set", "unix-command.enabled=no", *(["--simulate-ips"] if mode == "ips" else [])]
    )
    feed(stock, lambda: stock.pid, folder / "helper0.txt")
    events = read_eve(tmp_path)
    assert any(event["alert"]["signature_id"] < 100 for event in events if "alert" in event)

    for setting in ("on", "verify"):
        shutil.rmtree(appliance.logs, ignore_errors=True)
        (folder / "test.rules").write_text(before)
        appliance.configure(suricata={"fast_lane": setting})
        ours = appliance.start_helper(appliance.command("--read", pipe, "--summary", folder / "summary.json"))
        feed(
            ours,
            lambda ours=ours: int(run("pgrep", "-P", str(ours.pid)).stdout),
            appliance.logs / "0/console.log",
        )
        assert_same_events(appliance.events(), events)
        lane = appliance.summary()["fast_lane"]
        assert lane["mismatches"] == 0
        assert lane["packets"] > 1000


def tls_download(flow, records=20):
    frames = [
        *flow.handshake(),
        flow.send(client_hello("a.example")),
        flow.reply(server_hello()),
        flow.send(encrypted(58)),
    ]
    for _ in range(records):
        frames += [flow.reply(encrypted(1400)), flow.send()]
    return frames


def ssh_download(flow):
    new_keys = bytes([0, 0, 0, 12, 10, 21]) + bytes(10)
    frames = [
        *flow.handshake(),
        flow.send(b"SSH-2.0-a\r\n"),
        flow.reply(b"SSH-2.0-b\r\n"),
        flow.send(new_keys),
        flow.reply(new_keys),
    ]
    for _ in range(20):
        frames += [flow.reply(bytes(1400)), flow.send()]
    return frames


@pytest.mark.parametrize("mode", ["ids", "inline-ids", "ips"])
@pytest.mark.parametrize("download", [tls_download, ssh_download])
def test_encrypted_bulk_within_the_depth_takes_the_lane_under_every_layer(make, tmp_path, mode, download):
    flows = [
        Conversation(client, server, 30000 + number, 443, wrap=wrap)
        for number, wrap in enumerate(WRAPPERS[3:])
        for client, server in (("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2"))
    ]
    capture = write_pcap(tmp_path / "in.pcap", [frame for flow in flows for frame in download(flow)])
    assert make(event_rules() + PLANTED, mode=mode).replay(capture)["fast_lane"]["packets"] >= 35 * len(flows)


@pytest.mark.parametrize("mode", ["ids", "ips"])
@pytest.mark.sanitized
def test_a_lost_segment_keeps_no_other_off_the_lane(make, tmp_path, mode):
    flow = Conversation(server_port=443)
    start = tls_download(flow, 3)
    window = [flow.reply(encrypted(1400)) for _ in range(30)]
    counts = [
        make(event_rules(), mode=mode).replay(
            write_pcap(tmp_path / "in.pcap", [*start, *order, flow.send()])
        )["fast_lane"]["packets"]
        for order in (window, [*window[1:], window[0]])
    ]
    assert counts[0] > 30
    assert counts[1] >= counts[0] - 2


def test_a_flow_that_is_dropped_in_fragments_has_stock_suricatas_totals(make, tmp_path):
    flow = Conversation()
    frames = flow.handshake()
    request = flow.packet(False, b"GET /needle HTTP/1.1\r\nHost: a.example\r\n\r\n")
    frames += map(ethernet, fragments(request, 32, 1))
    frames += [flow.send() for _ in range(3000)]
    rule = 'drop http any any -> any any (http.uri; content:"needle"; sid:7;)'
    _, stock = compare_with_stock(make, write_pcap(tmp_path / "in.pcap", frames), rule, "ips", REPEATABLE)
    assert [event["flow"].get("action") for event in stock if event["event_type"] == "flow"] == ["drop"]


def test_the_fragments_of_a_dropped_flow_give_stock_suricatas_events(make, tmp_path):
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/needle"), *(flow.send() for _ in range(3000))]
    frames += map(ethernet, fragments(flow.packet(False, bytes(64)), 32, 1))
    rules = 'drop http any any -> any any (http.uri; content:"needle"; sid:7;)\n'
    rules += "alert ip any any -> any any (fragbits:M; sid:8;)\n"
    _, stock = compare_with_stock(make, write_pcap(tmp_path / "in.pcap", frames), rules, "ips", REPEATABLE)
    assert [event["alert"]["signature_id"] for event in stock if "alert" in event] == [7, 8, 8]


def held_back(make, tmp_path, rules="", args=()):
    capture = write_pcap(tmp_path / "in.pcap", tls_download(Conversation(server_port=443)))
    lane = make(rules, mode="ids", suricata={"args": ["-S", "test.rules", *args]}).replay(capture)[
        "fast_lane"
    ]
    assert lane["bytes"] + sum(each["bytes"] for each in lane["held_back"]) == sum(
        map(len, read_pcap(capture))
    )
    return lane["bytes"] > 1400, lane["held_back"][0]["reason"], lane["held_back"][0]["sid"]


@pytest.mark.parametrize(
    ("keywords", "reason", "sid"),
    [
        ("flow:established; noalert;", "signature", 7),
        ('flow:established; tcp.hdr; content:!"never";', "keyword", 7),
        ("flags:S; tag:session,100,packets;", "tag", None),
    ],
)
def test_the_status_names_the_signature_that_holds_a_flow_back(make, tmp_path, keywords, reason, sid):
    assert held_back(make, tmp_path, f"alert tcp any any -> any any ({keywords} sid:7;)") == (
        False,
        reason,
        sid,
    )


def test_a_dataset_of_server_names_holds_nothing_back(make, tmp_path):
    rule = "alert tls any any -> any any (tls.sni; dataset:isset,names,type string; sid:7;)"
    assert held_back(make, tmp_path, rule)[0]


PER_PACKET_OUTPUTS = """%YAML 1.1
---
outputs:
  - eve-log: {enabled: yes, filename: eve.json, types: [alert, tls, flow, frame, stream: {all: true}]}
  - pcap-log: {enabled: yes, filename: log.pcap}
  - tcp-data: {enabled: yes, type: file, filename: tcp.log}
  - http-body-data: {enabled: yes, type: file, filename: body.log}
"""


@pytest.mark.parametrize("mode", ["ids", "ips"])
def test_outputs_that_see_every_packet_keep_the_lane_and_write_what_stock_suricatas_do(
    make, tmp_path, quic_handshake, mode
):
    (tmp_path / "more.yaml").write_text(PER_PACKET_OUTPUTS)
    capture = write_pcap(tmp_path / "in.pcap", rough_traffic(SEEDS[0], quic_handshake), gap=0.0003)
    options = [*REPEATABLE, "--include", tmp_path / "more.yaml", "--set", "stream.reassembly.depth=40KiB"]
    # The appliance would keep the rest of a dropped flow from Suricata, and so from these outputs.
    options += ["--set", "exception-policy=ignore"]
    rules = event_rules() + PLANTED
    lane, stock = compare_with_stock(
        make, capture, rules, mode, options, files=("log.pcap*", "tcp.log", "body.log")
    )
    assert {"stream_tcp", "frame"} <= {event["event_type"] for event in stock}
    assert lane["packets"] > 1000
    assert lane["barring_outputs"] == []
    names = ["eve-log.frame", "eve-log.stream", "pcap-log", "tcp-data", "http-body-data"]
    assert lane["per_packet_outputs"] == names


def test_a_lua_output_keeps_all_out_and_the_status_names_it(make, tmp_path):
    (tmp_path / "more.yaml").write_text("%YAML 1.1\n---\noutputs: [lua: {enabled: yes, scripts: []}]\n")
    args = ["-S", "test.rules", "--include", tmp_path / "more.yaml"]
    rig = Rig(make, mode="inline-ids", suricata={"args": args})
    frames = tls_download(Conversation(server_port=443))
    lane = rig.send(*frames)["fast_lane"]
    assert lane["held_back"] == [{"reason": "output", "sid": None, "bytes": sum(map(len, frames))}]
    assert lane["barring_outputs"] == ["lua"]
    assert "Outputs that keep every packet off it: lua\n" in rig.appliance.ctl("status").stdout


@pytest.mark.parametrize("hook", ["pre_flow", "pre_stream"])
def test_a_signature_on_an_early_hook_keeps_all_out_and_gives_stock_suricatas_events(make, tmp_path, hook):
    flow = Conversation(server_port=443)
    frames = [*tls_download(flow), ethernet(routed(flow.packet(False, encrypted(100))))]
    frames += [frame for _ in range(5) for frame in (flow.reply(), flow.send(encrypted(100)))]
    capture = write_pcap(tmp_path / "in.pcap", frames)
    rule = f"drop tcp:{hook} any any -> any any (ttl:63; sid:7;)"
    lane, stock = compare_with_stock(make, capture, rule, "ips", REPEATABLE)
    assert any("alert" in event for event in stock)
    (held,) = lane["held_back"]
    assert (held["reason"], held["sid"], lane["packets"]) == ("hook", None, 0)
    # Suricata then drops the flow, so how many of the last ten frames still reach it depends on timing.
    assert sum(map(len, frames[:-10])) <= held["bytes"] <= sum(map(len, frames))


def test_a_rule_reload_that_adds_or_removes_an_early_hook_closes_or_opens_the_lane(make):
    rig = Rig(make, PLANTED, mode="inline-ids")
    hook = "alert tcp:pre_stream any any -> any any (ttl:7; sid:7;)\n"
    taken = [rig.send(*tls_download(Conversation(server_port=443)))["fast_lane"]["packets"]]
    for port, rules in enumerate((PLANTED + hook, PLANTED), 2000):
        (rig.appliance.folder / "test.rules").write_text(rules)
        rig.appliance.ask("reload-rules")
        flow = Conversation(client_port=port, server_port=443)
        taken.append(rig.send(*tls_download(flow))["fast_lane"]["packets"])
    assert 0 < taken[0] == taken[1] < taken[2]


def test_another_plugin_keeps_all_out(make, tmp_path):
    source = """
        static void start(void) {}
        static struct { unsigned long version; const char* texts[5]; void (*start)(void); } plugin =
            {0x0800, {"8", "other", "1", "none", "nobody"}, start};
        void* SCPluginRegister(void) { return &plugin; }"""
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "other.so", input=source, check=True)
    assert held_back(make, tmp_path, args=["--set", f"plugins.other={tmp_path}/other.so"]) == (
        False,
        "plugin",
        None,
    )


def test_a_live_sensor_shows_the_lane_and_a_restart_of_the_workers_turns_it_off(make):
    rig = Rig(make, mode="inline-ids")
    lane = rig.send(*tls_download(Conversation(server_port=443)))["fast_lane"]
    assert lane["packets"] >= 35
    figures = f"{100 * lane['share']:.1f}% of the inspected bytes, in {lane['packets']} packets"
    assert f"Fast lane (on): {figures}\n" in rig.appliance.ctl("status").stdout
    rig.appliance.configure(suricata={"fast_lane": "verify"})
    rig.appliance.ask("reload")
    assert f"Fast lane (verify): {figures}; 0 mismatches\n" in rig.appliance.ctl("status").stdout

    rig.appliance.configure(suricata={"fast_lane": "off"})
    rig.appliance.ask("reload")
    rig.appliance.ask("restart-workers", "--drain", "1s")
    after = rig.send(*tls_download(Conversation(client_port=1, server_port=443)))["fast_lane"]
    assert after == lane | {"setting": "off"}
