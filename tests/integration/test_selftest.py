"""idslb-selftest, on a veth pair and on the emulated NIC."""

import json
import subprocess

import pytest

from harness.nic import DRIVER, Wire, cable

ALWAYS = {"link", "frames", "vlans", "jumbo frames", "checksums", "loss counters", "rate", "link propagation"}
RSS = {"rss symmetry", "rss spread"}
DROPS = {"rss with rules", "ipv4 rule", "ipv6 rule", "rule insertion"}
MASKS = {"exact rule", "prefix rule", "hairpin", "rule ageing"}


def selftest(*arguments, namespace=None):
    prefix = ["ip", "netns", "exec", namespace] if namespace else []
    return subprocess.run(
        [*prefix, "idslb-selftest", *arguments], capture_output=True, text=True, timeout=200
    )


def results_of(result):
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (not report["passed"])
    assert all(bool(row.get("remedy")) == (row["result"] == "fail") for row in report["checks"])
    return [
        {row["check"]: row["detail"] for row in report["checks"] if row["result"] == kind}
        for kind in ("pass", "fail")
    ]


def on_emulator(model, **options):
    devices = cable(Wire(0, model), Wire(1, model, **options))
    return selftest(*devices, "--driver", DRIVER["eal_args"][1], "--json")


@pytest.fixture
def veths(network):
    network.run(
        network.sensor,
        "ip",
        "link",
        "add",
        "one",
        "mtu",
        "9000",
        "type",
        "veth",
        "peer",
        "two",
        "mtu",
        "9000",
    )
    return network.sensor


def test_a_veth_pair_passes_and_is_left_as_it_was(network, veths):
    passed, failed = results_of(selftest("one", "two", "--json", namespace=veths))
    assert (set(passed), failed) == (ALWAYS | {"kernel forwarding"}, {})
    assert network.run(veths, "nft", "list", "ruleset") == ""
    assert "one@two" not in network.run(veths, "ip", "link", "show", "up")


@pytest.mark.parametrize(
    ("model", "offered"),
    [
        ("none", RSS),
        ("bnxt", RSS),
        ("i40e", RSS | DROPS),
        ("ice", RSS | DROPS | {"rule counters"}),
        ("mlx5", RSS | DROPS | MASKS | {"rule counters"}),
    ],
)
def test_each_model_passes_what_it_offers_and_skips_the_rest(model, offered):
    passed, failed = results_of(on_emulator(model))
    assert (failed, set(passed)) == ({}, ALWAYS | offered)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "fault", "rows"),
    [
        ("none", "corrupts", {"frames"}),
        ("none", "strips_tags", {"vlans"}),
        ("none", "no_jumbo", {"jumbo frames"}),
        ("bnxt", "trusts_checksums", {"checksums"}),
        ("none", "ignores_key", {"rss symmetry"}),
        ("none", "hashes_ports", {"rss symmetry"}),
        ("none", "ignores_table", RSS),
        ("bnxt", "hides_losses", {"loss counters"}),
        ("none", "keeps_link", {"link propagation"}),
        ("i40e", "ignores_ports", {"ipv4 rule", "ipv6 rule"}),
        ("ice", "ignores_ipv6_addresses", {"ipv6 rule"}),
        ("ice", "counts_nothing", {"rule counters"}),
        ("mlx5", "ignores_flags", {"exact rule", "hairpin"}),
        ("mlx5", "ignores_prefixes", {"prefix rule"}),
        ("mlx5", "hairpin_drops", {"hairpin"}),
        ("mlx5", "never_ages", {"rule ageing"}),
        ("ice", None, {"rule insertion"}),
    ],
)
def test_a_nic_that_misbehaves_fails_the_right_row(model, fault, rows):
    _, failed = results_of(on_emulator(model, **({"fault": fault} if fault else {"rules": 8})))
    assert set(failed) == rows
    assert all(detail.startswith(f"net_emu_{model}_1: ") for detail in failed.values())


@pytest.mark.slow
def test_ports_that_are_not_cabled_together_fail_the_link_with_a_remedy(network):
    result = selftest("outside", "inside", namespace=network.sensor)
    assert result.returncode == 1
    assert "nothing arrives from the other port" in result.stdout
    assert "Cable the two ports to each other" in result.stdout
    assert " pass " not in result.stdout


def test_it_refuses_a_port_with_an_address_or_one_that_an_appliance_uses(make, network, veths):
    def refusal(*devices):
        result = selftest(*devices, namespace=veths)
        assert (result.returncode, result.stdout) == (2, "")
        return result.stderr

    assert "two different ports" in refusal("one", "one")
    assert "give two devices" in refusal("one")
    appliance = make("", veths, mode="ids", port=[{"device": "two"}], suricata={"launch": False}).start()
    assert f'the appliance "{appliance.name}" uses it' in refusal("one", "two")
    appliance.stop()
    network.run(veths, "ip", "address", "add", "192.0.2.1/24", "dev", "one")
    assert "has the address 192.0.2.1" in refusal("one", "two")
