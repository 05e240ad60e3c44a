"""[[rule]]: filters, address lists, server names, payloads, and reloading them."""

import signal
import threading

import pytest

from harness.appliance import unique_name
from harness.frames import ACK, RST, SYN, UDP, Conversation, ethernet, fragments, read_pcap, write_pcap
from harness.hellos import client_hello, encrypted, server_hello
from harness.layers import ENCAPSULATIONS, tagged, vxlan
from harness.network import SERVER
from support import Rig, explain, run, udp_flows


def rule(action, **keys):
    return {"action": action, **keys}


def fates(rig, *flows):
    """The outcome of one more packet of each flow, or of each list of frames."""
    found = []
    for flow in flows:
        before = rig.settle()["outcomes"]
        after = rig.send(*(flow if isinstance(flow, list) else [flow.send(b"x")]))["outcomes"]
        found.append("+".join(name for name in after if after[name] != before[name]))
    return found


def udp(client="10.0.0.1", port=5000, **options):
    return Conversation(
        client, "fd00::2" if ":" in client else "10.0.0.2", server_port=port, protocol=UDP, **options
    )


def test_the_first_matching_rule_wins_in_both_directions(make):
    rules = [
        rule("inspect", filter="host 10.9.0.1"),
        rule("block", filter="dst port 23"),
        rule("bypass", name="lab", filter="src net 10.9.0.0/16"),
    ]
    rig = Rig(make, worker=[], rule=rules)
    assert fates(
        rig, udp("10.9.0.1", 23), udp("10.9.0.2", 23), udp("10.9.0.2"), [udp("10.9.0.3").reply(b"x")], udp()
    ) == ["inspected_pass", "blocked", "bypassed", "bypassed", "inspected_pass"]
    assert {"name": "lab", "where": "software", "hits": 2, "packets": 2, "bytes": 86}.items() <= rig.settle()[
        "rules"
    ][2].items()


def test_filters_see_through_tags_and_labels_and_rules_can_name_vlans_and_links(make):
    name = unique_name("link")  # the one link is named after the appliance
    rules = [rule("block", vlans=[66]), rule("bypass", filter="udp port 873", links=[name])]
    rig = Rig(make, worker=[], name=name, rule=rules)
    wraps = [tagged(10), tagged(10, 20), ENCAPSULATIONS["mpls"][1], tagged(66), tagged(10, 66)]
    assert fates(rig, *(udp(port=873, wrap=wrap) for wrap in wraps)) == ["bypassed"] * 3 + ["blocked"] * 2


def test_inspect_shields_a_flow_from_shunting(make):
    rig = Rig(make, worker=[], bypass={"after_packets": 1}, rule=[rule("inspect", filter="port 53")])
    shielded, other = udp(port=53), udp()
    assert fates(rig, shielded, other, shielded, other)[2:] == ["inspected_pass", "bypassed"]


@pytest.mark.parametrize("trusted", [False, True])
def test_tunnels_neither_escape_a_block_nor_earn_a_bypass(make, trusted):
    rules = [
        rule("block", filter="port 23"),
        rule("bypass", filter="port 873"),
        rule("bypass", filter="ip proto gre"),
    ]
    rig = Rig(make, worker=[], rule=rules, bypass={"trusted_tunnels": ["192.0.2.0/30"] if trusted else []})
    gre = ENCAPSULATIONS["gre"][1]
    flows = udp(port=23, wrap=vxlan()), udp(port=23, wrap=gre), udp(wrap=gre), udp(port=873, wrap=vxlan())
    assert fates(rig, *flows) == [
        "blocked",
        "blocked",
        "bypassed",
        "bypassed" if trusted else "inspected_pass",
    ]


@pytest.mark.parametrize("client", ["10.0.0.1", "fd00::1"])
def test_fragments_neither_escape_a_block_nor_earn_a_bypass(make, client):
    rig = Rig(make, worker=[], rule=[rule("block", filter="port 23"), rule("bypass", filter="port 873")])

    def pieces(port):
        return [ethernet(piece) for piece in fragments(udp(client, port).packet(False, bytes(40)), 8, port)][
            ::-1
        ]

    assert fates(rig, pieces(23), pieces(873)) == ["blocked", "inspected_pass"]


