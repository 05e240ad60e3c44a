"""Byte counters, top in a real terminal, and each command's help."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness.appliance import wait_for
from harness.network import SERVER
from support import ATTACK, Rig, run, udp_flows


def test_ports_outcomes_and_workers_count_bytes(make):
    rules = [{"action": "block", "filter": "port 1024"}, {"action": "bypass", "filter": "port 1025"}]
    rig = Rig(make, worker=[], rule=rules, cores={"rx": "0", "tx": "1"})
    blocked, bypassed, inspected = (flow.send(bytes(100 * n)) for n, flow in enumerate(udp_flows(3), 1))
    status = rig.send(blocked, bypassed, inspected)
    assert {name: size for name, size in status["outcome_bytes"].items() if size} == {
        "blocked": len(blocked),
        "bypassed": len(bypassed),
        "inspected_pass": len(inspected),
    }
    assert [(port["received_bytes"], port["transmitted_bytes"]) for port in status["ports"]] == [
        (len(blocked + bypassed + inspected), 0),
        (0, len(bypassed + inspected)),
    ]
    assert (status["received_bytes"], status["workers"][0]["bytes"]) == (726, len(inspected))
    assert re.search(r"Lately: [1-9][\d.]+ k?bit/s", rig.appliance.ctl("status").stdout)


def test_top_shows_what_is_heavy_now_at_any_size_and_gives_the_terminal_back(
    inline, network, tmp_path, cleanup
):
    appliance = inline(ATTACK)
    assert network.curl("/bytes/9000000", "--local-port", "20001")
    network.start_curl("/bytes/4000000/40", "--local-port", "20002", "-o", "/dev/null", timeout=60)

    def tmux(*arguments):
        return run("tmux", "-S", tmp_path / "tmux", "-f", "/dev/null", *arguments).stdout

    def screen_with(pattern):
        return wait_for(lambda: re.search(f"(?s).*{pattern}.*", tmux("capture-pane", "-p")), pattern)[0]

    top = f"idslbctl --name {appliance.name} top; echo left with $?; exec sleep 60"
    tmux("new-session", "-d", "-x", "160", "-y", "40", top)
    cleanup.callback(tmux, "kill-server")
    wide = screen_with(r"\d{3}\.\d kbit/s +\S+:80 +\S+:20002 +tcp +inspected")
    assert ":20001" not in wide
    port = appliance.status()["ports"][0]["name"]
    for word in ("Fast lane", "Lost lately", f"\n{port} ", "\n0.0 ", "in_flight", "so far"):
        assert word in wide

    tmux("resize-window", "-x", "34", "-y", "18")
    narrow = screen_with(rf"bit/s  {SERVER[4]}:80  tcp\n")
    assert (f"\n{port} " in narrow, "ready" in narrow, "client" in narrow) == (True, True, False)
    tmux("resize-window", "-x", "3", "-y", "2")
    tmux("resize-window", "-x", "80", "-y", "24")
    assert [flow["src_port"] for flow in appliance.ask("top")["flows"]][:1] == [20002]
    appliance.stop()
    screen_with("Trying again")
    tmux("send-keys", "q")
    assert "Trying again" not in screen_with("left with 0")


def test_a_signal_does_not_end_the_wait_for_an_answer(make, cleanup):
    """Such as Ctrl-Z, or a resize of top's terminal."""
    appliance = Rig(make, worker=[]).appliance
    appliance.process.send_signal(signal.SIGSTOP)
    cleanup.callback(appliance.process.send_signal, signal.SIGCONT)
    asking = subprocess.Popen(["idslbctl", "--name", appliance.name, "status"], stdout=subprocess.PIPE)
    cleanup.callback(asking.kill)
    wait_for(lambda: Path(f"/proc/{asking.pid}/stat").read_text().split()[2] == "S", "the wait")
    asking.send_signal(signal.SIGSTOP)
    os.waitpid(asking.pid, os.WUNTRACED)
    asking.send_signal(signal.SIGCONT)
    appliance.process.send_signal(signal.SIGCONT)
    assert asking.communicate(timeout=30)[0].startswith(appliance.name.encode())


@pytest.mark.parametrize("command", ["block", "top", "init"])
def test_a_commands_help_has_its_own_options_only(command):
    result = run("idslbctl", command, "--help")
    options = set(re.findall(r"(?m)^  (?:-\w \[ )?--([a-z-]+)", result.stdout)) - {"name", "config", "json"}
    assert result.stdout.startswith(f"Usage: idslbctl {command} ")
    assert (
        options == {"block": {"for", "file", "list-fields"}, "top": set(), "init": {"from", "root"}}[command]
    )
