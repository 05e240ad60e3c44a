"""Compares every field of every event that two Suricata runs wrote."""

import json
from collections import Counter
from collections.abc import Iterable

from harness.appliance import Json

# Stock Suricata is repeatable only with these.
REPEATABLE = [
    *("--set", "stream.reassembly.randomize-chunk-size=no"),
    *("--set", "app-layer.protocols.http.libhtp.default-config.randomize-inspection-sizes=no"),
    *("--set", "pcap-file.checksum-checks=yes"),
]

FLOW_IDS = {"flow_id", "parent_id"}
CAPTURE_NAMES = {"in_port", "in_iface", "pcap_cnt", "pcap_filename", "capture_file"}
TOTALS = ("pkts_toserver", "pkts_toclient", "bytes_toserver", "bytes_toclient", "start", "end", "age")
ENDS = ("proto", "src_ip", "src_port", "dest_ip", "dest_port", "vlan")


def is_taken_whole(event: Json) -> bool:
    flow = event["flow"] if event["event_type"] == "flow" else {}
    return flow.get("action") == "drop" or "bypass" in flow


def is_tunnel(event: Json) -> bool:
    ports = {event.get("src_port"), event.get("dest_port")}
    return (
        event.get("drop", {}).get("reason") == "tunnel packet drop"
        or event.get("proto") in ("GRE", "IP-in-IP", "IPv6")
        or (event.get("proto") == "UDP" and bool(ports & {3544, 4789, 6081}))
    )


def comparable(event: Json) -> Json:
    if is_taken_whole(event):
        return {key: event.get(key) for key in ENDS} | {key: event["flow"][key] for key in TOTALS}
    kept = {key: value for key, value in event.items() if key not in FLOW_IDS | CAPTURE_NAMES}
    if "tunnel" in event:
        kept["tunnel"] = {key: value for key, value in event["tunnel"].items() if key not in CAPTURE_NAMES}
    if "payload" in event.get("ike", {}):  # Suricata lists these in the order of a hash set
        kept["ike"] = event["ike"] | {"payload": sorted(event["ike"]["payload"])}
    if event["event_type"] == "flow":
        kept["flow"] = {key: value for key, value in event["flow"].items() if key != "reason"}
    if event["event_type"] == "flow" or event.get("pkt_src") == "stream (flow timeout)":
        del kept["timestamp"]  # when the flow ended
    return kept


def counted(events: Iterable[Json]) -> Counter[str]:
    events = [event for event in events if event["event_type"] not in ("stats", "engine")]
    # The appliance drops or bypasses the rest of such a flow itself. So Suricata logs fewer of its packets,
    # and counts fewer for any tunnel that carries it.
    whole = {event["flow_id"] for event in events if is_taken_whole(event)}
    return Counter(
        json.dumps(comparable(event), sort_keys=True)
        for event in events
        if not (event["event_type"] == "drop" and event.get("flow_id") in whole)
        and not (whole and is_tunnel(event))
    )


def fields_of(node: object, path: str = "") -> set[str]:
    if not isinstance(node, dict):
        return {f"{path}={node}"}
    return {field for key, child in node.items() for field in fields_of(child, f"{path}.{key}")}


def assert_same_events(ours: Iterable[Json], stock: Iterable[Json]) -> None:
    """Shows a few that differ: what stock has | what the most similar of ours has | what they share."""
    got, wanted = counted(ours), counted(stock)
    if wanted and got == wanted:
        return
    missing, extra = (
        [fields_of(json.loads(event)) for event in each] for each in (wanted - got, got - wanted)
    )
    lines = [f"of {wanted.total()} events, {len(missing)} are missing and {len(extra)} are extra"]
    for event in (missing or extra)[:3]:
        nearest = max(extra if missing else [], key=lambda other: len(other & event), default=set())
        sides = (event - nearest, nearest - event, event & nearest)
        lines.append(" | ".join(" ".join(field[:50] for field in sorted(side)) for side in sides))
    raise AssertionError("\n".join(lines))
