"""The appliance with three instances against `suricata -r`, on public captures."""

import csv
import json
import os
import re
import shutil
import subprocess
import zlib
from functools import cached_property
from ipaddress import ip_address

import pytest

from harness.appliance import CHECKOUT
from harness.compare import REPEATABLE, assert_same_events
from harness.frames import read_pcap
from support import identities, run, run_suricata

INDEX = CHECKOUT.parent / "shared/corpus/cases.tsv"
ROWS = list(csv.DictReader(INDEX.read_text().splitlines(), delimiter="\t")) if INDEX.exists() else []


def varied_part():
    """Every tenth case, and one more for each major protocol and each layer that those lack."""
    chosen = ROWS[::10]
    for start in ("dns--", "http2", "ldap-starttls", "nfs", "quic-frag", "ssh", "tls--tls13"):
        chosen += [row for row in ROWS if row["case"].startswith(start)][:1]
    for row in ROWS:
        covered = {layer for each in chosen for layer in each["layers"].split(",")}
        if not covered.issuperset(row["layers"].split(",")):
            chosen.append(row)
    return chosen


def cases():
    part = varied_part()
    for index, row in enumerate(ROWS):
        marks = [] if index % 30 == 0 else [pytest.mark.slow]
        if row not in part:
            marks.append(pytest.mark.exhaustive)
        yield pytest.param(row["case"], marks=marks)


CASES = list(cases()) or ["absent"]


# Under five-tuple these may differ, depending on the seed, and no others.
STATE_SPANS_FLOWS = {
    "filestore-ftp-active-mode": "the control connection announces the data connection",
}
LOGS_NO_NAME = {
    "app-layer-protocol-exact": "Suricata logs DNS over HTTP/2 as DNS",
    "stream-async--http--stream-async-6063-cli-01": "one direction only, which Suricata does not follow",
    "vxlan-non-zero-reserved-fields": "Suricata does not look inside this tunnel",
}


def ends_of(flow):
    return frozenset((ip_address(flow[f"{end}_ip"]), flow[f"{end}_port"]) for end in ("src", "dest"))


class Case:
    """One capture and its rules in one mode, with what stock Suricata makes of them."""

    def __init__(self, make, corpus, name, mode):
        self.seed = zlib.crc32(name.encode()) + int(os.environ.get("IDSLB_SEED", 0))
        self.capture = corpus / "cases" / name / "input.pcap"
        rules = self.capture.with_name("test.rules").read_text()
        self.mode = mode
        self.yaml = yaml = corpus / "suricata.yaml"
        self.rules = re.sub(r"(?m)^alert\b", "drop", rules) if mode == "ips" else rules
        self.appliance = make(
            self.rules,
            mode=mode,
            flows={"capacity": 16384},
            bypass={"from_suricata": False},
            suricata={
                "config": yaml,
                "instances": 3,
                "args": ["-S", "test.rules", "-k", "none", *REPEATABLE],
            },
        )
        self.folder = self.appliance.folder
        options = ["-k", "none", *REPEATABLE, *(["--simulate-ips"] if mode == "ips" else [])]
        self.reference = run_suricata(
            self.capture, self.folder / "test.rules", self.folder / "reference", *options, yaml=yaml
        )
        assert identities(self.reference)

    def differences(self, **balance):
        shutil.rmtree(self.appliance.logs, ignore_errors=True)
        self.appliance.configure(balance=balance | {"seed": self.seed})
        summary = self.appliance.replay(self.capture)
        assert (
            summary["outcomes"]["missed"] == summary["outcomes"]["missed_drop"] == summary["in_flight"] == 0
        )
        ours, theirs = identities(self.appliance.events()), identities(self.reference)
        return {"missing": theirs - ours, "extra": ours - theirs} if ours != theirs else None

    def compare_strictly(self, make, stock, *options):
        """With the appliance's default settings. Where the lane takes anything, verify must agree."""
        suricata = {"config": self.yaml, "args": ["-S", "test.rules", *options, *REPEATABLE]}
        for setting in ("on", "verify"):
            appliance = make(
                self.rules,
                mode=self.mode,
                flows={"capacity": 16384},
                suricata=suricata | {"fast_lane": setting},
            )
            lane = appliance.replay(self.capture)["fast_lane"]
            assert_same_events(appliance.events(), stock)
            assert lane["mismatches"] == 0
            if lane["packets"] == 0:
                break

    def check_the_lane(self, make):
        self.compare_strictly(make, self.reference, "-k", "none")
        options = ["-k", "all", "--set", "stream.reassembly.depth=3KiB"]
        ips = ["--simulate-ips"] if self.mode == "ips" else []
        logs = self.folder / "shallow"
        stock = run_suricata(
            self.capture, self.folder / "test.rules", logs, *options, *REPEATABLE, *ips, yaml=self.yaml
        )
        self.compare_strictly(make, stock, *options)

    def logged_names(self):
        """The first that Suricata logs for each flow. The corpus's own yaml leaves TLS names out."""
        events = self.reference
        if any(event["event_type"] == "tls" for event in events):
            events = run_suricata(self.capture, "/dev/null", self.folder / "tls", "-k", "none") + events
        names = {}
        for event in events:
            details = event[event["event_type"]] if event["event_type"] in ("tls", "http", "quic") else {}
            if name := details.get("sni") or details.get("hostname"):
                names.setdefault(ends_of(event), name.rpartition("@")[2].lower())
        return names

    def may_spread(self):
        """One plain flow is on one worker under any key."""
        report = self.explained
        return (
            report["flows"] != 1
            or report["heaviest"][0]["packets"] != report["packets"]
            or "fragment" in report["layers"]
        )

    @cached_property
    def explained(self):
        return json.loads(
            run("idslbctl", "explain", self.capture, "--json", "--limit", "9999", check=True).stdout
        )

    def extracted_names(self):
        return {
            ends_of(flow): flow["server_name"] for flow in self.explained["heaviest"] if flow["server_name"]
        }

    def passed_by_suricata(self):
        converted = subprocess.run(
            ["tcpdump", "-r", self.capture, "-w", "-"], check=True, capture_output=True
        )
        (self.folder / "in.pcap").write_bytes(converted.stdout)
        dropped = {event.get("pcap_cnt") for event in self.reference if event["event_type"] == "drop"}
        return [
            frame
            for number, frame in enumerate(read_pcap(self.folder / "in.pcap"), 1)
            if number not in dropped
        ]


@pytest.mark.parametrize("name", CASES)
def test_as_an_ids_three_instances_match_suricata_alone_under_either_key(make, corpus, name):
    case = Case(make, corpus, name, "ids")
    assert case.extracted_names() == case.logged_names() or (name in LOGS_NO_NAME and not case.logged_names())
    assert case.differences() is None
    if name not in STATE_SPANS_FLOWS and case.may_spread():
        assert case.differences(key="five-tuple") is None
    case.check_the_lane(make)


@pytest.mark.parametrize("name", CASES)
def test_as_an_ips_three_instances_match_suricata_alone(make, corpus, name):
    case = Case(make, corpus, name, "ips")
    assert case.differences() is None
    assert read_pcap(case.folder / "out.pcap") == case.passed_by_suricata()
    case.check_the_lane(make)
