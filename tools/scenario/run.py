"""Runs one plan live, and has it judged."""

from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.appliance import wait_for
from scenario.events import Flood
from scenario.flood import COSTLY_SIGNATURES
from scenario.history import NEVER, History
from scenario.judge import Judge, Judgement
from scenario.plan import Episode, Plan
from scenario.promises import Promises
from scenario.script import Exchange, Step
from scenario.sensor import Sensor
from scenario.stock import attacks_that_stock_logs, logged_attacks
from scenario.timeline import write_timeline
from scenario.traffic import Traffic
from scenario.wire import Capture, network_for

PATIENCE = 30  # For what is promised. It is spent only when that fails to come.
MOMENT = 0.2  # For what may never come.


def wait_for_all(exchanges: list[Exchange], is_done: Callable[[Exchange], bool], timeout: float) -> bool:
    waiting = list(exchanges)

    def check() -> bool:
        waiting[:] = [exchange for exchange in waiting if not is_done(exchange)]
        return not waiting

    with suppress(TimeoutError):
        wait_for(check, "the exchanges", timeout)
    return not waiting


class Player:
    """Plays the steps of each phase, and waits for them, so that it is clear which event met which."""

    def __init__(self, sensor: Sensor, traffic: Traffic) -> None:
        self.sensor = sensor
        self.history = sensor.history
        self.traffic = traffic
        self.played: list[Exchange] = []
        self.patience: float = PATIENCE

    def play_episode(self, episode: Episode) -> None:
        self._play(episode.before)
        self._wait_for_answers()
        with contextmanager(episode.event.happen)(self.sensor):
            self._play(episode.during)
        self._play(episode.after)
        self._wait_for_answers()

    def _play(self, steps: list[Step]) -> None:
        self.traffic.play(steps)
        ending = [step.exchange for step in steps if step.exchange and step.verb != "send start"]
        self.played += ending
        wait_for_all(ending, self._is_answered, max(step.delay for step in steps) + MOMENT)

    def _is_answered(self, exchange: Exchange) -> bool:
        return self.history.exchanges[exchange].answered != NEVER

    def _wait_for_answers(self) -> None:
        def is_done(exchange: Exchange) -> bool:
            return self._is_answered(exchange) or not Promises(self.history, exchange).must_be_answered()

        # An answer makes the next exchange of its connection due, so look again.
        while any(not is_done(exchange) for exchange in self.played):
            if not wait_for_all(self.played, is_done, self.patience):
                self.patience = 1
                break
        self.sensor.monitor.settle()


def ask_stock(plan: Plan, history: History, capture: Path) -> dict[bool, set[str]]:
    return {
        as_ips: attacks_that_stock_logs(
            capture,
            capture.with_name("stock-ips" if as_ips else "stock-ids"),
            as_ips,
            has_checksums=not plan.settings.offloads,
        )
        for as_ips in {mode == "ips" for mode in history.modes_in(0, NEVER)}
    }


def run_plan(plan: Plan, folder: Path) -> Judgement:
    has_flood = any(isinstance(episode.event, Flood) for episode in plan.episodes)
    faults = []
    with ExitStack() as cleanup:
        network = cleanup.enter_context(network_for(plan.settings))
        sensor = Sensor(folder, network, plan.settings, COSTLY_SIGNATURES if has_flood else "", cleanup)
        history = sensor.history
        cleanup.callback(write_timeline, folder / "timeline.txt", plan, history)
        capture = Capture(network)
        with Traffic(network, history, plan.script()) as traffic:
            player = Player(sensor, traffic)
            for episode in plan.episodes:
                player.play_episode(episode)
        logged_by_stock = ask_stock(plan, history, capture.save(folder / "offered.pcap"))
        try:
            sensor.monitor.wait_until(lambda sample: sample.is_ok, "ok", PATIENCE)
        except TimeoutError:
            faults.append(f"health did not come back to ok: {history.samples[-1].status.get('health')}")
        sensor.begin("the stop", degrades=True)
        if sensor.appliance.stop()["in_flight"]:
            faults.append("packets were left without an outcome at the stop")
    judgement = Judge(history, logged_attacks(sensor.archive), logged_by_stock).judge()
    judgement.faults += faults
    return judgement
