"""The ways in which real drivers mislead, on the emulated NIC. Nothing here is a result from hardware."""

import shlex
import subprocess

import pytest

from harness.appliance import CHECKOUT, wait_for
from harness.frames import MACS, SYN, UDP, Conversation, address, ethernet, fragments
from harness.layers import ENCAPSULATIONS
from harness.nic import DRIVER, HAIRPIN, Wire, pair
from support import Rig, leftovers, run, udp_flows

AUTO = {"hardware": "auto"}
CHECKSUM_GOOD = 16


def offload(rig, flows):
    """Returns once the first flow has a rule."""
    rig.send(*(flow.send() for flow in flows))

    def has_rule():
        rig.send(*(flow.send() for flow in flows for _ in range(32)))
        return flows[0].client_port in {source for source, _ in rig.outside.describe()["rule_ports"]}

    wait_for(has_rule, "a rule")


@pytest.mark.parametrize("model", ["mlx5", "ice", "i40e", "bnxt"])
@pytest.mark.parametrize(("network", "version"), [("10.9.0.0/16", 4), ("fd09::/32", 6)])
def test_a_rule_for_one_network_blocks_nobody_else(make, model, network, version):
    rule = {"action": "block", "filter": f"net {network} and tcp port 873"}
    rig = Rig(make, model=model, worker=[], bypass=AUTO, rule=[rule])
    if model == "mlx5":
        rig.appliance.wait_until(lambda status: status["rules"][0]["where"] == "hardware", "the rules")
    assert ("prefixes" in rig.settle()["ports"][0]["hardware"]["abilities"]) == (model == "mlx5")
    member, server = network.partition("/")[0].removesuffix("0") + "5", address(2, version)
    blocked, innocent = (Conversation(host, server, 40000, 873) for host in (member, address(1, version)))
    rig.send(blocked.send(flags=SYN), passed := innocent.send(flags=SYN))
    assert rig.inside.frames == [passed]


def test_a_driver_that_is_not_known_to_mean_its_rules_gets_none(make):
    rig = Rig(make, model="bnxt", worker=["--bypass"], mode="ids", bypass=AUTO)
    (flow,) = udp_flows(1)
    rig.send(flow.send())
    assert rig.send(*(flow.send() for _ in range(200)))["ports"][0]["hardware"]["abilities"] == []
    assert "offloads nothing" in rig.appliance.stderr()
    assert rig.outside.describe()["rules"] == rig.outside.describe()["rules_refused"] == 0


@pytest.mark.parametrize(
    ("network", "host", "server"),
    [("10.9.0.0/16", "10.9.0.5", "10.0.0.2"), ("fd09::/32", "fd09::5", "fd00::2")],
)
def test_a_standing_rule_leaves_fragments_to_be_inspected(make, network, host, server):
    rig = Rig(
        make, model="mlx5", worker=[], bypass=AUTO, rule=[{"action": "bypass", "filter": f"net {network}"}]
    )
    rig.appliance.wait_until(lambda status: status["rules"][0]["nic_rules"], "the rules")
    flow = Conversation(host, server, protocol=UDP)
    assert rig.send(flow.send())["received"] == 0
    pieces = [ethernet(piece) for piece in fragments(flow.packet(False, bytes(100)), 64, 1)]
    rig.send(*pieces)
    assert [seen.frame for seen in rig.seen()] == pieces


@pytest.mark.parametrize("model", ["mlx5", "ice", "i40e", "bnxt"])
@pytest.mark.parametrize("cores", ["0,1", "0,1,1"])
def test_every_packet_arrives_at_the_core_that_owns_it(make, model, cores):
    rig = Rig(make, model=model, worker=[], cores={"rx": cores}, bypass=AUTO)
    flows = [
        Conversation(address(n, version), address(9000, version), 2000 + n, protocol=protocol)
        for n in range(40)
        for version in (4, 6)
        for protocol in (6, UDP)
    ]
    status = rig.send(*(flow.send(flags=SYN) for flow in flows))
    assert status["ports"][0]["rx_queues"] == len(cores.split(","))
    assert (status["outcomes"]["inspected_pass"], status["events"]["handed_over"]) == (len(flows), 0)


