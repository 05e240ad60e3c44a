"""rte_flow offload, on the emulated NIC. Nothing here is a result from hardware."""

import time

import pytest

from harness.appliance import wait_for
from harness.frames import ACK, FIN, SYN, Conversation
from harness.layers import tagged, vxlan
from harness.nic import DRIVER, HAIRPIN, Wire, pair
from support import ATTACK, Rig, udp_flows

AUTO = {"hardware": "auto"}
BYPASS = 'alert http any any -> any any (http.uri; content:"/bulk"; bypass; sid:2;)\n'


def open_flow(rig, path, port, **options):
    rig.connect(flow := Conversation(client_port=port, **options))
    rig.send(flow.request(path))
    return flow


def offloaded_ports(wire):
    return {source for source, _ in wire.describe()["rule_ports"]}


def push(rig, flow, count=64, size=100):
    return rig.send(*(flow.send(bytes(size)) for _ in range(count)))


def await_rule(rig, port):
    wait_for(lambda: port in offloaded_ports(rig.outside), f"a rule for port {port}")


def run_story(make, model, hardware, offloaded):
    """Returns what was forwarded, and how many of the last 200 packets reached an RX core."""
    rig = Rig(make, BYPASS + ATTACK, model, bypass={"hardware": hardware})
    flows = [open_flow(rig, "/bulk", 1), open_flow(rig, "/attack", 2)]
    for flow in flows:
        before = push(rig, flow)
    for port in offloaded:
        await_rule(rig, port)
    for flow in flows:
        after = push(rig, flow, 100)
    rig.appliance.stop()
    assert rig.outside.last_words()["rules"] == 0
    return rig.inside.frames, after["received"] - before["received"]


@pytest.mark.parametrize(
    ("model", "offloaded"), [("mlx5", [1, 2]), ("ice", [2]), ("i40e", [2]), ("none", [])]
)
def test_each_nic_forwards_what_software_would_and_spares_the_cores(make, model, offloaded):
    expected, all_packets = run_story(make, model, "off", [])
    forwarded, received = run_story(make, model, "auto", offloaded)
    assert forwarded == expected
    assert (all_packets, received) == (200, 200 - 100 * len(offloaded))


@pytest.mark.parametrize("model", ["mlx5", "ice", "i40e"])
def test_a_listening_sensor_drops_bypassed_flows_in_the_nic(make, model):
    rig = Rig(make, model=model, worker=["--bypass"], mode="ids", bypass=AUTO)
    (flow,) = udp_flows(1)
    rig.send(flow.send())
    before = push(rig, flow)
    await_rule(rig, flow.client_port)
    assert push(rig, flow)["received"] == before["received"]
    assert "offloads bypassed flows" in rig.appliance.stderr()


@pytest.mark.parametrize(
    ("model", "mode", "counter"), [("mlx5", "ips", "forwarded"), ("ice", "ids", "dropped")]
)
def test_hardware_counts_reach_the_status_and_the_flow_record(make, model, mode, counter):
    rig = Rig(make, BYPASS, model, mode=mode, bypass=AUTO)
    flow = open_flow(rig, "/bulk", 1)
    rig.reply(flow.reply())
    push(rig, flow, 10)
    push(rig, flow, 90)
    await_rule(rig, 1)
    received = push(rig, flow, 100)["received"]
    assert rig.appliance.stop()["ports"][0]["hardware"][counter] == 205 - received >= 100
    (record,) = rig.appliance.events("flow")
    assert (record["flow"]["pkts_toserver"], record["flow"]["bytes_toserver"]) == (
        203,
        2 * 54 + len(flow.request("/bulk")) + 200 * 154,
    )


@pytest.mark.sanitized
@pytest.mark.threaded
def test_a_hairpin_rule_covers_one_connection_and_no_more(make):
    rig = Rig(make, BYPASS + ATTACK, "mlx5", bypass=AUTO)
    flow = open_flow(rig, "/bulk", 1, wrap=tagged(5))
    push(rig, flow)
    await_rule(rig, 1)
    strangers = [
        Conversation(client_port=1, wrap=wrap).send(b"x")
        for wrap in (tagged(), tagged(6), tagged(5, 6), vxlan())
    ]
    before = rig.send(flow.send(b"x"))["received"]
    assert rig.inside.queues[-1] == HAIRPIN
    assert rig.send(*strangers, flow.send(flags=FIN | ACK))["received"] == before + 5

    rig.connect(new := Conversation(client_port=1, wrap=tagged(5), sequence=[5_000_000, 7_000_000]))
    rig.send(attack := new.request("/attack"))
    assert attack not in rig.inside.frames


