"""Light flows beside a flood of three times what real Suricata gets through."""

import itertools

import pytest

from harness.frames import ACK, SYN, TCP, UDP, Conversation, address, dns_query
from support import ATTACK, DNS_ATTACK, Rig

# With no fixed text to look for first, each of these is tried on every packet of the flood.
COSTLY = "".join(
    f'alert ip any any -> 10.9.9.9 any (ipv4.hdr; pcre:"/.[x-z]{{2}}[^a]{n}/s"; sid:{100 + n};)\n'
    for n in range(800)
)
QUEUE = 2048  # a frame that has not crossed once the worker has had so many more was dropped
LIGHT_FLOWS = 20  # of each kind


def flood_of(kind, sources):
    for number in itertools.cycle(range(sources)):
        flow = Conversation(address(number), "10.9.9.9", 999, 9, UDP if kind == "udp" else TCP)
        yield flow.send(bytes(200)) if kind == "udp" else flow.send(flags=SYN if kind == "syn" else ACK)


def query(number, name):
    return [(False, Conversation("10.0.0.1", "10.0.0.53", 5000 + number, 53, UDP).send(dns_query(name)))]


def request(number, path):
    flow = Conversation(client_port=6000 + number)
    frames = [*flow.handshake(), flow.request(path), flow.reply()]
    return list(zip([False, True, False, False, True], frames, strict=True))


def run_beside(rig, flood, scripts):
    """Each script goes on once its last frame has crossed. None tries again, as a real client would."""
    is_tap = rig.appliance.config["mode"] == "ids"
    unstarted, running = [iter(script) for script in scripts], {}
    rig.outside.send(itertools.islice(flood, 1500))
    inspected = last_progress = 0
    while unstarted or (running and inspected < last_progress + QUEUE):
        now_inspected = rig.appliance.status()["workers"][0]["packets"]
        rig.outside.send(itertools.islice(flood, 3 * (now_inspected - inspected)))
        inspected = now_inspected
        crossed = {*rig.inside.frames, *rig.outside.frames}
        due = [running.pop(frame) for frame in list(running) if is_tap or frame in crossed]
        for script in [*due, *unstarted[:4]]:
            last_progress = inspected
            if step := next(script, None):
                (rig.inside if step[0] else rig.outside).send([step[1]])
                running[step[1]] = script
        del unstarted[:4]
    return rig.settle()


def flooded(make, mode, kind, sources):
    """Returns how many of each kind of light flow reached the server, the alerts, and the status."""
    rig = Rig(make, ATTACK + DNS_ATTACK + COSTLY, mode=mode, failure={"worker_down": "pass"})
    numbers = iter(range(1000))
    kinds = {
        "queries": lambda: query(next(numbers), "fine.test"),
        "bad queries": lambda: query(next(numbers), "attack.test"),
        "requests": lambda: request(next(numbers), "/fine"),
        "bad requests": lambda: request(next(numbers), "/attack"),
    }
    scripts = [(name, script()) for _ in range(LIGHT_FLOWS) for name, script in kinds.items()]
    status = run_beside(rig, flood_of(kind, sources), [script for _, script in scripts])
    rig.appliance.stop()
    assert status["losses"]["worker_full"] > 1000, "the flood was too much for the worker"
    crossed = set(rig.inside.frames)
    through = dict.fromkeys(kinds, 0)
    for name, script in scripts:
        through[name] += [frame for is_reply, frame in script if not is_reply][-1] in crossed
    alerts = [alert["alert"]["signature_id"] for alert in rig.appliance.events("alert")]
    return through, (alerts.count(1), alerts.count(2)), status


@pytest.mark.parametrize("kind", ["syn", "ack", "udp"])
def test_a_flood_of_a_few_flows_costs_an_ips_no_light_flow(make, kind):
    through, alerts, _ = flooded(make, "ips", kind, 3)
    assert through["bad queries"] == through["bad requests"] == 0
    assert min(through["queries"], through["requests"], *alerts) >= 0.95 * LIGHT_FLOWS


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["syn", "ack", "udp"])
def test_a_flood_from_many_sources_lets_no_attack_pass_and_spares_the_other_protocol(make, kind):
    through, _, status = flooded(make, "ips", kind, 60000)
    assert through["bad queries"] == through["bad requests"] == status["outcomes"]["missed"] == 0
    assert through["requests" if kind == "udp" else "queries"] >= 0.95 * LIGHT_FLOWS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "kind", "sources"),
    [("ids", "udp", 1), ("ids", "syn", 3), ("inline-ids", "ack", 3), ("inline-ids", "syn", 60000)],
)
def test_an_ids_alerts_on_light_flows_beside_a_flood_and_drops_nothing(make, mode, kind, sources):
    _, alerts, status = flooded(make, mode, kind, sources)
    assert min(alerts) >= 0.95 * LIGHT_FLOWS
    assert status["outcomes"]["missed_drop"] == 0
