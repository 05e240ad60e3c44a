"""What the settings and the orders promise for one exchange, given the spells that touched it."""

from functools import cached_property

from scenario.history import NEVER, History, Spell
from scenario.script import Exchange


class Promises:
    def __init__(self, history: History, exchange: Exchange) -> None:
        self.history = history
        self.exchange = exchange
        self.progress = history.exchanges[exchange]
        self.others = history.others_on_its_connection(exchange)
        self.earlier = [each for each in self.others if each.turn < exchange.turn]
        self.opened = history.opened.get(exchange.connection, NEVER)
        self.spells = [spell for spell in history.spells if spell.covers(exchange.connection)]

    @cached_property
    def end(self) -> float:
        """When the sensor had dealt with the last packet of the exchange that is known to have been sent."""
        times = (self.progress.sent, self.progress.delivered, self.progress.answered)
        return self.history.settled_after(max((time for time in times if time != NEVER), default=NEVER))

    @cached_property
    def modes(self) -> set[str]:
        return self.history.modes_in(self.progress.began, self.end)

    def spells_meanwhile(self) -> list[Spell]:
        return [spell for spell in self.spells if spell.overlaps(self.progress.began, self.end)]

    def orphaned_by(self, fate: str, until: float) -> list[Spell]:
        if not self.exchange.connection.is_tcp:
            return []
        return [
            spell for spell in self.spells if spell.orphans == fate and spell.overlaps(self.opened, until)
        ]

    def drops_before(self) -> list[Exchange]:
        """The other attacks on its flow, begun by its end, for which a signature drops the whole flow."""
        # Queries do not wait for each other, so a later one can cut off the answer to this one.
        others = self.earlier if self.exchange.connection.is_tcp else self.others
        return [each for each in others if each.action == "drop" and self._has_begun(each)]

    def _has_begun(self, other: Exchange) -> bool:
        return self.history.exchanges[other].began <= self.end

    def may_be_cut_off(self) -> bool:
        """Whether its connection may have been ended for good, before or during the exchange."""
        is_waiting = self.exchange.connection.is_tcp and self.progress.answered == NEVER
        until = NEVER if is_waiting else self.end
        if self.orphaned_by("drop", until):
            return True
        start = self.opened if self.progress.began == NEVER else self.progress.began
        if "ips" not in self.history.modes_in(start, until):
            return False
        return any("ips" in Promises(self.history, drop).modes for drop in self.drops_before())

    def _is_allowed(self) -> bool:
        """Whether its one packet was judged while an allowance certainly held."""
        if not self.exchange.is_one_packet or any(spell.drops for spell in self.spells_meanwhile()):
            return False
        judged = self.history.settled_after(self.progress.sent)
        return any(
            spell.allows == self.exchange.place and spell.start <= self.progress.began and judged <= spell.end
            for spell in self.spells
            if spell.allows
        )

    def must_be_answered(self) -> bool:
        if self.may_be_cut_off():
            return False
        if self.exchange.action == "drop" and "ips" in self.modes and not self._is_allowed():
            return False
        # TCP sends again what a spell has dropped, but a query is sent once.
        if self.exchange.connection.is_tcp:
            return all(self.history.exchanges[each].answered != NEVER for each in self.earlier)
        return not any(spell.drops for spell in self.spells_meanwhile())

    def excuses_for_not_reading(self) -> list[Spell]:
        """The spells under which the attack may have passed without Suricata reading it."""
        meanwhile = self.spells_meanwhile()
        # No parser can start in the middle of a request. It must start at the next.
        interruptions = [] if self.exchange.is_one_packet else [each for each in meanwhile if each.orphans]
        return [
            *(spell for spell in meanwhile if spell.passes),
            *(spell for spell in interruptions if spell.orphans == "inspect"),
            *self.orphaned_by("pass", self.end),
        ]

    def excuses_for_passing(self, was_logged: bool) -> list[Spell]:
        excuses = self.excuses_for_not_reading()
        if was_logged:
            # What a signature has dropped does not pass when it is sent again, whatever the settings say.
            dropped = self.history.settled_after(self.progress.sent)
            excuses = [
                spell
                for spell in excuses
                if (spell.is_ordered and not spell.keeps_verdicts) or spell.start <= dropped
            ]
        place = self.exchange.place
        return excuses + [
            each for each in self.spells_meanwhile() if each.forgives or each.may_allow == place
        ]

    def excuses_for_no_alert(self) -> list[Spell]:
        meanwhile = self.spells_meanwhile()
        excuses = self.excuses_for_not_reading() + [spell for spell in meanwhile if spell.mutes]
        if self.drops_before() or self.may_be_cut_off():
            # What is forgiven here is a drop of the whole flow, which Suricata no longer reads.
            excuses += [spell for spell in meanwhile if spell.forgives]
        return excuses

    def may_be_dropped_unread(self) -> bool:
        if self.progress.delivered != NEVER:
            return False
        return self.may_be_cut_off() or any(spell.drops for spell in self.spells_meanwhile())