def test_the_heaviest_flows_get_the_few_rules(make):
    rig = Rig(make, model="ice", worker=["--bypass"], mode="ids", bypass=AUTO | {"hardware_rules": 2})
    flows = udp_flows(6)
    rig.send(*(flow.send() for flow in flows))

    def heavy_ones_are_in():
        for flow, size in zip(flows, (10, 10, 10, 10, 1400, 1400), strict=True):
            push(rig, flow, size=size)
        return offloaded_ports(rig.outside) == {flow.client_port for flow in flows[4:]}

    wait_for(heavy_ones_are_in, "the heaviest flows")


def test_a_full_nic_leaves_flows_in_software_and_is_asked_less_often(make):
    rig = Rig(make, model="mlx5", worker=["--bypass"], nic={"rules": 4}, bypass=AUTO)
    flows = udp_flows(6)
    rig.send(*(flow.send() for flow in flows))
    for _ in range(10):
        for flow in flows:
            push(rig, flow, 32)
    hardware = rig.appliance.wait_until(
        lambda status: status["ports"][0]["hardware"]["refused"], "a refusal"
    )["ports"][0]["hardware"]
    assert len(rig.inside.frames) == 6 * 321
    assert hardware["rules"] <= 2
    assert hardware["refused"] < 12


def test_a_rule_that_cannot_count_is_a_lease_and_an_idle_one_ages(make):
    rigs = [
        Rig(make, model=model, worker=["--bypass"], mode="ids", bypass=AUTO) for model in ("i40e", "mlx5")
    ]
    (flow,) = udp_flows(1)
    for rig in rigs:
        rig.send(flow.send())
        push(rig, flow)
        await_rule(rig, flow.client_port)
    for rig in rigs:
        rig.appliance.wait_until(lambda status: status["flows"]["offloaded"] == 0, "the rule to go")
        assert flow.client_port not in offloaded_ports(rig.outside)
        assert rig.appliance.status()["flows"]["bypassed"] == 1


def test_a_stopped_port_leaves_its_flows_in_software(make):
    rig = Rig(make, model="mlx5", worker=["--bypass"], bypass=AUTO)
    (flow,) = udp_flows(1)
    rig.send(flow.send())
    push(rig, flow)
    await_rule(rig, flow.client_port)
    rig.outside.stop_port()
    status = rig.appliance.wait_until(
        lambda status: status["flows"]["offloaded"] == 0, "the rule to be missed"
    )
    assert status["flows"]["bypassed"] == 1
    rig.appliance.stop()


@pytest.mark.threaded
def test_enforce_off_and_release_take_drop_rules_out(make):
    rig = Rig(make, ATTACK, "ice", bypass=AUTO)
    flow = open_flow(rig, "/attack", 1)
    for undo in (["enforce", "off"], ["release", "tcp"]):
        rig.appliance.ask("enforce", "on")
        push(rig, flow)
        await_rule(rig, 1)
        rig.appliance.ask(*undo)
        wait_for(lambda: not offloaded_ports(rig.outside), "the rule to go", 3)
        rig.send(frame := flow.send(b"through"))
        assert rig.inside.frames[-1] == frame


def test_required_refuses_a_nic_that_cannot_offload(make):
    appliance = make(port=pair(Wire(0), Wire(1)), dpdk=DRIVER, bypass={"hardware": "required"})
    result = appliance.run()
    assert (result.returncode, "cannot offload" in result.stderr) == (2, True)


@pytest.mark.threaded
def test_simple_rules_stand_in_the_nic_where_the_order_allows(make):
    rules = [
        {"name": "watched", "action": "inspect", "filter": "tcp and host 10.0.0.7"},
        {"name": "shadowed", "action": "bypass", "filter": "tcp port 873"},  # for IPv4 only
        {"name": "odd", "action": "block", "filter": "tcp and host 10.5.0.1 and len > 100"},
    ]
    backups = {"name": "backups", "action": "bypass", "filter": "net 10.9.0.0/16 and tcp port 22"}
    rig = Rig(make, model="mlx5", worker=[], bypass=AUTO, rule=[backups, *rules])
    status = rig.appliance.wait_until(lambda status: status["rules"][0]["nic_rules"], "the rules")
    assert [rule["where"] for rule in status["rules"]] == ["hardware", "software", "partly", "software"]

    flow = Conversation("10.9.1.1", server_port=22)
    assert rig.connect(flow)["received"] == 0
    assert (
        rig.send(Conversation("10.0.0.7", server_port=873).send(flags=SYN))["outcomes"]["inspected_pass"] == 1
    )
    rig.appliance.wait_until(
        lambda status: (status["rules"][0]["packets"], status["rules"][0]["bytes"]) == (3, 162), "the counts"
    )

    rig.appliance.configure(
        rule=[{"name": "stop", "action": "block", "filter": "tcp and host 10.9.1.1"}, backups]
    )
    rig.appliance.ask("reload")
    time.sleep(0.3)
    rig.send(frame := flow.send(b"late"))
    assert frame not in rig.inside.frames
