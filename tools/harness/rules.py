"""Rule sets for generated traffic."""

import lzma
from pathlib import Path

ATTACK, LATE_ATTACK, DEEP_ATTACK, UDP_ATTACK, QUIC_ATTACK = range(9000001, 9000006)
HEARTBEAT_LEAK = 2230014  # one of Suricata's own
EDGE_ATTACKS = {ATTACK, DEEP_ATTACK, UDP_ATTACK, QUIC_ATTACK, HEARTBEAT_LEAK}

PLANTED = f"""
alert http any any -> any any (msg:"planted"; http.uri; content:"/idslb-attack"; sid:{ATTACK};)
alert http any any -> any any (msg:"planted late"; file.data; content:"idslb-late-attack"; sid:{LATE_ATTACK};)
alert tcp any any -> any any (msg:"planted past the depth"; content:"idslb-deep-attack"; sid:{DEEP_ATTACK};)
alert udp any any -> any any (msg:"planted in UDP"; content:"idslb-udp-attack"; sid:{UDP_ATTACK};)
alert udp any any -> any any (msg:"planted in QUIC"; content:"idslb-quic-attack"; sid:{QUIC_ATTACK};)
"""

# With no fixed text to look for first, this runs over every byte, and makes a worker slow.
COSTLY = 'alert tcp-pkt any any -> any any (pcre:"/(?:[^z]{8}[^y]){3}zy[0-9]+q/"; sid:9000200;)\n'

# suricata-update adds these to every rule set, less those for parsers that the stock yaml leaves off.
EVENT_KINDS = (
    "app-layer decoder dhcp dns http http2 ipsec kerberos mqtt nfs ntp quic rfb smb smtp ssh stream tls"
)


def event_rules() -> str:
    return "\n".join(
        Path(f"/etc/suricata/rules/{kind}-events.rules").read_text() for kind in EVENT_KINDS.split()
    )


def full_rules(path: Path) -> str:
    """A plain or .xz file, with what suricata-update would add, and the rules for the planted attacks."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt") as file:
        return f"{file.read()}\n{event_rules()}{PLANTED}"
