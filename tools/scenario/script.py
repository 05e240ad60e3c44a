"""What the clients do, as plain data: connections, their exchanges, and the steps that carry them out."""

from dataclasses import dataclass, field, replace
from random import Random

PLACES = {"http": ("uri", "uri", "header", "body"), "tls": ("sni",), "dns": ("query",)}
NEW_PLACE = "newuri"  # No signature looks here until the rules are reloaded.


@dataclass(frozen=True)
class Connection:
    """A TCP connection or a UDP flow. No two have the same client port."""

    protocol: str
    version: int
    client_port: int
    server_port: int

    def __str__(self) -> str:
        return f"{self.protocol} over IPv{self.version}, {self.client_port} -> {self.server_port}"

    @property
    def is_tcp(self) -> bool:
        return self.protocol != "dns"


@dataclass(frozen=True)
class Exchange:
    """A request and its answer. An attack has the action of the signature that finds it, and a place."""

    token: str
    connection: Connection
    turn: int
    action: str | None = None
    place: str | None = None
    upload: int = 0
    download: int = 0
    pause: str | None = None  # The client stops for a while, in the "header" or in the "upload".

    def __str__(self) -> str:
        kind = f"{self.action} in {self.place}" if self.action else "harmless"
        pause = f", paused in its {self.pause}" if self.pause else ""
        return f"{self.token} ({kind}, turn {self.turn}{pause}; {self.connection})"

    @property
    def is_one_packet(self) -> bool:
        return self.pause is None and self.upload == 0


@dataclass(frozen=True)
class Step:
    """A connection takes its steps in order: "open", "send", "send start", "send rest" and "close"."""

    verb: str
    connection: Connection
    exchange: Exchange | None = None
    delay: float = 0


@dataclass
class OpenConnection:
    turns: int = 0
    paused: Exchange | None = None
    drops: int = 0


