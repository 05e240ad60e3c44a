"""idslbctl init --from suricata.yaml."""

import json
import re
from pathlib import Path

import pytest
import tomllib

from harness.appliance import CHECKOUT, wait_for
from support import run, yaml_with

STOCK_YAML = Path("/etc/suricata/suricata.yaml")
PAIR = """af-packet:
  - {interface: eth1, copy-mode: ips, copy-iface: eth2}
  - {interface: eth2, copy-mode: ips, copy-iface: eth1}
"""


def warnings_of(config):
    report = json.loads(run("dpdk-ids-lb", "--config", config, "--check", "--json").stdout)
    assert report["errors"] == []
    return report["warnings"]


def migrate(folder, text, lost=()):
    """`lost` has a word of each warning that --check is to repeat."""
    result = run("idslbctl", "init", "--from", yaml_with(folder, text), "--json")
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    (folder / "sensor.toml").write_text(answer["config"])
    warnings = warnings_of(folder / "sensor.toml")
    assert len(warnings) == len(lost), warnings
    for word, warning in zip(lost, warnings, strict=True):
        assert word in warning
        assert f"{warning}." in answer["not_carried_over"]
    return tomllib.loads(answer["config"]), " ".join(answer["not_carried_over"])


def test_init_carries_a_passive_set_up_over_with_its_filter(tmp_path):
    config, notes = migrate(
        tmp_path,
        """af-packet:
  - {interface: eth1, threads: 3, bpf-filter: not host 10.1.0.1, xdp-mode: driver, use-mmap: yes}
  - {interface: eth2.7, threads: 2, bpf-filter: "tcp[13] = 2", disable-promisc: yes}
run-as: {user: nobody}
threading:
  set-cpu-affinity: yes
  cpu-affinity: [management-cpu-set: {cpu: [0]}, worker-cpu-set: {cpu: [2-4, 9]}]""",
    )
    assert config["port"] == [
        {"device": "eth1", "link": "eth1", "filter": "not host 10.1.0.1"},
        {"device": "eth2.7", "link": "eth2-7", "promiscuous": False, "filter": "tcp[13] = 2"},
    ]
    assert (config["mode"], config["cores"]) == ("ids", {"workers": "2-4,9"})
    assert (config["suricata"]["threads"], config["suricata"]["user"]) == (5, "nobody")
    assert "eth1's xdp-mode" in notes
    assert "eth1's use-mmap: Suricata 8 has no such key" in notes


def keys_in_stock_yaml(section):
    """With those that it has commented out, which have one word for a value or none."""
    text = re.search(rf"(?ms)^{section}:$(.*?)^\w", STOCK_YAML.read_text())[1]
    text = text.partition("interfaces:")[2] or text
    return set(re.findall(r"(?m)^ +(?:- )?(?:#| *# )?([a-z][a-z0-9-]+): \S", text)) - {"interface"}


@pytest.mark.parametrize(
    ("section", "form", "examples"),
    [
        ("af-packet", "af-packet: [{{interface: eth1, {}}}]", {"defrag", "ring-size", "buffer-size"}),
        ("dpdk", "dpdk: {{interfaces: [{{interface: '0000:5e:00.0', {}}}]}}", {"mtu", "interrupt-mode"}),
    ],
)
def test_the_table_has_every_capture_key_of_the_stock_yaml(tmp_path, section, form, examples):
    keys = keys_in_stock_yaml(section)
    assert examples <= keys
    yaml = yaml_with(tmp_path, form.format(", ".join(f"{key}: 1" for key in [*keys, "made-up"])))
    notes = run("idslbctl", "init", "--from", yaml, check=True).stdout
    assert re.findall(r"'s (.*): Suricata 8 has no such key", notes) == ["made-up"]


def test_the_table_has_every_option_in_suricatas_help(make):
    options = set(re.findall(r"(?m)^\s+(--?[A-Za-z][\w-]*)", run("suricata", "--help").stdout))
    assert {"-k", "--reject-dev", "--list-keywords"} <= options
    table = (CHECKOUT / "src/config/suricata_table.cpp").read_text()
    assert options - set(re.findall(r'(?:flag|valued)\(\s*"([^"]+)"', table)) == set()
    (warning,) = warnings_of(make(suricata={"args": ["--pcap-file-delete"]}).path)
    assert "--pcap-file-delete in suricata.args has no effect" in warning


def test_the_manual_names_each_signal_and_each_key_that_can_be_lost():
    table = (CHECKOUT / "src/config/suricata_table.cpp").read_text()
    rows = re.findall(r'\{(in_\w+|Place::signal),\s+"([^"]+)",\s+(\w+),([^}]*)\}', table)
    names = {
        name
        for place, name, fate, rest in rows
        if re.search(r",\s+\w+$", rest) or (place, fate) == ("Place::signal", "carried")
    }
    assert {"ring-size", "pid-file", "SIGUSR2"} <= names
    assert names - set(re.findall(r"`([^`:]+)", (CHECKOUT / "docs/migration.md").read_text())) == set()