def test_an_address_list_as_people_save_it(make, tmp_path):
    path = tmp_path / "bad hosts.txt"
    lines = ["# feed", "", "10.7.0.0/16 ; SBL1", "FD00:7::/32", "10.8.0.1 host.example", "10.8.0.1"]
    lines += ["10.9.0.0 255.255.255.0", "10.9.2.250 - 10.9.3.5"]
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    rig = Rig(make, worker=[], rule=[rule("block", addresses_file=path)])
    clients = ["10.7.255.1", "fd00:7:1::9", "10.8.0.1", "10.9.0.77", "10.9.3.0"]
    clients += ["10.8.0.2", "fd00:8::1", "10.9.3.6"]
    assert fates(rig, *map(udp, clients)) == ["blocked"] * 5 + ["inspected_pass"] * 3


def tls_flow(number, name, key_share=bytes(1500)):
    flow = Conversation(client_port=number, server_port=443)
    hello = client_hello(name, key_share)
    frames = [
        *flow.handshake(),
        flow.send(hello[:1000]),
        flow.send(hello[1000:]),
        flow.reply(server_hello()),
        flow.send(encrypted(80)),
    ]
    return frames + [frame for _ in range(50) for frame in (flow.reply(encrypted(1000)), flow.send())]


def passed_by_port(appliance):
    passed = {}
    for frame in read_pcap(appliance.folder / "out.pcap"):
        port = min(int.from_bytes(frame[34:36]), int.from_bytes(frame[36:38]))
        passed[port] = passed.get(port, 0) + 1
    return passed


def test_server_names_act_after_suricata_has_seen_the_handshake(make, tmp_path):
    (tmp_path / "names").write_text("# ads\n127.0.0.1 localhost\n0.0.0.0 Ads.Example.\n")
    appliance = make(
        rule=[
            rule("bypass", server_names=["*.video.example"]),
            rule("block", server_names_file=tmp_path / "names"),
        ]
    )
    names = ["cdn.a.VIDEO.example", "ads.example", "video.example", "x.ads.example", "notvideo.example"]
    flows = [tls_flow(number, name) for number, name in enumerate(names, 1)]
    flows.append(tls_flow(6, "plain.example", client_hello("ads.example") * 20))
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", [frame for flow in flows for frame in flow]))

    assert [each["hits"] for each in summary["rules"]] == [1, 1]
    assert summary["causes"]["bypassed"]["rule"] > 80
    assert passed_by_port(appliance) == {1: 107, 2: 6, 3: 107, 4: 107, 5: 107, 6: 107}
    assert {event["tls"]["sni"] for event in appliance.events("tls")} == {*names, "plain.example"}
    assert {
        record["flow"]["pkts_toserver"] + record["flow"]["pkts_toclient"]
        for record in appliance.events("flow")
    } == {107}


UPGRADES = {
    "pop3": (
        110,
        [b"+OK\r\n", b"AUTH\r\n", b"-ERR\r\n", b"CAPA\r\n", b"+OK\r\n.\r\n", b"STLS\r\n", b"+OK\r\n"],
    ),
    "smtp": (
        25,
        [
            b"220 a\r\n",
            b"EHLO b\r\n",
            b"250 a\r\n",
            b"RSET\r\n",
            b"250 ok\r\n",
            b"STARTTLS\r\n",
            b"220 go\r\n",
        ],
    ),
    "postgres": (5432, [b"", bytes.fromhex("0000000804d2162f"), b"S"]),
    "proxy": (
        3128,
        [b"", b"CONNECT a.example:443 HTTP/1.1\r\nHost: a.example:443\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"],
    ),
}


