#!/usr/bin/env python3
"""Times weir beside its peers. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import re
import signal
import sys
import time
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path

import chart
import counts
import record
import tables
from programs import ROOT, Other, Programs, execute, is_available
from sampling import PROCESSORS, measure, show_progress, summarise
from suite import IN_WEIR, BenchError, Result, Setup, Suite
from suites import DPDK, all_suites, with_other

UNRECORDED = ["workloads", "contenders", "sizes", "threads", "cc", "other", "smoke"]
EXAMPLES = """\
NAMES are separated by commas, and may hold wildcards. With --other, most of weir's contenders
get twins, such as weir@old. A -DMACRO among its files is defined for the twins.

  ./dev bench -s 64 -r 3 -c 'weir,cache,dpdk-cache,gperftools*'
  ./dev bench -w handoff,scatter -c 'weir*' --other old=PREFIX/include,PREFIX/lib/libweir.so
"""


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def sizes(text: str) -> list[int]:
    return list(dict.fromkeys(map(positive, text.split(","))))


def output_file(text: str) -> Path:
    """Checked now, rather than after minutes of measuring."""
    path = Path(text)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write {text}")
    return path


def other_build(text: str) -> Other:
    if not (found := re.fullmatch(r"(\w[\w.-]*)=([^,]+),(.+)", text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=INCLUDE,FILE[,FILE...]")
    macros = [word for word in found[3].split(",") if word.startswith("-D")]
    paths = [word for word in found[3].split(",") if word not in macros]
    include, *files = (Path(path).absolute() for path in [found[2], *paths])
    for path in [include / "weir" / "weir.h", *files]:
        if not path.is_file():
            raise argparse.ArgumentTypeError(f"there is no file {path}")
    is_library = len(files) == 1 and ".so" in files[0].suffixes
    if not is_library and {path.suffix for path in files} != {".c"}:
        raise argparse.ArgumentTypeError("give either one shared library, or C sources")
    return Other(found[1], include, files, macros)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="a name, its start, or 'all' (default: main)")
    add("--list", action="store_true", help="list the suites, their workloads and their contenders")
    add("-w", "--workloads", metavar="NAMES", default="*", help="only these workloads")
    add("-c", "--contenders", metavar="NAMES", default="*", help="only these contenders")
    add("-s", "--sizes", metavar="BYTES", type=sizes, help="for the seven workloads, as 24,64")
    add("-r", "--rounds", metavar="N", type=positive, help="samples for each median (usually 5)")
    add("-t", "--threads", metavar="N", type=positive, default=2, help="busy threads (default: 2)")
    add("--cc", default="gcc", help="the compiler for weir and the workloads (default: gcc)")
    add(
        "--other",
        metavar="NAME=INCLUDE,FILE",
        type=other_build,
        action="append",
        default=[],
        help="also time another build of weir: its headers, and its shared library or C sources",
    )
    add("--json", metavar="FILE", type=output_file, help="write every sample and median")
    add("--svg", metavar="FILE", type=output_file, help="draw the main suite")
    add("--markdown", action="store_true", help="print the tables as Markdown")
    add("--smoke", action="store_true", help="run all briefly, and check the instruction ceilings")
    add("--record", action="store_true", help="publish these suites' figures for this processor")
    add("--publish", action="store_true", help="only rewrite them, from bench/results/")
    arguments = parser.parse_args()
    changed = [name for name in UNRECORDED if getattr(arguments, name) != parser.get_default(name)]
    if arguments.record and changed:
        parser.error(f"--record takes whole suites as they are, so not --{changed[0]}")
    return arguments


def choose(kind: str, patterns: list[str], known: list[str]) -> set[str]:
    chosen = set()
    for pattern in patterns:
        matches = {name for name in known if name == pattern or fnmatch(name, pattern)}
        if not matches:
            raise BenchError(
                f"no {kind} matches '{pattern}'; there are: {', '.join(dict.fromkeys(known))}"
            )
        chosen |= matches
    return chosen


def plan(arguments: argparse.Namespace) -> list[Suite]:
    """The suites, cut down to what was asked for."""
    suites = all_suites(arguments.threads, arguments.sizes)
    asked = arguments.suites or ["all" if arguments.smoke or arguments.list else "main"]
    patterns = ["*" if name == "all" else f"{name}*" for name in ",".join(asked).split(",")]
    wanted = choose("suite", patterns, [suite.name for suite in suites])
    suites = [suite for suite in suites if suite.name in wanted]
    for other in arguments.other:
        suites = [with_other(suite, other.name) for suite in suites]
    all_cases = [case.name for suite in suites for case in suite.cases]
    everyone = [contender for suite in suites for contender in suite.contenders]
    cases = choose("workload", arguments.workloads.split(","), all_cases)
    names = choose("contender", arguments.contenders.split(","), [c.name for c in everyone])
    if absent := names & {c.name for c in everyone if not is_available(c)}:
        print(f"bench: left out, as build/peers lacks them: {', '.join(absent)}", file=sys.stderr)
    parts = [
        replace(
            suite,
            cases=[case for case in suite.cases if case.name in cases],
            contenders=[c for c in suite.contenders if c.name in names - absent],
            rounds=1 if suite.tool else arguments.rounds or suite.rounds,
        )
        for suite in suites
    ]
    parts = [part for part in parts if part.cases and part.contenders]
    if not parts:
        raise BenchError("no suite has both those workloads and those contenders")
    return list(map(shortened, parts)) if arguments.smoke else parts


def shortened(suite: Suite) -> Suite:
    """Just enough to show that a suite works. Only the instruction counts mean anything."""
    if suite.name == "instructions":
        contenders = [c for c in suite.contenders if c.name in counts.CEILINGS]
        cases = [case for case in suite.cases if case.name == counts.CEILING_CASE]
        return replace(suite, cases=cases, contenders=contenders)
    if suite.name in ("sharing", "memory"):
        suite = replace(suite, cases=suite.cases[1:2], contenders=suite.contenders[:1])
    # Compiling takes longest, so DPDK stands for the rivals that need a program of their own.
    ours = [c for c in suite.contenders if c.origin == IN_WEIR and not c.compiler]
    built = {c.program for c in [*(ours or suite.contenders), DPDK]}
    rivals = [c for c in suite.contenders if c.origin != IN_WEIR and c.program in built]
    cases = [
        replace(c, options=c.options | ({"laps": 1} if "laps" in c.options else {"us": 1000}))
        for c in suite.cases
        if c.group == suite.groups[0]
    ]
    return replace(suite, cases=cases, contenders=ours + rivals[:1], rounds=1)


def describe_setup(compiler: str) -> Setup:
    header = (ROOT / "include" / "weir" / "weir.h").read_text()
    weir = header.split("#define WEIR_VERSION ")[1].split('"')[1]
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    model = found[1] if found else platform.machine()
    version = re.search(r"\d+\.\d+\.\d+", execute([compiler, "--version"], {}))
    kernel = platform.release().split("-")[0]
    return Setup(
        weir,
        " ".join(re.sub(r"\((R|TM)\)|\b(CPU|Processor)\b|@", " ", model).split()),
        f"{PROCESSORS} cores of {model} ({platform.machine()}), "
        f"Linux {kernel}, {Path(compiler).name} {version[0] if version else ''} -O2.",
    )


def list_suites(suites: list[Suite]) -> None:
    for suite in suites:
        print(suite.name)
        print(f"  workloads:  {', '.join(dict.fromkeys(case.name for case in suite.cases))}")
        print(f"  contenders: {', '.join(contender.name for contender in suite.contenders)}")


def main(arguments: argparse.Namespace) -> None:
    if arguments.publish:
        record.publish()
        return
    programs = Programs(arguments.cc, arguments.other)
    suites = plan(arguments)
    if arguments.list:
        list_suites(suites)
        return
    if arguments.svg and suites[0].name != "main":
        raise BenchError("--svg draws the main suite, which is not among those chosen")
    if (load := os.getloadavg()[0]) > PROCESSORS and not arguments.smoke:
        print(f"bench: the load average is {load:.0f}, so times may be noise", file=sys.stderr)
    show_progress("building")
    programs.build([contender for suite in suites for contender in suite.contenders])
    setup = describe_setup(arguments.cc)
    show_progress("")
    print(str(setup) + (" A smoke run: the times mean nothing." if arguments.smoke else ""))

    report, results = {}, {}
    for suite in suites:
        start = time.monotonic()
        samples = measure(suite, programs, retake=not arguments.smoke)
        middle = summarise(samples)
        result = results[suite.name] = Result(suite, setup, middle)
        report[suite.name] = asdict(setup) | {"medians": middle, "samples": samples}
        print(f"\n## {suite.name} (rounds: {suite.rounds}, {time.monotonic() - start:.0f} s)\n")
        print(tables.render(result, arguments.markdown), flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(report, indent=1) + "\n")
        if arguments.svg and suite.name == "main":
            arguments.svg.write_text(chart.draw([result]))
        if arguments.record:
            record.keep(result)
            record.publish()
    if arguments.smoke:
        record.check_published()
    if "instructions" in results:
        counts.check_ceilings(results["instructions"], arguments.cc)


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