@pytest.mark.parametrize("model", ["mlx5", "ice", "i40e", "bnxt"])
def test_frames_in_are_frames_out_plus_the_losses_that_status_reports(make, model):
    rig = Rig(make, model=model, worker=[], ports={"mtu": 1500, "rx_descriptors": 64})
    frames = [flow.send() for flow in udp_flows(100)]
    for wire, place, count in [
        (rig.outside, "port_buffer", 3),
        (rig.outside, "bad_crc", 5),
        (rig.inside, "tx_buffer", 7),
    ]:
        wire.lose_at(place)
        rig.send(*frames[:count])
        wire.lose_at(None)
    rig.appliance.wait_until(lambda status: status["conditions"]["packets_lost"], "degraded health")
    rig.send(udp_flows(1)[0].send(bytes(2000)))
    rig.outside.pause(True)
    rig.outside.send(frames)
    rig.outside.pause(False)
    outside, inside = rig.settle()["ports"]
    assert (outside["rx_missed"], outside["rx_errors"], inside["tx_errors"]) == (3 + 36, 5 + 1, 7)
    reported = outside["rx_missed"] + outside["rx_errors"] + inside["tx_errors"]
    assert rig.outside.describe()["frames_in"] == rig.inside.describe()["frames_out"] + reported
    assert "No packet was lost" not in rig.appliance.ctl("status").stdout


def test_what_a_hairpin_queue_drops_is_lost_and_not_forwarded(make):
    rig = Rig(make, model="mlx5", worker=["--bypass"], bypass=AUTO)
    offload(rig, flows := udp_flows(1))
    rig.outside.lose_at("hairpin_queue")
    rig.send(*(flows[0].send() for _ in range(9)))
    rig.outside.lose_at(None)
    rig.send(*(flows[0].send() for _ in range(20)))
    ledger, port = rig.outside.describe(), rig.appliance.stop()["ports"][0]
    assert (port["rx_missed"], port["hardware"]["forwarded"]) == (9, ledger["hairpinned"])
    assert ledger["frames_in"] == len(rig.inside.frames) + 9
    assert ledger["hairpin_queues"] > 1


@pytest.mark.sanitized
def test_a_worker_can_start_when_rules_have_taken_all_the_heap_that_they_may(make):
    blocks = 512  # each rule here takes 224 KiB, as hundreds would
    rig = Rig(make, model="ice", worker=["--bypass"], mode="ids", nic={"blocks": blocks}, bypass=AUTO)
    flows = udp_flows(320)
    rig.send(*(flow.send() for flow in flows))

    def rules_at_refusal():
        for first in range(0, len(flows), 40):
            status = rig.send(*(flow.send() for flow in flows[first : first + 40] for _ in range(32)))
        hardware = status["ports"][0]["hardware"]
        return hardware["refused"] and hardware["rules"]

    assert wait_for(rules_at_refusal, "a refusal") * blocks >= 2 * 2 * 16384
    assert rig.outside.describe()["rules_refused"] < 10  # those of the trial
    rig.worker.kill()
    rig.worker.wait()
    rig.appliance.start_plain_worker()


def test_four_pairs_of_mlx5_ports_all_get_rules(make):
    wires = [Wire(number, "mlx5") for number in range(8)]
    ports = [
        port | {"mtu": 1500, "rx_descriptors": 64, "tx_descriptors": 64}
        for n in range(4)
        for port in pair(*wires[2 * n : 2 * n + 2], str(n))
    ]
    rule = {"action": "block", "filter": "tcp and host 10.9.0.1"}
    appliance = make(port=ports, dpdk=DRIVER, bypass=AUTO, rule=[rule], suricata={"launch": False}).start()
    status = appliance.wait_until(lambda status: status["rules"][0]["nic_rules"], "the rules")
    assert [port["hardware"]["rules"] for port in status["ports"]] == [2] * 8


def test_a_rule_has_stopped_matching_when_its_flow_is_back_in_software(make):
    rig = Rig(make, model="mlx5", worker=["--bypass"], bypass=AUTO)
    offload(rig, flows := udp_flows(1))
    rig.appliance.ask("block", "udp and len > 0")
    rig.appliance.wait_until(lambda status: status["flows"]["offloaded"] == 0, "the rule to go")
    rig.send(frame := flows[0].send(b"blocked"))
    assert frame not in rig.inside.frames


