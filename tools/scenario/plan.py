"""All that a seed decides, as plain data."""

from dataclasses import dataclass
from random import Random

from scenario.commands import Allow, Block, BlockFile, Bypass, EnforceOff, Release
from scenario.events import (
    BrokenFile,
    ChangeMode,
    Drain,
    Event,
    Flood,
    Freeze,
    FullDisk,
    Kill,
    ReloadConfig,
    ReloadRules,
    Restart,
    RotateLogs,
)
from scenario.outages import Absence, DrainLinks, FlushRuleset, WireCut
from scenario.script import ScriptWriter, Step
from scenario.settings import Settings

EVENTS: list[type[Event]] = [
    *(Kill, Freeze, Flood, FullDisk),
    *(Restart, Drain, ReloadRules, ReloadConfig, ChangeMode, BrokenFile, RotateLogs),
    *(Block, BlockFile, Allow, Bypass, Release, EnforceOff),
    *(Absence, FlushRuleset, WireCut, DrainLinks),
]
EVENTS_PER_PLAN = 3


@dataclass(frozen=True)
class Episode:
    event: Event
    before: list[Step]
    during: list[Step]
    after: list[Step]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    episodes: list[Episode]

    def __str__(self) -> str:
        return f"{self.settings}: {', '.join(str(episode.event) for episode in self.episodes)}"

    def script(self) -> list[Step]:
        return [step for each in self.episodes for step in (*each.before, *each.during, *each.after)]


def draw_plan(seed: int) -> Plan:
    chance = Random(seed)
    first_settings = settings = Settings.draw(chance)
    writer = ScriptWriter(chance)
    episodes: list[Episode] = []
    for _ in range(EVENTS_PER_PLAN):
        used = {type(episode.event) for episode in episodes}
        kinds = [kind for kind in EVENTS if kind.suits(settings) and kind not in used]
        (kind,) = chance.choices(kinds, [kind.weight for kind in kinds])
        event = kind.draw(chance, settings, writer.tcp_ports)
        before, during = writer.before_event(), event.traffic_during(writer)
        writer.has_new_rules |= event.adds_signatures()
        episodes.append(Episode(event, before, during, writer.after_event()))
        settings = event.settings_after(settings)
    episodes[-1].after.extend(writer.ending())
    return Plan(first_settings, episodes)
