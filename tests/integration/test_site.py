"""A site's logs stay where and as they were when it moves over."""

import hashlib
import os
import re
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
import tomllib

from harness.appliance import read_eve, wait_for
from harness.frames import Conversation, read_pcap, write_pcap
from harness.network import CLIENT
from harness.web_server import content
from support import (
    ATTACK,
    Rig,
    encoded,
    names_in,
    read_lines_of_json,
    run,
    start_downloads,
    suricatasc,
    yaml_with,
)

TUNED = """%YAML 1.1
---
include: [outputs.yaml, capture.yaml]
default-log-dir: {site}/log
default-rule-path: {site}
rule-files: [site.rules]
pid-file: {site}/suricata.pid
unix-command: {{enabled: yes, filename: {site}/command.socket}}
stats: {{enabled: no}}
stream: {{prealloc-sessions: 64}}
flow: {{hash-size: 16384, prealloc: 128}}
app-layer: {{protocols: {{http: {{libhtp: {{default-config: {{response-body-limit: 0}}}}}}}}}}
datasets:
  seen: {{type: string, state: {site}/seen.lst}}
  bad: {{type: string, state: {site}/bad.lst}}
"""
OUTPUTS = """%YAML 1.1
---
outputs:
  - eve-log:
      enabled: yes
      filename: {site}/eve/eve.json
      append: no
      buffer-size: 4096
      types: [alert, http, files]
  - file-store: {{version: 2, enabled: yes, dir: {site}/store, force-filestore: yes, stream-depth: 0}}
  - pcap-log: {{enabled: yes, dir: {site}/pcaps, filename: log.pcap, limit: 4 MiB, max-files: 4}}
"""
CAPTURE = """%YAML 1.1
---
af-packet:
  - {interface: outside, copy-iface: inside, cluster-id: 1}
  - {interface: inside, copy-iface: outside, cluster-id: 2}
  - {interface: default, copy-mode: ips, threads: 1}
"""
SITE_RULES = """alert http any any -> any any (http.user_agent; dataset:set,seen; sid:1;)
drop http any any -> any any (http.user_agent; dataset:isset,bad; sid:2;)
"""
LOGROTATE = "{eve} {{\n su root root\n rotate 3\n create\n}}\n"


def pids_of(appliance):
    return [each["pid"] for each in appliance.wait_for_workers()["instances"]]


@pytest.mark.sanitized
def test_a_tuned_site_moves_over_and_keeps_its_logs_and_state(make, network, tmp_path):
    (site := tmp_path / "site").mkdir()
    for folder in ("log", "eve", "pcaps"):
        (site / folder).mkdir()
    files = {"suricata.yaml": TUNED.format(site=site), "outputs.yaml": OUTPUTS.format(site=site)}
    for name, text in (files | {"capture.yaml": CAPTURE, "site.rules": SITE_RULES}).items():
        (site / name).write_text(text)
    eve, command_socket = site / "eve/eve.json", site / "command.socket"
    (site / "logrotate").write_text(LOGROTATE.format(eve=eve))

    result = run("idslbctl", "init", "--from", site / "suricata.yaml")
    assert re.search("(?s)Not carried over.*ReadWritePaths.*pid-file.*cluster-id", result.stdout), (
        result.stderr
    )
    config = tomllib.loads(result.stdout)
    assert (config["mode"], config["suricata"]["threads"]) == ("ips", 2)
    network.serve()
    appliance = make("", network.sensor)
    del appliance.config["suricata"]
    appliance.configure(**config)
    appliance.configure(suricata={"instances": 2, "threads": 1}, balance={"key": "five-tuple"})
    appliance.start()

    agents, sizes = [], []

    def browse():
        curls = []
        for _ in range(16):
            agents.append(f"agent-{len(agents)}")
            sizes.append(50_000 + len(sizes))
            curls.append(network.start_curl(f"/bytes/{sizes[-1]}/0.2", "-A", agents[-1]))
        assert [curl.communicate()[0] for curl in curls] == list(map(content, sizes[-16:]))

    def logged(kind):
        logs = [path for path in (eve.with_suffix(".json.1"), eve) if path.exists()]
        return [event for log in logs for event in read_lines_of_json(log) if event["event_type"] == kind]

    def stops_the_indicator():
        curls = [network.start_curl("/index", "-A", "evil", timeout=1) for _ in range(8)]
        return all(curl.wait() != 0 for curl in curls)

    browse()
    assert suricatasc(command_socket, f"dataset-add bad string {encoded('evil')}")["return"] == "OK"
    appliance.ask("block", "host 192.0.2.7", "--for", "24h")
    for _ in range(3):
        download = start_downloads(network, tmp_path, 1, 1)
        appliance.ask("restart-workers", "--drain", "5s")
        assert download() == [True]
        (tmp_path / "download-0").unlink()
        browse()

    # What a process has yet to log dies with it, here as anywhere.
    wait_for(lambda: len(logged("fileinfo")) == len(agents) + 3, "the records")
    wait_for(lambda: sum(map(len, journal_lines(appliance))) >= len(agents) + 2, "the journals")
    crashed = pids_of(appliance)[0]
    os.kill(crashed, signal.SIGKILL)
    wait_for(lambda: crashed not in pids_of(appliance), "another process")
    browse()
    wait_for(lambda: len(logged("fileinfo")) == len(agents) + 3, "the records")
    assert run("logrotate", "-f", "-s", site / "rotation", site / "logrotate").returncode == 0
    browse()
    assert network.curl("/index", "-A", agents[0]) == b"hello\n"
    assert stops_the_indicator()
    appliance.stop()

    assert read_lines_of_json(eve), "nothing was written after the rotation"
    requests = Counter(event["http"]["http_user_agent"] for event in logged("http"))
    assert [requests[agent] for agent in agents] == [2] + [1] * (len(agents) - 1)
    alerts = [event for event in logged("alert") if event["alert"]["signature_id"] == 1]
    first_sights = Counter(event["http"]["http_user_agent"] for event in alerts)
    assert [first_sights[agent] for agent in agents] == [1] * len(agents)
    assert {(event["in_port"], event["src_ip"]) for event in alerts} == {("outside", CLIENT[4])}
    assert {Path(event["capture_file"]).parent for event in alerts} == {site / "pcaps"}
    for size in sizes:
        digest = hashlib.sha256(content(size)).hexdigest()
        assert (site / "store" / digest[:2] / digest).read_bytes() == content(size)
    captures = list((site / "pcaps").iterdir())
    assert len(captures) == 4
    assert [path.name for path in (site / "log").iterdir()] == ["console"]
    assert set(names_in(site / "seen.lst")) >= set(agents)
    assert not command_socket.exists()

    appliance.start()
    assert stops_the_indicator()
    assert [order["filter"] for order in appliance.ask("orders")["orders"]] == ["host 192.0.2.7"]
    assert suricatasc(command_socket, f"dataset-lookup seen string {encoded(agents[-1])}")["return"] == "OK"
    appliance.stop()
    assert names_in(site / "bad.lst") == ["evil"]