def test_rules_do_not_make_a_port_promiscuous(make):
    rig = Rig(make, model="mlx5", worker=[], bypass=AUTO, ports={"mtu": 1500, "promiscuous": False})
    frame = udp_flows(1)[0].send()
    own, everyone = (bytes.fromhex(mac) + frame[6:] for mac in ("02000000eeee", "ffffffffffff"))
    assert frame.startswith(MACS)
    assert "hairpin" in rig.send(frame, own, everyone)["ports"][0]["hardware"]["abilities"]
    assert rig.inside.frames == [own, everyone]


def test_the_pool_is_sized_for_the_descriptors_that_the_driver_really_uses(make):
    sizes = []
    for asked in (3072, 4096):
        rig = Rig(make, model="mlx5", worker=False, ports={"mtu": 1500, "rx_descriptors": asked})
        sizes.append((rig.outside.describe()["rx_descriptors"], rig.settle()["mempools"][0]["size"]))
    assert sizes[0] == sizes[1]


def test_a_worker_learns_which_checksums_the_nic_has_verified(make):
    rig = Rig(make, model="ice", worker=[])
    good = udp_flows(1)[0].send(b"payload")
    rig.send(good, good[:-1] + b"?")
    assert [seen.flags & CHECKSUM_GOOD for seen in rig.seen()] == [CHECKSUM_GOOD, 0]


def test_an_unknown_drivers_word_on_checksums_is_not_taken(make):
    rig = Rig(make, model="none", nic={"fault": "trusts_checksums"}, worker=[])
    rig.send(udp_flows(1)[0].send(b"payload")[:-1] + b"?")
    assert [seen.flags & CHECKSUM_GOOD for seen in rig.seen()] == [0]


@pytest.mark.parametrize(
    ("config", "lowered"),
    [({}, True), ({"mode": "ids"}, False), ({"ports": {"mtu": 1500, "propagate_link": False}}, False)],
)
def test_a_stopped_inline_appliance_has_no_link(make, config, lowered):
    rig = Rig(make, model="mlx5", worker=False, **config)
    rig.appliance.stop()
    for wire in (rig.outside, rig.inside):
        assert wire.closed.wait(30)
        assert wire.has_carrier != lowered


@pytest.mark.parametrize(
    ("use", "message"),
    [
        ("address add 192.0.2.1/24 dev inside", "inside has the address 192.0.2.1"),
        (
            "link add lan type bridge && ip link set inside master lan",
            "the host uses inside, as a part of lan",
        ),
    ],
)
def test_links_are_lowered_after_a_crash_unless_the_host_uses_them(make, network, tmp_path, use, message):
    ports = [{"name": "a", "device": "fe:00.0", "peer": "b"}, {"name": "b", "device": "fe:00.1"}]
    for function, interface in enumerate(("outside", "inside")):
        (tmp_path / f"pci/0000:fe:00.{function}/net/{interface}").mkdir(parents=True)
        (tmp_path / f"pci/0000:fe:00.{function}/vendor").write_text("0x15b3")
        (tmp_path / f"pci/0000:fe:00.{function}/device").write_text("0x101d")
    network.run(network.sensor, "sh", "-c", f"ip {use}")
    assert "@config@.toml --lower-links" in (CHECKOUT / "conf/dpdk-ids-lb.service.in").read_text()
    command = shlex.join(map(str, make(port=ports).command("--lower-links")))
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        network.run(
            network.sensor, "sh", "-c", f"mount --bind {tmp_path}/pci /sys/bus/pci/devices && {command}"
        )
    assert message in refusal.value.stderr
    links = network.run(network.sensor, "ip", "link", "show", "up")
    assert ("outside" in links, "inside" in links) == (False, True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("infos_get", "could not report its abilities"),
        ("configure", "could not be configured"),
        ("mtu_set", "could not set its MTU"),
        ("rx_queue_setup", "could not set up an RX queue"),
        ("tx_queue_setup", "could not set up a TX queue"),
        ("start", "could not start"),
        ("promiscuous", "could not set promiscuous mode"),
        ("hairpin_queue_setup", "could not set up a hairpin queue"),
        ("start_with_hairpin", "could not start"),
    ],
)
def test_a_driver_call_that_must_work_ends_the_start_with_status_1(make, call, message):
    ports = [port | {"mtu": 1500} for port in pair(Wire(0, "mlx5"), Wire(1, "mlx5", fail=call))]
    hardware = "required" if "hairpin" in call else "auto"
    appliance = make(port=ports, dpdk=DRIVER, bypass={"hardware": hardware}, suricata={"launch": False})
    result = appliance.run()
    assert result.returncode == 1
    assert f'port "inside": net_emu_mlx5_1 {message}: Input/output error' in result.stderr.splitlines()[-1]
    assert leftovers(appliance.name) == []


