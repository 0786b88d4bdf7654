#!/usr/bin/env python3
"""Times weir beside its peers. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import random
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import chart
import counts
import programs
import tables
from programs import ROOT, BenchError, Sample
from suites import CEILINGS, Case, Contender, Suite, all_suites
from tables import Result

PAGE = ROOT / "docs" / "performance.md"
CHART = ROOT / "docs" / "performance.svg"
PROCESSORS = len(os.sched_getaffinity(0))


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def output_file(text: str) -> Path:
    """Checked now, rather than after minutes of measuring."""
    path = Path(text)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return path


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="NAMES are separated by commas, and may hold wildcards: -w pair,burst -c 'weir*,mimalloc'",
    )
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help="a name, the start of several, or 'all' (default: main)",
    )
    add("--list", action="store_true", help="list the suites, their workloads and their contenders")
    add("-w", "--workloads", metavar="NAMES", default="*", help="only these workloads")
    add("-c", "--contenders", metavar="NAMES", default="*", help="only these contenders")
    add(
        "-r",
        "--rounds",
        metavar="N",
        type=positive,
        help="samples for each median (default: 7 for main)",
    )
    add("-t", "--threads", metavar="N", type=positive, default=2, help="busy threads (default: 2)")
    add("--cc", default="gcc", help="the compiler for weir and the workloads (default: gcc)")
    add("--json", metavar="FILE", type=output_file, help="write every sample, median and ratio")
    add("--svg", metavar="FILE", type=output_file, help="draw the main suite")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--docs", action="store_true", help="rewrite these suites' tables and the chart in docs/")
    add(
        "--smoke",
        action="store_true",
        help="run everything briefly, and check the instruction ceilings",
    )
    arguments = parser.parse_args()
    if arguments.docs and (
        arguments.smoke or arguments.workloads != "*" or arguments.contenders != "*"
    ):
        parser.error("--docs needs whole suites, run in full")
    return arguments


def choose(kind: str, patterns: list[str], known: list[str]) -> set[str]:
    chosen = set()
    for pattern in patterns:
        matches = {name for name in known if fnmatch(name, pattern)}
        if not matches:
            raise BenchError(
                f"no {kind} matches '{pattern}'; there are: {', '.join(dict.fromkeys(known))}"
            )
        chosen |= matches
    return chosen


def plan(arguments: argparse.Namespace) -> list[Result]:
    """An empty result for each suite, cut down to what was asked for."""
    suites = all_suites(arguments.threads)
    asked = arguments.suites or ["all" if arguments.smoke or arguments.list else "main"]
    patterns = ["*" if name == "all" else f"{name}*" for name in ",".join(asked).split(",")]
    wanted = choose("suite", patterns, [suite.name for suite in suites])
    suites = [suite for suite in suites if suite.name in wanted]
    cases = choose(
        "workload", arguments.workloads.split(","), [c.name for s in suites for c in s.cases]
    )
    contenders = choose(
        "contender", arguments.contenders.split(","), [c.name for s in suites for c in s.contenders]
    )
    results = []
    for suite in suites:
        part = replace(
            suite,
            cases=[case for case in suite.cases if case.name in cases],
            contenders=[
                contender for contender in suite.contenders if contender.name in contenders
            ],
            rounds=1 if suite.tool else arguments.rounds or suite.rounds,
        )
        whole = part.cases == suite.cases and all(
            set(t.against) <= contenders for t in suite.targets
        )
        if part.cases and part.contenders:
            results.append(
                Result(shortened(part) if arguments.smoke else part, whole and not arguments.smoke)
            )
    if not results:
        raise BenchError("no suite has both those workloads and those contenders")
    return results


def brief(case: Case) -> dict[str, int]:
    return {"laps": 2} if "laps" in case.options else {"us": 1000}


def shortened(suite: Suite) -> Suite:
    """Just enough to show that a suite works. Only the instruction counts mean anything."""
    if suite.name == "instructions":
        return replace(
            suite,
            cases=suite.cases[:1],
            contenders=[c for c in suite.contenders if c.name in CEILINGS],
        )
    if suite.tool or suite.name.startswith(("size", "extents", "scale", "memory")):
        suite = replace(suite, cases=suite.cases[:1], contenders=suite.contenders[:1])
    if suite.name == "pools":
        suite = replace(suite, contenders=suite.contenders[:2])
    cases = [replace(case, options=case.options | brief(case)) for case in suite.cases]
    return replace(suite, cases=cases, rounds=1)


def schedule(suite: Suite) -> list[tuple[Contender, Case]]:
    """Those that are compared run back to back, in a new order each time, so drift hits all alike."""
    order = random.Random(1)
    return [
        (contender, case)
        for _ in range(suite.rounds)
        for case in suite.cases
        for contender in order.sample(suite.contenders, len(suite.contenders))
        if contender.name not in case.without
        and case.options.get("threads", 1) <= contender.most_threads
    ]


def show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def measure(result: Result, directory: Path) -> None:
    suite, runs = result.suite, schedule(result.suite)

    def take(run: tuple[Contender, Case]) -> Sample:
        return counts.TOOLS.get(suite.tool, programs.run)(directory, *run)

    # Counts may share the machine. Timings may not, not even with this script.
    with ThreadPoolExecutor(PROCESSORS) as executor:
        samples = executor.map(take, runs) if suite.tool else map(take, runs)
        for done, (contender, case) in enumerate(runs):
            show_progress(
                f"{suite.name} {100 * done // len(runs):3}%  {case.name}: {contender.label}"
            )
            result.samples.setdefault(contender.name, {}).setdefault(case.name, []).append(
                next(samples)
            )
    show_progress("")


def describe_machine(compiler: str) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    version = re.search(r"\d+\.\d+\.\d+", programs.execute([compiler, "--version"], {}))
    kernel = platform.release().split("-")[0]
    return (
        f"{PROCESSORS} cores of {model[1] if model else 'a processor'} ({platform.machine()}), Linux {kernel}, "
        f"{Path(compiler).name} {version[0] if version else ''} -O2."
    )


def as_json(result: Result) -> dict[str, object]:
    suite = result.suite
    return {
        "workloads": {case.name: case.options for case in suite.cases},
        "samples": result.samples,
        "medians": {
            name: {
                case: {f.key: result.median(name, case, f.key) for f in suite.figures}
                for case in cases
            }
            for name, cases in result.samples.items()
        },
        "ratios": [
            vars(t) | {"ratios": result.ratios(t.contender, t.against)} for t in suite.targets
        ],
    }


def with_tables(page: str, results: list[Result], compiler: str, machine: str) -> str:
    """gcc's tables go between markers such as `<!-- main -->`; clang's, `<!-- main clang -->`."""
    suffix = "" if compiler == "gcc" else f" {compiler}"
    for result in results:
        page = tables.splice(page, result.suite.name + suffix, tables.render(result, True))
    return tables.splice(page, "machine" + suffix, machine)


def check_ceilings(result: Result, machine: str) -> None:
    if "(x86_64)" not in machine or " gcc 12." not in machine:
        print("\nThe instruction ceilings are for gcc 12 on x86-64, and were not checked.")
        return
    for name, ceiling in CEILINGS.items():
        count = result.median(name, "hit") or 0
        if count > ceiling:
            raise BenchError(
                f"{result.label(name)}: a hit takes {count:.1f} instructions; the ceiling is {ceiling}"
            )


def save(arguments: argparse.Namespace, results: list[Result], machine: str) -> None:
    """A smoke run makes the JSON and the chart even if nobody wants them, to show that it can."""
    nowhere = Path(os.devnull) if arguments.smoke else None
    if path := arguments.json or nowhere:
        report = {"machine": machine, "suites": {r.suite.name: as_json(r) for r in results}}
        path.write_text(json.dumps(report, indent=1) + "\n")
    if arguments.docs:
        PAGE.write_text(with_tables(PAGE.read_text(), results, arguments.cc, machine))
    in_docs = CHART if arguments.docs and arguments.cc == "gcc" else None
    for result in results:
        for path in (arguments.svg or nowhere, in_docs):
            if path and result.suite.name == "main":
                path.write_text(chart.draw(result, machine))


def main(arguments: argparse.Namespace) -> None:
    results = plan(arguments)
    if arguments.list:
        for suite in (result.suite for result in results):
            print(f"{suite.name}\n  workloads:  {', '.join(case.name for case in suite.cases)}")
            print(f"  contenders: {', '.join(contender.name for contender in suite.contenders)}")
        return
    if arguments.svg and results[0].suite.name != "main":
        raise BenchError("--svg draws the main suite, which is not among those chosen")
    if arguments.docs or arguments.smoke:  # a missing marker shows now, not at the end
        with_tables(PAGE.read_text(), results, arguments.cc if arguments.docs else "gcc", "")

    if (load := os.getloadavg()[0]) > PROCESSORS and not arguments.smoke:
        print(f"bench: the load average is {load:.0f}, so times may be noise", file=sys.stderr)
    show_progress("building")
    directory = programs.build(
        arguments.cc, (c.program for r in results for c in r.suite.contenders)
    )
    machine = describe_machine(arguments.cc)
    show_progress("")
    print(
        machine + (" A smoke run: the times mean nothing." if arguments.smoke else ""), flush=True
    )
    for result in results:
        start = time.monotonic()
        measure(result, directory)
        print(
            f"\n## {result.suite.name} (rounds: {result.suite.rounds}, {time.monotonic() - start:.0f} s)\n"
        )
        print(tables.render(result, arguments.markdown), flush=True)

    save(arguments, results, machine)
    for result in results:
        if result.suite.name == "instructions":
            check_ceilings(result, machine)


if __name__ == "__main__":
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        main(parse_arguments())
    except BenchError as error:
        show_progress("")
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        show_progress("")
        sys.exit(130)
