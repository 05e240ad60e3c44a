"""Runs the linters and the tests, and ends with "N passed, N failed"."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from check_layers import faults
from fuzz_seeds import write_seeds
from harness.appliance import BUILD, CHECKOUT
from harness.drivers import with_drivers
from harness.releases import installed_release, is_new_release

Command = Sequence[str | Path]
CPUS = len(os.sched_getaffinity(0))
SANITIZED = BUILD.with_name(BUILD.name + "-sanitized")
THREAD_SANITIZED = BUILD.with_name(BUILD.name + "-threads")
TESTED_DRIVERS = [
    *("bus_auxiliary", "common_iavf", "common_mlx5"),
    *(f"net_{name}" for name in ("af_xdp", "bnxt", "i40e", "ice", "memif", "mlx5", "null", "pcap")),
]
FUZZ_RUNS = 100_000
FUZZERS = sorted(path.stem for path in (CHECKOUT / "tests/fuzz").glob("*.cpp"))
# With work stealing, no process is left alone with a queue of long tests at the end.
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-rfEs", "-n4", "--dist=worksteal"]
# Such a command gets the time that the integration tests spend waiting.
WHEN_IDLE = ["chrt", "--idle", "0"]


def run(command: Command, **environment: str) -> bool:
    """Shows the output only on failure."""
    result = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    if result.returncode != 0:
        print(result.stdout.decode(errors="replace")[-20000:], flush=True)
    return result.returncode == 0


def sources(*suffixes: str) -> list[Path]:
    folders = ("include", "src", "plugins", "tests", "tools", ".ci", "conf")
    return sorted(
        path
        for folder in folders
        for path in Path(folder).rglob("*")
        if path.suffix in suffixes and path.is_file()
    )


def changed_files() -> set[Path]:
    command = ["git", "-c", "safe.directory=*", "ls-files", "--modified", "--others", "--exclude-standard"]
    return set(
        map(Path, subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines())
    )


class Tally:
    def __init__(self, scratch: Path) -> None:
        self.counts: Counter[str] = Counter()
        self.scratch = scratch
        self.since = time.monotonic()

    def add(self, title: str, counts: Counter[str]) -> None:
        self.counts += counts
        figures = ", ".join(f"{count} {name}" for name, count in counts.items())
        print(f"{title}: {figures} ({time.monotonic() - self.since:.0f} s)", flush=True)
        self.since = time.monotonic()

    def check(self, title: str, passed: bool) -> bool:
        self.add(title, Counter(["passed" if passed else "failed"]))
        return passed

    def suite(self, title: str, command: Command, report_option: str, **environment: str) -> None:
        """Runs a program that writes a JUnit report."""
        report = self.scratch / "report.xml"
        report.unlink(missing_ok=True)
        succeeded = run([*command, f"{report_option}{report}"], **environment)
        counts: Counter[str] = Counter()
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
            marks = {child.tag for child in case}
            counts[
                "failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"
            ] += 1
        if not succeeded and not counts["failed"]:
            counts["failed"] = 1
        self.add(title, counts)


def lint(tally: Tally) -> None:
    scripts = [
        path
        for path in sources("", ".sh", ".bash")
        if path.suffix or path.read_bytes().startswith(b"#!/usr/bin/env bash")
    ]
    tally.check(
        "clang-format", run(["clang-format", "--dry-run", "-Werror", *sources(".c", ".h", ".cpp", ".hpp")])
    )
    tally.check(
        "ruff", run(["ruff", "check", "--no-cache"]) & run(["ruff", "format", "--no-cache", "--diff"])
    )
    tally.check("shellcheck", run(["shellcheck", "-x", *scripts]))
    tally.check("mypy", run(["mypy", "tools"]))
    wrong_includes = list(faults(Path("src")))
    print("".join(f"{line}\n" for line in wrong_includes), end="")
    tally.check("layers", not wrong_includes)


def tidy(only: set[Path] | None) -> tuple[int, bool]:
    """Checks the build's units: most are a whole folder, which spares reading system headers again.

    Returns how many files that was, and whether all passed.
    """

    def sources_in(unit: Path) -> set[Path]:
        paths = re.findall(r"#include<(.*)>", unit.read_text()) if unit.is_relative_to(BUILD) else [unit]
        return {Path(os.path.relpath((BUILD / path).resolve(), CHECKOUT)) for path in paths}

    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = {unit: sources_in(unit) for entry in entries if (unit := (BUILD / entry["file"]).resolve())}
    chosen = sorted(
        (unit for unit in units if only is None or units[unit] & only), key=lambda unit: -len(units[unit])
    )
    command: Command = [
        *WHEN_IDLE,
        "clang-tidy-22",  # older ones spend most of their time matching in system headers
        "--quiet",
        "--config-file=.clang-tidy",
        "-p",
        BUILD,
    ]
    with ThreadPoolExecutor(CPUS) as pool:
        results = list(pool.map(lambda unit: run([*command, unit]), chosen))
    return sum(len(units[unit]) for unit in chosen), all(results)


def build_with_clang(folder: Path, option: str, *targets: str) -> bool:
    """Builds the appliance and the targets, with one of the sanitizers' options."""
    if not (folder / "build.ninja").exists():
        options = [f"-D{option}=true", "-Db_ndebug=false", "-Db_lundef=false", "-Doptimization=0"]
        headers = f"-Dsuricata_headers={os.environ['IDSLB_SURICATA_HEADERS']}"
        run(
            [*WHEN_IDLE, "meson", "setup", folder, *options, headers], CC="ccache clang", CXX="ccache clang++"
        )
    return run([*WHEN_IDLE, "ninja", "-C", folder, f"-j{CPUS}", "dpdk-ids-lb", *targets])