def upgraded(protocol, name):
    """The server has the first word."""
    port, dialogue = UPGRADES[protocol]
    flow = Conversation(server_port=port)
    frames = flow.handshake() + [
        (flow.send if n % 2 else flow.reply)(words) for n, words in enumerate(dialogue)
    ]
    frames += [
        flow.send(),
        flow.send(client_hello(name)),
        flow.reply(server_hello()),
        flow.send(encrypted(80)),
    ]
    return frames + [frame for _ in range(50) for frame in (flow.reply(encrypted(1000)), flow.send())]


def test_a_name_is_read_after_an_upgrade_to_tls(make, tmp_path):
    appliance = make(rule=[rule("block", server_names=["bad.example"])])
    frames = [frame for protocol in UPGRADES for frame in upgraded(protocol, "bad.example")]
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert summary["rules"][0]["hits"] == len(UPGRADES)
    assert max(passed_by_port(appliance).values()) < 16


def test_behind_a_proxy_a_bypass_by_name_waits_for_the_tls_handshake(make, tmp_path):
    appliance = make(
        'alert tls any any -> any any (tls.sni; content:"a.example"; sid:1;)\n',
        rule=[rule("bypass", server_names=["a.example"])],
    )
    summary = appliance.replay(write_pcap(tmp_path / "in.pcap", upgraded("proxy", "a.example")))
    assert [event["tls"]["sni"] for event in appliance.events("tls")] == ["a.example"]
    assert len(appliance.events("alert")) == 1 and summary["causes"]["bypassed"]["rule"] > 80


def test_a_later_name_does_not_undo_a_block_on_the_host_of_a_connect(make, tmp_path):
    appliance = make(
        rule=[rule("bypass", server_names=["b.example"]), rule("block", server_names=["a.example"])]
    )
    frames = upgraded("proxy", "b.example")
    appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert read_pcap(appliance.folder / "out.pcap") == frames[:4]


def test_early_data_that_overtakes_the_initial_does_not_hide_a_quic_name(make, tmp_path, quic_handshake):
    initial = quic_handshake[0][1]
    early_data = b"\xd0" + initial[1 : 6 + initial[5]] + b"\0\x28" + bytes(40)
    flow = udp(port=443)
    frames = [
        flow.send(early_data),
        *((flow.reply if reply else flow.send)(data) for reply, data in quic_handshake),
    ]
    [name] = explain(write_pcap(tmp_path / "in order.pcap", frames[1:]))["suggestions"]["server_names"]
    appliance = make(rule=[rule("block", server_names=[name["name"]])])
    assert appliance.replay(write_pcap(tmp_path / "in.pcap", frames))["rules"][0]["hits"] == 1
    assert frames[-1] not in read_pcap(appliance.folder / "out.pcap")


def test_a_blocked_http_request_is_logged_and_never_reaches_its_server(make, tmp_path):
    appliance = make(rule=[rule("block", server_names=["example.test"])])
    frames = Conversation().http("/page")
    appliance.replay(write_pcap(tmp_path / "in.pcap", frames))
    assert read_pcap(appliance.folder / "out.pcap") == frames[:3]
    assert [event["http"]["url"] for event in appliance.events("http")] == ["/page"]


def test_payload_patterns_match_across_packets_in_any_order(make):
    rig = Rig(make, worker=[], rule=[rule("block", payload=[r"^\x13BitTorrent proto.ol"])])
    for port, parts, expected in (
        (1, [b"\x13BitTor", b"rent protocol"], "blocked"),
        (2, [b"x\x13BitTor", b"rent protocol"], "inspected_pass"),
    ):
        rig.connect(flow := Conversation(client_port=port))
        first, second = map(flow.send, parts)
        assert fates(rig, [second], [first], flow) == ["inspected_pass", expected, expected]


