"""Figures that are counted under Valgrind, and so do not depend on how busy the machine is."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable

from programs import Programs, execute
from suite import BenchError, Case, Contender, Result, Sample

LINE_BYTES = 64

# The most instructions that an acquire and a release may take, with one write and the loop around
# them: the column "pair" of `./dev bench instructions`. They hold for gcc on x86-64, and CI fails
# above them.
CEILINGS = {"weir": 46, "compact": 46, "module": 46, "cache": 35, "unchecked": 25}
CEILING_CASE = "pair"


def instructions(programs: Programs, contender: Contender, case: Case) -> Sample:
    """Instructions per operation, and how many of them are locked."""
    with tempfile.NamedTemporaryFile("r") as out:
        options = ["--collect-atstart=no", "--collect-bus=yes", f"--callgrind-out-file={out.name}"]
        sample = programs.run(contender, case, ["valgrind", "--tool=callgrind", *options])
        totals = re.search(r"^totals: (\d+)(?: (\d+))?", out.read(), re.MULTILINE)
    if not sample:
        return sample
    if not totals or not int(totals[1]):
        raise BenchError(f"callgrind counted nothing for {contender.name}")
    return {
        "instructions": int(totals[1]) / sample["operations"],
        "locked": int(totals[2] or 0) / sample["operations"],
    }


def shared_accesses(trace: Iterable[str]) -> int:
    """Counts accesses, during the laps, to lines that several threads use and one writes."""
    accesses: dict[str, Counter[int]] = {}
    written: set[int] = set()
    in_laps: set[str] = set()
    rings = range(0)
    thread = ""
    for entry in trace:
        if entry[0] == "I":
            continue
        if entry[0] == " ":  # " L address,size", and S or M for a write
            if thread in in_laps and (address := int(entry[3 : entry.index(",")], 16)) not in rings:
                accesses[thread][address // LINE_BYTES] += 1
                if entry[1] != "L":
                    written.add(address // LINE_BYTES)
        elif scheduled := re.search(r"SCHED\[(\d+)\]: +acquired", entry):
            thread = scheduled[1]
        elif entry.endswith("** laps\n"):
            in_laps ^= {thread}
            accesses.setdefault(thread, Counter())
        elif bounds := re.search(r"\*\* rings (\w+) (\w+)", entry):
            rings = range(int(bounds[1], 16), int(bounds[2], 16))
    if len(accesses) < 2 or not written:
        raise BenchError("lackey's trace does not show two threads at work")
    users = Counter(line for lines in accesses.values() for line in lines)
    shared = [line for line in written if users[line] > 1]
    return sum(lines[line] for lines in accesses.values() for line in shared)


def sharing(programs: Programs, contender: Contender, case: Case) -> Sample:
    with tempfile.NamedTemporaryFile("r") as log:
        options = [
            "--trace-mem=yes",
            "--trace-sched=yes",
            "--fair-sched=yes",
            f"--log-file={log.name}",
        ]
        sample = programs.run(contender, case, ["valgrind", "--tool=lackey", *options])
        if not sample:
            return sample
        # In handoff both threads count every object.
        pairs = sample["operations"] / (2 if case.workload == "handoff" else 1)
        return {"shared": shared_accesses(log) / pairs}


def check_ceilings(result: Result, compiler: str) -> None:
    """Checks each contender with a ceiling that the run included. A missing count is a failure."""
    cases = [case for case in result.suite.cases if case.name == CEILING_CASE]
    names = [c.name for c in result.suite.contenders if c.name in CEILINGS]
    if not cases or not names:
        return
    macros = execute([compiler, "-dM", "-E", "-xc", os.devnull], {}).split()
    if "__x86_64__" not in macros or "__clang__" in macros:
        print("\nNOT CHECKED: the instruction ceilings, which are for gcc on x86-64.")
        return
    lines, broken = [], False
    for name in names:
        count = result.value(name, cases[0])
        if count is None:
            raise BenchError(f"{name} has an instruction ceiling, but gave no count")
        # Each lap of 2,048 pairs ends with a call, which adds about 0.01.
        broken |= round(count, 1) > CEILINGS[name]
        lines.append(f"{name} {count:.1f} (at most {CEILINGS[name]})")
    if broken:
        raise BenchError(f"a pair takes too many instructions: {', '.join(lines)}")
    print(f"\nThe instruction ceilings hold: {', '.join(lines)}.")


TOOLS = {"callgrind": instructions, "lackey": sharing}
