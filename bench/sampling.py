"""Takes a suite's samples, interleaved, and keeps those that can be compared."""

import os
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median_low

import counts
from programs import Programs
from suite import Case, Contender, Sample, Suite, medians

PROCESSORS = len(os.sched_getaffinity(0))
ALIKE = 1.7  # two crossing times are alike if neither is more than this many times the other
RETAKE_PASSES = 6

Run = tuple[Contender, Case]
Samples = dict[str, dict[str, list[Sample]]]  # by contender and case


def show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def one_round(suite: Suite, order: random.Random) -> list[Run]:
    """Rivals run back to back, in a new order each time, so that drift hits all alike."""
    return [
        (contender, case)
        for case in suite.cases
        for contender in order.sample(suite.contenders, len(suite.contenders))
        if contender.name not in case.without
        and case.options.get("threads", 1) <= contender.most_threads
    ]


def comparable(samples: Samples, name: str, key: str) -> list[Sample]:
    """A contender's samples in which a line crossed between cores as fast as usual."""
    own = samples.get(name, {}).get(key, [])
    everyones = [sample for row in samples.values() for sample in row.get(key, [])]
    crossings = [sample["crossing"] for sample in everyones if "crossing" in sample]
    if not crossings:
        return own
    usual = median_low(crossings)
    return [
        sample
        for sample in own
        if all(1 / ALIKE < sample[end] / usual < ALIKE for end in ("crossing", "crossing-after"))
    ]


def measure(suite: Suite, programs: Programs, retake: bool) -> Samples:
    samples: Samples = {}

    def take(run: Run) -> Sample:
        return counts.TOOLS[suite.tool](programs, *run) if suite.tool else programs.run(*run)

    def take_all(runs: list[Run], title: str) -> None:
        # Counts may share the machine. Timings may not, not even with this script.
        with ThreadPoolExecutor(PROCESSORS) as executor:
            taken = executor.map(take, runs) if suite.tool else map(take, runs)
            for done, (contender, case) in enumerate(runs):
                show_progress(f"{title} {100 * done // len(runs):3}%  {case.key}")
                if sample := next(taken):
                    samples.setdefault(contender.name, {}).setdefault(case.key, []).append(sample)
        show_progress("")

    def has_too_few(contender: Contender, case: Case) -> bool:
        ran = case.key in samples.get(contender.name, {})
        return ran and len(comparable(samples, contender.name, case.key)) <= suite.rounds // 2

    order = random.Random(1)
    runs = [run for _ in range(suite.rounds) for run in one_round(suite, order)]
    take_all(runs, suite.name)
    allowance = len(runs) // suite.rounds if retake else 0
    for _ in range(RETAKE_PASSES):
        again = [run for run in one_round(suite, order) if has_too_few(*run)]
        again.sort(key=lambda run: len(comparable(samples, run[0].name, run[1].key)))
        take_all(again[:allowance], f"{suite.name}, retakes")
        allowance -= len(again[:allowance])
    return samples


def summarise(samples: Samples) -> dict[str, dict[str, Sample]]:
    """The medians. One that had no comparable sample is of them all, and is marked "unlike"."""
    return {
        name: {
            key: medians(comparable(samples, name, key)) or medians(taken) | {"unlike": 1}
            for key, taken in row.items()
        }
        for name, row in samples.items()
    }
