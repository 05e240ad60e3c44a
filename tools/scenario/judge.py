"""Holds the history of a run against stock Suricata's alerts and the promises of the settings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.appliance import adds_up
from scenario.history import NEVER, OVERLOAD, History, Sample, Spell
from scenario.promises import Promises

HEALTH_DELAY = 5  # Health may take this long to follow a change, in seconds.
LASTING_CONDITIONS = {"packets_lost", "traffic_unread"}  # An orphan can cause these while it lives.
LEAST_SHARE = 0.95


@dataclass
class Judgement:
    faults: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


class Judge:
    def __init__(self, history: History, logged: set[str], logged_by_stock: dict[bool, set[str]]) -> None:
        """`logged_by_stock` has the tokens of a run as an IPS under True, and as an IDS under False."""
        self.history = history
        self.logged = logged
        self.logged_by_stock = logged_by_stock
        self.cases = [Promises(history, exchange) for exchange in history.exchanges]
        self.counts: Counter[str] = Counter()

    def judge(self) -> Judgement:
        faults = []
        for case in self.cases:
            found = [*self._check_delivery(case), *self._check_attack(case)]
            faults += [f"{fault}: {case.exchange}, {self._circumstances(case)}" for fault in found]
        for spell in self.history.spells:
            faults += self._check_shares(spell)
        faults += self._check_status()
        if not self.counts["attacks caught"]:
            faults.append("no attack was caught, so the run shows nothing")
        return Judgement(faults, self.counts)

    def _circumstances(self, case: Promises) -> str:
        def reasons(start: float, end: float) -> str:
            spells = (spell for spell in case.spells if spell.overlaps(start, end))
            return " and ".join(dict.fromkeys(spell.reason for spell in spells)) or "nothing"

        began = case.progress.began
        modes = " or ".join(sorted(case.modes))
        return f"in {modes}, after {reasons(case.opened, began)}, during {reasons(began, case.end)}"

    def _check_delivery(self, case: Promises) -> Iterator[str]:
        progress = case.progress
        if progress.is_garbled:
            yield "the bytes were changed on their way"
        if progress.answered != NEVER:
            self.counts["exchanges answered"] += 1
        elif case.must_be_answered():
            yield "no answer came"
        for spell in case.spells:
            if spell.blocks and spell.start < progress.began and progress.delivered < spell.end:
                yield "a block let a request through"

    # Attacks

    def _stock_catches(self, case: Promises) -> bool:
        """Whether it logs the attack, or as an IPS has dropped its flow before."""
        drops = [each.token for each in case.earlier if each.action == "drop"]
        return all(
            not self.logged_by_stock[mode == "ips"].isdisjoint(
                [case.exchange.token, *(drops if mode == "ips" else [])]
            )
            for mode in case.modes
        )

    def _check_attack(self, case: Promises) -> Iterator[str]:
        exchange, was_logged = case.exchange, case.exchange.token in self.logged
        if exchange.action is None and was_logged:
            yield "a harmless request raised an alert"
        if exchange.action is None or case.progress.sent == NEVER:
            return
        if not self._stock_catches(case):
            self.counts["attacks that stock misses"] += 1
            if case.progress.delivered != NEVER and not case.drops_before():
                yield "stock Suricata missed a plain attack, so the scenario is at fault"
            return
        if exchange.action == "drop" and case.modes == {"ips"} and case.progress.delivered != NEVER:
            yield from self._check_excuses("an attack passed", case, case.excuses_for_passing(was_logged))
        elif was_logged:
            self.counts["attacks caught"] += 1
            self.counts["attacks caught after a pick-up"] += bool(
                case.orphaned_by("inspect", case.progress.began)
            )
        if was_logged:
            return
        if case.may_be_dropped_unread():
            self.counts["attacks dropped unread"] += 1
        else:
            yield from self._check_excuses("an attack raised no alert", case, case.excuses_for_no_alert())

    def _check_excuses(self, fault: str, case: Promises, excuses: list[Spell]) -> Iterator[str]:
        if not excuses:
            yield fault
        elif not any(self._was_told(spell, case) for spell in excuses):
            yield f"{fault} under {excuses[0].reason}, and health said ok"
        else:
            self.counts["misses that a setting or an order allows"] += 1

    def _was_told(self, spell: Spell, case: Promises) -> bool:
        is_meanwhile = spell.overlaps(case.progress.began, case.end)
        if spell.is_ordered and is_meanwhile:
            return True
        start = spell.start if is_meanwhile else case.progress.began
        return any(
            not sample.is_ok or sample.logged_a_problem
            for sample in self.history.samples
            if start <= sample.received and sample.asked <= case.end + HEALTH_DELAY
        )

    # Floods

    def _check_shares(self, flood: Spell) -> Iterator[str]:
        """An overload excuses single packets, but not so many of the flows that it must spare."""
        light = [
            case
            for case in self.cases
            if flood.start < case.opened < case.progress.sent < flood.end
            and case.exchange.is_one_packet
            and not case.earlier
            and not case.drops_before()
            and all(spell is flood or spell.reason == OVERLOAD for spell in case.spells_meanwhile())
        ]
        if flood.spares_light_flows or flood.spares_dns:
            queries = [
                case for case in light if not case.exchange.connection.is_tcp and not case.exchange.action
            ]
            answered = [case.progress.answered != NEVER for case in queries]
            yield from self._check_share("harmless queries were answered", answered)
        if flood.spares_light_flows:
            attacks = [case for case in light if case.exchange.action and self._stock_catches(case)]
            logged = [case.exchange.token in self.logged for case in attacks]
            yield from self._check_share("attacks of light flows raised an alert", logged)

    @staticmethod
    def _check_share(what: str, successes: list[bool]) -> Iterator[str]:
        if sum(successes) < int(LEAST_SHARE * len(successes)):
            yield f"beside a flood, too few {what}: {sum(successes)} of {len(successes)}"

    # The status

    def _check_status(self) -> Iterator[str]:
        samples = [sample for sample in self.history.samples if sample.status]
        if wrong := [sample for sample in samples if not adds_up(sample.status)]:
            yield f"the outcomes do not add up: {wrong[0].status['received']}, {wrong[0].status['outcomes']}"
        if wrong := [sample for sample in samples if not sample.is_ok and not self._may_be_degraded(sample)]:
            yield f"a healthy sensor did not say ok: {wrong[0].status['health']}"
        crashes = {sample.status["pid"]: sample.status["crashes"] for sample in samples}
        if sum(crashes.values()) > self.history.kills:
            yield "Suricata crashed by itself"

    def _may_be_degraded(self, sample: Sample) -> bool:
        begun = [spell for spell in self.history.spells if spell.start <= sample.received]
        if any(spell.degrades and sample.asked <= spell.end + HEALTH_DELAY for spell in begun):
            return True
        conditions = {name for name, holds in sample.status["conditions"].items() if holds}
        return conditions <= LASTING_CONDITIONS and any(spell.orphans for spell in begun)