@pytest.mark.parametrize(
    ("text", "existing"),
    [
        ("", None),
        ("stream: {midstream: true}", "inspect"),
        ("stream: {midstream-policy: bypass}", "inspect"),
        ("stream: {midstream-policy: reject}", "reset"),
        ("exception-policy: pass-flow", "inspect"),
        ("exception-policy: pass-flow\nstream: {midstream-policy: drop-flow}", None),
    ],
)
def test_init_carries_the_policy_on_mid_stream_over(tmp_path, text, existing):
    config, _ = migrate(tmp_path, PAIR + text)
    assert config["failure"].get("existing_connections") == existing
    path = tmp_path / "sensor.toml"
    path.write_text(re.sub("existing_connections.*", "", path.read_text()))
    assert ["connections hang" in warning for warning in warnings_of(path)] == [True] * bool(existing)


@pytest.mark.parametrize(
    ("text", "burst", "words"),
    [
        ("af-packet: [{interface: eth1, threads: 4, ring-size: 200000}]", 800000, ""),
        ("af-packet: [{interface: eth1, threads: 4}]\nmax-pending-packets: 30000", 60000, ""),
        (
            "af-packet: [{interface: eth1, threads: 90, ring-size: 200000}]",
            16000000,
            "burst becomes 16000000",
        ),
        ("af-packet: [{interface: eth1, ring-size: big}]", 2048, '"big" is not a number'),
    ],
)
def test_a_passive_port_holds_what_its_threads_rings_held(tmp_path, text, burst, words):
    config, notes = migrate(tmp_path, text)
    assert (config["port"][0]["burst"], words in notes) == (burst, True)


def test_values_that_cannot_be_used_are_adjusted_with_a_note(tmp_path):
    config, notes = migrate(
        tmp_path,
        """dpdk:
  interfaces:
    - {interface: "0000:5e:00.0", copy-mode: ips, copy-iface: "0000:5e:00.1", mtu: 9000, tx-descriptors: 8}
    - {interface: "0000:5e:00.1", copy-mode: ips, copy-iface: "0000:5e:00.0", rx-descriptors: 65535}
    - {interface: default, mtu: 1500, checksum-checks: false, vlan-strip-offload: true}""",
        lost=["rx-descriptors"],
    )
    keys = ("mtu", "rx_descriptors", "tx_descriptors", "checksums")
    assert [[port.get(key) for key in keys] for port in config["port"]] == [
        [9000, None, 32, "ignore"],
        [9000, 32768, None, "ignore"],
    ]
    assert config["dpdk"] == {"ring_size": 16384}
    assert config["suricata"]["args"] == ["--set", "vlan.use-for-tracking=no"]
    for words in (
        "tx-descriptors becomes 32",
        "rx-descriptors becomes 32768",
        "mtu becomes that of its peer",
    ):
        assert words in notes


def test_a_tenants_mapping_follows_its_interface_to_the_link(tmp_path):
    text = """af-packet: [interface: eth2.7]
multi-detect: {enabled: yes, selector: device, mappings: [{device: eth2.7, tenant-id: 1}]}"""
    config, _ = migrate(tmp_path, text)
    assert config["suricata"]["args"] == ["--set", "multi-detect.mappings.0.device=eth2-7"]
    path = tmp_path / "sensor.toml"
    path.write_text(re.sub("args = .*", "", path.read_text()))
    assert "its tenant gets no traffic" in warnings_of(path)[0]


def test_init_and_check_name_what_is_not_supported(tmp_path):
    (tmp_path / "site.rules").write_text("reject tcp any any -> any 23 (sid:1;)\n#reject\n")
    text = PAIR.replace("ips", "tap")
    text += f"""  - {{interface: default, xdp-filter-file: a.bpf, bpf-filter: host a.test}}
stream: {{inline: yes}}
pid-file: /run/suricata.pid
rule-files: [{tmp_path}/site.rules]"""
    ports = [f"{port}'s {key}" for port in ("eth1", "eth2") for key in ("bpf-filter", "xdp-filter-file")]
    _, notes = migrate(tmp_path, text, [*ports, "stream.inline", "pid-file", "1 reject rules only alert"])
    assert "a.test is not an address" in notes


def test_the_start_names_what_a_config_written_by_hand_lacks(make, network, tmp_path):
    yaml = yaml_with(tmp_path, "af-packet: [{interface: outside, ring-size: 200000, checksum-checks: no}]")
    suricata = {"config": yaml, "args": ["-S", "test.rules", "not", "port", "22"]}
    appliance = make("", network.sensor, mode="ids", port=[{"device": "outside"}], suricata=suricata)
    warnings = warnings_of(appliance.path)
    assert [warning.partition(" in ")[0] for warning in warnings] == [
        "outside's checksum-checks",
        "outside's ring-size",
        "bpf-filter",
    ]
    appliance.start()
    wait_for(lambda: all(warning in appliance.stderr() for warning in warnings), "the warnings")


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