def build_sanitized() -> bool:
    fuzzers = [f"tests/fuzz-{name}" for name in FUZZERS]
    return build_with_clang(SANITIZED, "sanitize", "tests/unit-tests", "idslb-suricata.so", *fuzzers)


def build_thread_sanitized() -> bool:
    return build_with_clang(THREAD_SANITIZED, "thread_sanitizer", "tests/daemon-tests")


def unit_tests(tally: Tally, title: str, build: Path) -> None:
    tally.suite(title, [build / "tests/unit-tests", "--gtest_brief=1"], "--gtest_output=xml:")


def check_reports(tally: Tally, title: str, folder: Path) -> None:
    """A sanitizer writes a file for each process in which it found a fault."""
    reports = [path.read_text(errors="replace")[:6000] for path in folder.glob("report*")]
    print("".join(f"{report}\n" for report in reports[:3]), end="")
    tally.check(title, not reports)


def fuzz(tally: Tally) -> None:
    write_seeds(seeds := tally.scratch / "seeds")
    options = ["-seed=1", f"-runs={FUZZ_RUNS}", "-max_total_time=10", f"-artifact_prefix={tally.scratch}/"]
    with ThreadPoolExecutor(CPUS) as pool:
        results = pool.map(
            lambda name: run([SANITIZED / f"tests/fuzz-{name}", *options, seeds / name]), FUZZERS
        )
        for name, passed in zip(FUZZERS, results, strict=True):
            tally.check(f"fuzz-{name}", passed)


def sanitized_integration_tests(tally: Tally) -> None:
    """Suricata itself is not built for ASan, so a script in its place loads the runtime first."""
    (folder := tally.scratch / "sanitized").mkdir()
    runtime = subprocess.check_output(
        ["clang", "-print-file-name=libclang_rt.asan-x86_64.so"], text=True
    ).strip()
    (script := folder / "suricata").write_text(
        f'#!/bin/sh\nLD_PRELOAD={runtime} exec {shutil.which("suricata")} "$@"\n'
    )
    script.chmod(0o755)
    (folder / "dpdk-ids-lb").symlink_to(SANITIZED / "dpdk-ids-lb")
    options = f"detect_leaks=0:log_path={folder}/report"
    tally.suite(
        "integration tests under ASan and UBSan",
        [*PYTEST, "-m", "sanitized"],
        "--junitxml=",
        PATH=f"{folder}:{os.environ['PATH']}",
        ASAN_OPTIONS=options,
        UBSAN_OPTIONS=options,
    )
    check_reports(tally, "reports of ASan and UBSan", folder)