@pytest.mark.parametrize(
    ("model", "call", "message"),
    [
        ("mlx5", "hairpin_queue_setup", "Trying again without hairpin queues"),
        ("mlx5", "start_with_hairpin", "Trying again without hairpin queues"),
        ("mlx5", "hairpin_bind", "cannot bind its hairpin queues"),
        ("mlx5", "flow_create", "offloads nothing"),
        ("mlx5", "reta_update", "keeps its own RSS table"),
        ("mlx5", "flow_ctrl_set", "keeps flow control on"),
        ("mlx5", "stats_get", "cannot read the counters"),
        ("mlx5", "xstats_get", "cannot read the counters"),
        ("mlx5", "set_link", "the driver cannot make"),
        ("i40e", "flow_create", "cannot leave ports out of its RSS"),
    ],
)
def test_any_other_driver_call_may_fail_and_traffic_still_flows(make, model, call, message):
    rig = Rig(make, model=model, worker=["--bypass"], nic={"fail": call}, bypass=AUTO, cores={"rx": "0,1"})
    frames = [flow.send() for flow in udp_flows(20)]
    status = rig.send(*frames)
    assert sorted(rig.inside.frames) == sorted(frames)
    assert HAIRPIN not in rig.inside.queues
    assert ("hairpin" in status["ports"][0]["hardware"]["abilities"]) == (
        "hairpin" not in call and call != "flow_create"
    )
    rig.outside.set_carrier(False)
    wait_for(lambda: message in rig.appliance.stderr(), "the message")
    rig.appliance.stop()


def test_a_device_that_is_not_bound_yet_is_no_fault_of_the_config(make, tmp_path):
    (device := tmp_path / "pci/0000:fe:00.0").mkdir(parents=True)
    (device / "class").write_text("0x020000\n")
    command = shlex.join(map(str, make(mode="ids", port=[{"device": "fe:00.0"}]).command()))
    result = run(
        "unshare", "-m", "sh", "-c", f"mount --bind {device.parent} /sys/bus/pci/devices && {command}"
    )
    assert (result.returncode, "is bound to no driver" in result.stderr) == (1, True)


def test_rss_is_still_on_when_i40e_refuses_its_hash_rules(make):
    rig = Rig(
        make,
        model="i40e",
        worker=[],
        nic={"fail": "flow_create"},
        cores={"rx": "0,1"},
        ports={"mtu": 1500, "rx_descriptors": 64},
    )
    rig.outside.pause(True)
    rig.outside.send(Conversation(address(n)).send(flags=SYN) for n in range(400))
    assert rig.outside.describe()["waiting"] == 2 * 64


@pytest.mark.parametrize("name", ["mpls", "pppoe", "qinq"])
def test_the_nics_word_on_a_checksum_is_not_taken_under_headers_that_it_may_not_parse(make, name):
    rule = 'alert tcp any any -> any any (flow:only_stream; content:"inserted"; sid:1;)'
    rig = Rig(
        make,
        rule,
        "i40e",
        nic={"fault": "trusts_checksums"},
        mode="inline-ids",
        suricata={"args": ["-S", "test.rules", "-k", "all"]},
    )
    for port, is_broken in ((1, False), (2, True)):
        rig.connect(flow := Conversation(client_port=port, wrap=ENCAPSULATIONS[name][1]))
        rig.send(flow.send(b"GET / HTTP/1.1\r\n"))
        rig.reply(flow.reply())
        frame = flow.send(b"inserted x")
        rig.send(frame[:-1] + b"y" if is_broken else frame)
        rig.reply(flow.reply())
    rig.appliance.stop()
    assert {alert["src_port"] for alert in rig.appliance.events("alert")} == {1}
