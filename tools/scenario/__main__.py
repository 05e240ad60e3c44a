"""Runs seeded scenarios of traffic and faults live, with stock Suricata as the judge."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from harness.drivers import with_drivers
from scenario.judge import Judgement
from scenario.plan import draw_plan
from scenario.run import run_plan

FEW_DRIVERS = "IDSLB_FEW_DRIVERS"


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/test-scenarios", description=__doc__)
    parser.add_argument("seeds", type=seed_range, nargs="+", help="such as 7 or 1-300")
    parser.add_argument(
        "-j", "--jobs", type=int, default=3 * len(os.sched_getaffinity(0)), help="seeds to run at once"
    )
    parser.add_argument(
        "--folder", type=Path, help="where the files of failed seeds stay (default: a new one)"
    )
    parser.add_argument("--keep", action="store_true", help="keep the files of the seeds that pass, too")
    parser.add_argument("--list", action="store_true", help="print what each seed draws, and run nothing")
    return parser.parse_args()


def run_seed(folder: Path, keep: bool, seed: int) -> Judgement:
    folder /= f"seed-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        judgement = run_plan(draw_plan(seed), folder)
    except Exception as error:
        judgement = Judgement([f"the run broke off: {error!r}"])
        (folder / "traceback.txt").write_text(traceback.format_exc())
    (folder / "faults.txt").write_text("".join(f"{fault}\n" for fault in judgement.faults))
    if not judgement.faults and not keep:
        shutil.rmtree(folder)
    return judgement


def run_seeds(seeds: list[int], folder: Path, jobs: int, keep: bool) -> int:
    counts: Counter[str] = Counter()
    failed = 0
    with ProcessPoolExecutor(jobs) as pool:
        for seed, judgement in zip(seeds, pool.map(partial(run_seed, folder, keep), seeds), strict=True):
            counts += judgement.counts
            if judgement.faults:
                failed += 1
                advice = f"all in {folder}/seed-{seed}/faults.txt; rerun: tools/test-scenarios {seed}"
                print(
                    f"seed {seed}: {judgement.faults[0]} [1 of {len(judgement.faults)}, {advice}]", flush=True
                )
    print(", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
    print(f"{len(seeds) - failed} passed, {failed} failed")
    return 1 if failed else 0


def main() -> int:
    options = parse_options()
    seeds = [seed for each in options.seeds for seed in each]
    if options.list:
        print("\n".join(f"{seed}: {draw_plan(seed)}" for seed in seeds))
        return 0
    if FEW_DRIVERS not in os.environ:
        with tempfile.TemporaryDirectory() as scratch:
            command = [*with_drivers(Path(scratch)), *sys.orig_argv]
            return subprocess.run(command, env=os.environ | {FEW_DRIVERS: "1"}, check=False).returncode
    folder = options.folder or Path(tempfile.mkdtemp(prefix="scenarios-"))
    status = run_seeds(seeds, folder.resolve(), options.jobs, options.keep)
    if not any(folder.iterdir()):
        folder.rmdir()
    return status


if __name__ == "__main__":
    sys.exit(main())
