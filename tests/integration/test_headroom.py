"""Busy shares and headroom, with real Suricata. The benchmarks say how exact the factor is."""

import itertools
import random
import subprocess
import threading
from pathlib import Path

import pytest

from harness.appliance import wait_for
from harness.frames import UDP, Conversation
from support import Rig, fetch, free_port, udp_flows

# They match nothing, and make the workers far slower than the RX core.
COSTLY = "".join(
    f'alert udp any any -> any any (pcre:"/(?:[^z]{{8}}[^y]){{3}}zy[0-9]+q{sid}/"; sid:{sid};)\n'
    for sid in range(1, 31)
)
PAYLOAD = random.Random(1).randbytes(1400)
# This gives the one address pair to worker 1. Worker 0 shares the RX core's CPU, and on a busy host a CPU
# of its own would rightly be the best advice.
SEED = 2


@pytest.fixture
def loaded(make, cleanup):
    """Starts two workers, and has the flows send in turn until the test ends."""

    def start(flows, rules=COSTLY, **config):
        cores = {"rx": "0", "workers": "0-1"}
        config |= {"cores": cores, "suricata": {"threads": 2}, "balance": {"seed": SEED}}
        rig = Rig(make, rules, mode="inline-ids", **config)
        assert set(rig.appliance.status()["headroom"].values()) == {None}
        frames = [frame for flow in flows for frame in (flow.send(PAYLOAD), flow.reply(PAYLOAD))]
        stop = threading.Event()

        def send():
            for batch in itertools.islice(itertools.batched(itertools.cycle(frames), 8), 3000):
                rig.outside.send(batch)
                if stop.wait(0.02):
                    return

        (sender := threading.Thread(target=send)).start()
        cleanup.callback(sender.join)
        cleanup.callback(stop.set)
        return rig.appliance

    return start


def advised(appliance, change):
    return appliance.wait_until(lambda status: status["headroom"]["change"] == change, change)


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def test_one_heavy_flow_gets_a_command_that_bypasses_it_alone(loaded):
    heavy, neighbour = (Conversation(client_port=port, server_port=4500, protocol=UDP) for port in (4500, 7))
    appliance = loaded([heavy] * 19 + [neighbour])
    status = advised(appliance, "bypass")
    headroom = status["headroom"]
    idle, busy = sorted(status["workers"], key=lambda worker: worker["packets"])
    assert idle["busy_percent"] < busy["busy_percent"] <= 100
    assert 0 < busy["busy_seconds"] < cpu_seconds(busy["pid"])
    assert headroom["limit"] == f"worker {busy['thread']}" == "worker 1"
    assert headroom["factor_after"] > headroom["factor"]
    command = headroom["advice"].partition("idslbctl ")[2]
    text, top = (appliance.ctl(view).stdout for view in ("status", "top"))
    assert ("times this traffic, limited by " in text, f"idslbctl {command}\n" in text) == (True, True)
    # The command is too long for top, and a part of it would bypass more.
    assert ("times this traffic, limited by " in top, "Bypass one flow; idslbctl status" in top) == (
        True,
        True,
    )

    appliance.ask(*command.split())
    states = {flow["src_port"]: flow["state"] for flow in appliance.ask("flows")["flows"]}
    assert states == {4500: "bypassed", 7: "inspected"}


def test_many_flows_of_one_pair_call_for_another_key_and_the_metrics_say_so(loaded):
    port = free_port()
    flows = [Conversation(client_port=2000 + n, server_port=5000, protocol=UDP) for n in range(64)]
    appliance = loaded(flows, metrics={"listen": f"127.0.0.1:{port}"})
    assert "five-tuple" in advised(appliance, "key")["headroom"]["advice"]
    wait_for(
        lambda: 'idslb_headroom_after_change_ratio{change="key",sid=""} ' in fetch(port, "/metrics"), "it"
    )
    text = fetch(port, "/metrics")
    assert ("\nidslb_headroom_ratio " in text, '\nidslb_headroom_limit_ratio{limit="' in text) == (True, True)


def test_a_signature_that_keeps_the_traffic_off_the_fast_lane_is_named(loaded):
    holder = "alert udp any any -> any any (dsize:>1000; noalert; sid:77;)\n"
    appliance = loaded(udp_flows(256), COSTLY + holder)
    assert advised(appliance, "signature")["headroom"]["sid"] == 77


def test_a_worker_whose_cpu_another_program_takes_is_said_to_be_stalled(loaded, cleanup):
    appliance = loaded([Conversation(protocol=UDP)])
    for _ in range(2):
        rival = subprocess.Popen(["taskset", "-c", "1", "timeout", "60", "sha256sum", "/dev/zero"])
        cleanup.enter_context(rival)
        cleanup.callback(rival.terminate)
    status = appliance.wait_until(lambda status: (status["headroom"]["stalled_percent"] or 0) >= 40, "stalls")
    assert status["headroom"]["limit"] == "worker 1"
    assert "\nIt is stalled for " in appliance.ctl("status").stdout