def test_a_flow_that_outruns_the_matching_state_is_inspected(make):
    rig = Rig(
        make, worker=[], rule=[rule("bypass", server_names=["a.example"]), rule("bypass", filter="tcp")]
    )
    rig.connect(flow := Conversation())
    status = rig.send(*(flow.send(bytes([byte])) for byte in client_hello("a.example")))
    assert (status["outcomes"]["bypassed"], status["events"]["matches_given_up"]) == (0, 1)
    rig.appliance.ask("reload")
    assert fates(rig, flow) == ["inspected_pass"]


@pytest.mark.parametrize("start", ["reset first", "fragmented syn"])
def test_an_odd_start_does_not_switch_a_name_rule_off(make, start):
    rig = Rig(
        make, worker=[], rule=[rule("block", server_names=["example.test"]), rule("bypass", filter="tcp")]
    )
    flow = Conversation()
    if start == "reset first":
        rig.send(flow.send(flags=RST), flow.send(flags=SYN))
    else:
        rig.send(*map(ethernet, fragments(flow.packet(False, flags=SYN), 16, 1)))
    rig.reply(flow.reply(flags=SYN | ACK))
    assert fates(rig, [flow.send()], [flow.request("/")]) == ["inspected_pass", "blocked"]


@pytest.mark.parametrize("action", ["bypass", "block", "inspect"])
def test_a_rule_without_a_condition_is_warned_of(make, action):
    for keys in ({}, {"vlans": [5]}):
        result = make(rule=[rule(action, **keys)]).run("--check")
        assert (result.returncode, "no condition" in result.stderr) == (0, action != "inspect" and not keys)


def test_a_bare_address_is_told_its_keyword(make):
    for text, advice in (("10.0.0.1", "write host 10.0.0.1"), ("2001:db8::/32", "write net 2001:db8::/32")):
        assert advice in make(rule=[rule("block", filter=text)]).run("--check").stderr


def test_a_bypass_on_names_alone_is_warned_of(make):
    for keys, warned in (
        ({}, True),
        ({"filter": "port 443"}, True),
        ({"filter": "net 198.51.100.0/24"}, False),
    ):
        result = make(rule=[rule("bypass", server_names=["a.example"], **keys)]).run("--check")
        assert (result.returncode, "anyone skip inspection" in result.stderr) == (0, warned)


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"filter": "tcp prot 80"}, "sensor.toml:"),
        ({"payload": ["(unclosed"]}, "sensor.toml:"),
        ({"server_names": ["a.*.example"]}, "sensor.toml:"),
        ({"links": ["absent"]}, "sensor.toml:"),
        ({"addresses_file": "list"}, "list:2:"),
        ({"server_names_file": "list"}, "list:2:"),
        ({"addresses_file": "absent"}, "sensor.toml:"),
    ],
)
def test_a_bad_rule_is_refused_with_its_file_and_line(make, keys, place):
    appliance = make(rule=[rule("block", **keys)])
    (appliance.folder / "list").write_text("# fine\n10.0.0.0/33\n")
    result = appliance.run("--check")
    assert (result.returncode, place in result.stderr) == (2, True), result.stderr


def test_reload_swaps_rules_under_traffic_and_keeps_them_after_an_error(make):
    rig = Rig(make, worker=[], rule=[rule("bypass", name="all", filter="udp")])
    flows, sent, done = udp_flows(20), [], threading.Event()

    def send():
        while not done.wait(0.002) and len(sent) < 100_000:
            sent.extend(frames := [flow.send(len(sent).to_bytes(4)) for flow in flows])
            rig.outside.send(frames)

    (sender := threading.Thread(target=send)).start()
    for action in ["inspect", "bypass"] * 4:
        rig.appliance.configure(rule=[rule(action, name="all", filter="udp")])
        assert rig.appliance.ask("reload")["needs_restart"] == []
    done.set()
    sender.join()
    assert rig.settle()["outcomes"]["inspected_pass"] > 0
    assert sorted(rig.inside.frames) == sorted(sent)

    rig.appliance.configure(rule=[rule("block", filter="udp and")])
    result = rig.appliance.ctl("reload")
    assert (result.returncode, "sensor.toml:" in result.stderr) == (2, True)
    assert fates(rig, flows[0]) == ["bypassed"]


