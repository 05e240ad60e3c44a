"""idslbctl init --from suricata.yaml."""

import json

import pytest
import tomllib

from harness.frames import Conversation, address, write_pcap
from support import run, yaml_with


def migrate(folder, text):
    result = run("idslbctl", "init", "--from", yaml_with(folder, text), "--json")
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    (folder / "sensor.toml").write_text(answer["config"])
    check = run("dpdk-ids-lb", "--config", folder / "sensor.toml", "--check")
    assert (check.returncode, check.stderr) == (0, "")
    return tomllib.loads(answer["config"]), " ".join(answer["not_carried_over"])


def test_init_carries_a_passive_set_up_over_with_its_filter(make, tmp_path):
    config, notes = migrate(
        tmp_path,
        """af-packet:
  - {interface: eth1, threads: 3, bpf-filter: not host 10.1.0.1, xdp-mode: driver}
  - {interface: eth2.7, threads: 2, bpf-filter: "tcp[13] = 2", disable-promisc: yes}
run-as: {user: nobody}
threading:
  set-cpu-affinity: yes
  cpu-affinity: [management-cpu-set: {cpu: [0]}, worker-cpu-set: {cpu: [2-4, 9]}]""",
    )
    assert config["port"] == [
        {"device": "eth1", "link": "eth1"},
        {"device": "eth2.7", "link": "eth2-7", "promiscuous": False},
    ]
    assert (config["mode"], config["cores"]) == ("ids", {"workers": "2-4,9"})
    assert (config["suricata"]["threads"], config["suricata"]["user"]) == (5, "nobody")
    assert "eth2.7's bpf-filter is left out" in notes
    assert "eth1's xdp-mode" in notes

    flows = [Conversation(address(number)).send() for number in range(3)]
    appliance = make(mode="ids", port=config["port"], rule=config["rule"])
    outcomes = appliance.replay(write_pcap(tmp_path / "in.pcap", flows))["outcomes"]
    assert (outcomes["inspected_pass"], outcomes["bypassed"]) == (2, 1)


def test_init_prefers_an_edited_dpdk_section_to_the_stock_example(tmp_path):
    config, notes = migrate(
        tmp_path,
        """af-packet: [interface: eth0]
dpdk:
  eal-params: {proc-type: primary, iova-mode: va}
  interfaces:
    - {interface: "0000:5e:00.0", copy-mode: tap, copy-iface: "0000:5e:00.1", rx-descriptors: 1024}
    - {interface: "0000:5e:00.1", copy-mode: tap, copy-iface: "0000:5e:00.0"}
    - {interface: "0000:af:00.0", copy-mode: none}
    - {interface: default, mtu: 9000, threads: 4, rx-descriptors: auto}""",
    )
    assert (config["mode"], config["suricata"]["threads"]) == ("inline-ids", 8)
    assert [(port["peer"], port["mtu"], port.get("rx_descriptors")) for port in config["port"]] == [
        ("0000:5e:00.1", 9000, 1024),
        ("0000:5e:00.0", 9000, None),
    ]
    assert "0000:af:00.0 is left out" in notes
    assert "iova-mode" in notes


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "names no interface"), ("a: [", "cannot read"), ("af-packet: [interface: a/b]", '"a/b" is not')],
)
def test_init_refuses_a_yaml_that_it_cannot_carry_over(tmp_path, text, words):
    result = run("idslbctl", "init", "--from", yaml_with(tmp_path, text))
    assert (result.returncode, result.stdout, words in result.stderr) == (2, "", True), result.stderr