def thread_sanitized_tests(tally: Tally) -> None:
    """Only the appliance is checked. Suricata, the plugin and the emulated NIC are the usual builds."""
    (folder := tally.scratch / "threads").mkdir()
    shutil.copy(THREAD_SANITIZED / "dpdk-ids-lb", folder)
    (folder / "idslb-suricata.so").symlink_to(BUILD / "idslb-suricata.so")
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "TSAN_OPTIONS": f"log_path={folder}/report"}
    tally.suite(
        "the daemon's unit tests under ThreadSanitizer",
        [THREAD_SANITIZED / "tests/daemon-tests", "--gtest_brief=1"],
        "--gtest_output=xml:",
        **environment,
    )
    tally.suite(
        "integration tests under ThreadSanitizer",
        [*with_drivers(tally.scratch, *TESTED_DRIVERS), *PYTEST, "-m", "threaded"],
        "--junitxml=",
        **environment,
    )
    check_reports(tally, "reports of ThreadSanitizer", folder)


def integration_tests(tally: Tally, selection: str) -> None:
    """Those under ASan load every driver."""
    pytest = [*PYTEST, "-m", selection]
    corpus = "tests/integration/test_corpus.py"
    drivers = with_drivers(tally.scratch, *TESTED_DRIVERS)
    tally.suite("integration tests", [*drivers, *pytest, "--ignore", corpus], "--junitxml=")
    tally.suite("corpus", [*with_drivers(tally.scratch), *pytest, corpus], "--junitxml=")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/test", description=__doc__)
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument(
        "--quick",
        action="store_true",
        help="no sanitizers, fuzzers or slow tests; clang-tidy on changed files only",
    )
    extent.add_argument("--all", action="store_true", help="the whole corpus, and not a fixed part of it")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    quick = arguments.quick
    selection = "" if arguments.all else "not exhaustive and not slow" if quick else "not exhaustive"
    os.chdir(CHECKOUT)
    if is_new_release():
        print(
            f"Suricata {installed_release()} is not among the compared releases, so the tests turn "
            "the fast lane on to compare it. tools/review-suricata can add it to them",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as background:
        tally = Tally(Path(scratch))
        # These run in turn, in the order in which their results are needed.
        sanitized = None if quick else background.submit(build_sanitized)
        thread_sanitized = None if quick else background.submit(build_thread_sanitized)
        tidying = background.submit(tidy, changed_files() if quick else None)

        lint(tally)
        if tally.check(
            "building the unit tests", run(["ninja", "-C", BUILD, f"-j{CPUS}", "tests/unit-tests"])
        ):
            unit_tests(tally, "unit tests", BUILD)
        integration_tests(tally, selection)
        if sanitized and tally.check("building for ASan and UBSan", sanitized.result()):
            unit_tests(tally, "unit tests under ASan and UBSan", SANITIZED)
            fuzz(tally)
            sanitized_integration_tests(tally)
        if thread_sanitized and tally.check("building for ThreadSanitizer", thread_sanitized.result()):
            thread_sanitized_tests(tally)
        files, is_tidy = tidying.result()
        if files:
            tally.check(f"clang-tidy on {files} files", is_tidy)
        else:
            print("clang-tidy: not run, because no C or C++ file has changed")
    if tally.counts["skipped"]:
        print(f"{tally.counts['skipped']} skipped: they need the test data in ../shared")
    print(f"{tally.counts['passed']} passed, {tally.counts['failed']} failed")
    return 1 if tally.counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
