"""A few of the seeded scenarios. tools/test-scenarios runs any number, and lists what each draws."""

from dataclasses import replace

import pytest

from scenario.events import Kill
from scenario.plan import EVENTS, draw_plan
from scenario.run import run_plan
from scenario.settings import MODES, Settings

SEEDS = [21, 27, 34, 218, 309, 416, 421]


def test_the_seeds_cover_every_mode_and_event():
    plans = [draw_plan(seed) for seed in SEEDS]
    assert {plan.settings.mode for plan in plans} == set(MODES)
    assert {type(episode.event) for plan in plans for episode in plan.episodes} == set(EVENTS)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_sensor_keeps_its_promises(seed, tmp_path):
    assert run_plan(draw_plan(seed), tmp_path).faults == []


@pytest.mark.slow
def test_a_sensor_that_picks_nothing_up_is_found_out(tmp_path, monkeypatch):
    episode = replace(draw_plan(SEEDS[0]).episodes[0], event=Kill(instance=0))
    plan = replace(draw_plan(SEEDS[0]), settings=Settings("ips", worker_down="pass"), episodes=[episode])
    no_pick_up = plan.settings.failure_table() | {"existing_connections": "pass"}
    monkeypatch.setattr(Settings, "failure_table", lambda _: no_pick_up)
    faults = run_plan(plan, tmp_path).faults
    assert {"an attack passed", "an attack raised no alert"} <= {fault.partition(":")[0] for fault in faults}