def many_rules(stem, count=255):
    return [rule("block", name=f"{stem}{number}", filter=f"udp port {number + 1}") for number in range(count)]


@pytest.mark.parametrize("removed_early", [False, True])
def test_a_new_rule_does_not_inherit_the_flows_of_a_removed_one(make, removed_early):
    old = rule("inspect", name="old", payload=["^one"])
    rig = Rig(make, worker=[], rule=[old])
    rig.send((flow := udp()).send(b"one"))
    assert rig.settle()["rules"][0]["hits"] == 1
    # The flow is idle while the ids go round once.
    kept = [] if removed_early else [old]
    for rules in (
        *(kept + many_rules(stem) for stem in "abcd"),
        kept + many_rules("e", 2),
        [rule("block", name="new", payload=["^two"])],
    ):
        rig.appliance.configure(rule=rules)
        rig.appliance.ask("reload")
    assert fates(rig, flow) == ["inspected_pass"]


def test_one_reload_can_replace_every_rule(make):
    rig = Rig(make, worker=[], rule=many_rules("a", 256))
    rig.appliance.configure(rule=many_rules("b", 256))
    rig.appliance.ask("reload")
    assert fates(rig, udp(port=256)) == ["blocked"]


def test_a_new_block_reaches_flows_that_suricata_has_bypassed(make):
    rig = Rig(make, worker=["--bypass"])
    assert fates(rig, flow := udp(), flow) == ["inspected_pass", "bypassed"]
    rig.appliance.configure(rule=[rule("block", filter="udp")])
    rig.appliance.process.send_signal(signal.SIGHUP)
    rig.appliance.wait_until(lambda status: status["rules"], "the reload")
    assert fates(rig, flow) == ["blocked"]


def test_reload_names_what_needs_a_restart_and_leaves_it(make):
    rig = Rig(make, worker=[])
    seed = rig.settle()["seed"]
    rig.appliance.configure(flows={"capacity": 1024, "tcp_timeout": "10m"}, mode="ids")
    assert sorted(rig.appliance.ask("reload")["needs_restart"]) == ["failure", "flows.capacity", "mode"]
    status = rig.settle()
    assert (status["mode"], status["flows"]["capacity"], status["seed"]) == ("ips", 65536, seed)


def test_explain_shows_what_rules_take_and_what_would_save_most(make, tmp_path):
    appliance = make(
        rule=[rule("bypass", name="video", server_names=["*.video.example"]), rule("block", filter="port 23")]
    )
    video, other = tls_flow(1, "a.video.example"), tls_flow(2, "big.example")
    capture = write_pcap(tmp_path / "in.pcap", video + other + Conversation().http("/"))
    report = explain(capture, "--config", appliance.path)
    assert [(each["flows"], each["bytes"]) for each in report["rules"]] == [(1, sum(map(len, video))), (0, 0)]
    assert [each["name"] for each in report["suggestions"]["server_names"]] == ["big.example", "example.test"]
    assert report["suggestions"]["ports"][0]["filter"] == "tcp port 443"


def test_real_curl_reaches_one_https_name_and_not_another(inline, network, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ed25519",
        "-nodes",
        "-subj",
        "/CN=test",
        "-keyout",
        key,
        "-out",
        certificate,
        check=True,
    )
    network.serve(443, certificate, key)
    appliance = inline(
        rule=[rule("block", server_names=["bad.example"]), rule("bypass", server_names=["good.example"])]
    )

    def fetch(name):
        return network.curl(
            f"https://{name}/bytes/500000", "-k", "--resolve", f"{name}:443:{SERVER[4]}", timeout=3
        )

    assert len(fetch("good.example")) == 500_000
    assert fetch("bad.example") is None
    assert appliance.stop()["causes"]["bypassed"]["rule"] > 100
    assert {event["tls"]["sni"] for event in appliance.events("tls")} == {"good.example", "bad.example"}