def journal_lines(appliance):
    return [
        set(path.read_text().split())
        for path in Path(f"/run/dpdk-ids-lb/{appliance.name}/datasets").iterdir()
        if path.suffix != ".saved"
    ]


def test_without_shared_logs_folders_stay_in_the_instances_own(make, tmp_path):
    yaml = yaml_with(
        tmp_path, OUTPUTS.format(site="/absent").partition("---\n")[2].replace("buffer-size", "x")
    )
    rig = Rig(make, ATTACK.replace("drop", "alert"), suricata={"config": yaml})
    for number in range(2):
        flow = Conversation(client_port=1 + number)
        rig.connect(flow)
        rig.send(flow.request("/attack"))
        rig.reply(flow.reply(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n%d" % number))
        rig.send(flow.send())
        rig.appliance.ask("restart-workers", "--drain", "0")
    rig.appliance.stop()
    home = rig.appliance.logs / "0"
    assert sorted(path.read_text() for path in home.glob("store/??/*")) == ["0", "1"]
    captures = [Path(alert["capture_file"]) for alert in rig.appliance.events("alert")]
    assert [(path.parent, b"/attack" in b"".join(read_pcap(path))) for path in captures] == [
        (home / "pcaps", True)
    ] * 2


@pytest.mark.parametrize("in_use", [False, True])
def test_suricatas_user_is_given_a_shared_log_folder_only_if_it_is_empty(make, public_folder, in_use):
    logs, socket_path = public_folder / "log", public_folder / "socket"
    if in_use:
        logs.mkdir()
        (logs / "syslog").touch()
        shutil.chown(logs, group="adm")
        logs.chmod(0o770)
    yaml = yaml_with(public_folder, f"unix-command: {{enabled: yes, filename: {socket_path}}}")
    (rules := public_folder / "test.rules").write_text(ATTACK)
    suricata = {"user": "nobody", "logs": "shared", "log_dir": logs, "config": yaml}
    rig = Rig(make, suricata=suricata | {"args": ["-S", rules, "--group", "adm"]})
    rig.send(*Conversation().http("/attack"))
    wait_for(socket_path.exists, "the socket")
    assert socket_path.group() == "adm"
    rig.appliance.stop()
    assert len(read_eve(logs, "alert")) == 1 and (logs / "eve.json").group() == "adm"
    assert {path.owner() for path in (logs, *logs.glob("syslog"))} == {"root" if in_use else "nobody"}


def test_netflow_counts_bypassed_packets_as_flow_does(make, tmp_path):
    flow = Conversation()
    frames = [*flow.handshake(), flow.request("/"), *(flow.reply(bytes(500)) for _ in range(100))]
    yaml = yaml_with(
        tmp_path, "outputs: [eve-log: {enabled: yes, filename: eve.json, types: [netflow, flow]}]"
    )
    appliance = make(suricata={"config": yaml}, bypass={"after_packets": 3})
    assert appliance.replay(write_pcap(tmp_path / "in.pcap", frames))["outcomes"]["bypassed"] > 80
    (record,) = (event["flow"] for event in appliance.events("flow"))
    assert [
        (event["netflow"]["pkts"], event["netflow"]["bytes"]) for event in appliance.events("netflow")
    ] == [
        (3, record["bytes_toserver"]),
        (101, record["bytes_toclient"]),
    ]