@dataclass
class ScriptWriter:
    """Draws steps, and remembers which connections they leave open or in the middle of a request."""

    chance: Random
    has_new_rules: bool = False
    tcp_ports: list[int] = field(default_factory=list)
    used_ports: set[int] = field(default_factory=set)
    open: dict[Connection, OpenConnection] = field(default_factory=dict)
    exchanges: int = 0

    def __post_init__(self) -> None:
        self.tcp_ports = [self.chance.choice([80, 443]), 8080, self.chance.randrange(1024, 65536)]
        self.used_ports = {53, *self.tcp_ports}

    def before_event(self) -> list[Step]:
        """Leaves some connections unused, some idle and some in the middle of a request."""
        steps = []
        for protocol in ["http"] * self.chance.randint(5, 7) + ["tls", "tls", "dns"]:
            steps.append(self._connect(protocol))
            if self.chance.random() < (0.4 if protocol == "tls" else 0.85):
                steps += self._send(steps[-1].connection, attacks=0.3)
        for connection in self._some(0.4):
            steps += self._send(connection, attacks=0.5, pauses=connection.is_tcp)
        return steps

    def during_event(self) -> list[Step]:
        steps = []
        for protocol in ("http", "http", "http", "tls", "dns", "dns"):
            steps.append(self._connect(protocol, delay=self.chance.uniform(0, 0.4)))
            steps += self._send(steps[-1].connection, attacks=0.5)
        for connection in self._some(0.35):
            pauses = connection.is_tcp and self.chance.random() < 0.2
            steps += self._send(connection, 0.5, pauses, delay=self.chance.uniform(0, 0.4))
        return steps

    def after_event(self) -> list[Step]:
        """Most old connections carry an attack, which only a Suricata that reads them can find."""
        steps = []
        for protocol in ("http", "tls", "dns", "dns"):
            steps.append(self._connect(protocol))
        for connection in self._some(0.9):
            for attacks in self.chance.choice([[0.9], [0.9], [0.3, 0.9]]):
                steps += self._send(connection, attacks)
        for connection, state in list(self.open.items()):
            # A connection that a signature drops has one more request, for the case that it is freed.
            if state.drops and state.paused is None:
                steps += self._send(connection, attacks=0.9)
                del self.open[connection]
            elif state.paused is None and self.chance.random() < 0.25:
                steps.append(Step("close", connection))
                del self.open[connection]
        return steps

    def ending(self) -> list[Step]:
        return [Step("send rest", each, state.paused) for each, state in self.open.items() if state.paused]

    def light_flows(self, count: int, seconds: float) -> list[Step]:
        """Enough short flows to give a share: `count` harmless queries, and as many attacks."""
        steps = []
        for number in range(2 * count):
            protocol = "http" if number % 8 < 2 else "dns"
            steps.append(self._connect(protocol, delay=self.chance.uniform(0, seconds)))
            steps += self._send(steps[-1].connection, attacks=number % 2, is_light=True)
            del self.open[steps[-1].connection]
        return steps

    def drops_in(self, place: str, count: int) -> list[Step]:
        """New flows that each start with that attack, and stay open for more."""
        protocol = next(protocol for protocol, places in PLACES.items() if place in places)
        steps = []
        for _ in range(count):
            steps.append(opening := self._connect(protocol))
            harmless = self._exchange(opening.connection, attacks=0, pauses=False, is_light=True)
            steps.append(Step("send", opening.connection, replace(harmless, action="drop", place=place)))
            self.open[opening.connection] = OpenConnection(turns=1, drops=1)
        return steps

    def _some(self, share: float) -> list[Connection]:
        return [connection for connection in self.open if self.chance.random() < share]

    def _connect(self, protocol: str, delay: float = 0) -> Step:
        server_port = 53 if protocol == "dns" else self.chance.choice(self.tcp_ports)
        client_port = server_port
        while client_port in self.used_ports:
            is_low = protocol != "dns" and self.chance.random() < 0.4
            client_port = self.chance.randrange(*((20, server_port) if is_low else (1024, 65536)))
            # A client on a tunnel's port would have its queries decoded as that tunnel.
            client_port = server_port if client_port in (3544, 4789, 6081) else client_port
        self.used_ports.add(client_port)
        connection = Connection(protocol, self.chance.choice([4, 6]), client_port, server_port)
        self.open[connection] = OpenConnection()
        return Step("open", connection, delay=delay)

    def _send(
        self,
        connection: Connection,
        attacks: float,
        pauses: bool = False,
        delay: float = 0,
        is_light: bool = False,
    ) -> list[Step]:
        """First ends the request that is in progress. `attacks` is the chance that the next is one."""
        state = self.open[connection]
        steps = []
        if state.paused is not None:
            steps.append(Step("send rest", connection, state.paused, delay))
            delay = 0
        exchange = self._exchange(connection, attacks, pauses, is_light)
        state.turns += 1
        state.drops += exchange.action == "drop"
        state.paused = exchange if pauses else None
        return [*steps, Step("send start" if pauses else "send", connection, exchange, delay)]

    def _exchange(self, connection: Connection, attacks: float, pauses: bool, is_light: bool) -> Exchange:
        chance, turn, is_http = self.chance, self.open[connection].turns, connection.protocol == "http"
        action = place = pause = None
        is_encrypted = connection.protocol == "tls" and turn > 0
        if chance.random() < attacks and not is_encrypted:
            action = chance.choice(["alert", "alert", "drop"])
            place = "uri" if is_light and is_http else chance.choice(PLACES[connection.protocol])
            place = NEW_PLACE if is_http and self.has_new_rules and chance.random() < 0.5 else place
        if pauses:
            pause = chance.choice(["header", "upload"]) if is_http else "header"
        uploads = place == "body" or pause == "upload" or (is_http and not is_light and chance.random() < 0.1)
        self.exchanges += 1
        return Exchange(
            token=f"token{self.exchanges:04}",
            connection=connection,
            turn=turn,
            action=action,
            place=place,
            upload=chance.choice([200, 4000, 20000]) if uploads else 0,
            download=5 if is_light else chance.choice([5, 5, 5, 3000, 20000]),
            pause=pause,
        )
