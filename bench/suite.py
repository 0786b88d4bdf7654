"""What a suite is made of, and the medians and ratios that come of running one."""

import re
from dataclasses import dataclass, field
from statistics import geometric_mean, median

Options = dict[str, int]
Sample = dict[str, float]  # what one run of a program printed

IN_WEIR = ("weir_cache_open", "libweir")  # the origin of weir's own contenders


class BenchError(Exception):
    """Something that the user can put right, said in full by its message."""


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    program: str
    options: Options = field(default_factory=dict)
    # A function, and part of the path of the shared library that it must come from.
    origin: tuple[str, str] = ("malloc", "libc.so")
    compiler: str = ""  # in place of the one chosen
    build: str = ""  # the name of another build of weir, in place of this one
    workload: str = ""  # in place of the case's
    dpdk_ops: str = ""
    most_threads: int = 4096


@dataclass(frozen=True)
class Case:
    name: str
    workload: str
    options: Options
    group: str = ""  # cases of one name in several groups, such as sizes, make a grid
    without: tuple[str, ...] = ()  # contenders that cannot do it

    @property
    def key(self) -> str:
        return f"{self.name}, {self.group}" if self.group else self.name


@dataclass(frozen=True)
class Figure:
    """One of the numbers that a program prints, and how to show it."""

    key: str
    title: str
    divisor: float = 1


@dataclass(frozen=True)
class Ratio:
    """A contender's first figure over the best of some others'."""

    contender: str
    against: tuple[str, ...]


@dataclass(frozen=True)
class Suite:
    name: str
    about: str
    figures: list[Figure]
    contenders: list[Contender]
    cases: list[Case]
    ratios: list[Ratio] = field(default_factory=list)
    rounds: int = 5
    tool: str = ""  # count under this Valgrind tool instead of timing

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(case.group for case in self.cases))

    def label(self, name: str) -> str:
        return next(contender.label for contender in self.contenders if contender.name == name)


def medians(samples: list[Sample]) -> Sample:
    keys = dict.fromkeys(key for sample in samples for key in sample)
    return {key: median(s[key] for s in samples if key in s) for key in keys}


@dataclass(frozen=True)
class Setup:
    """What was measured, and on what."""

    version: str  # of weir
    processor: str  # short, and the same from run to run: results are kept under this name
    machine: str  # in full, with the system and the compiler

    def __str__(self) -> str:
        return f"weir {self.version} on {self.machine}"

    @property
    def file_stem(self) -> str:
        return re.sub(r"\W+", "-", self.processor.lower()).strip("-")

    @property
    def release(self) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", self.version)]


@dataclass
class Result:
    suite: Suite
    setup: Setup
    medians: dict[str, dict[str, Sample]]  # by contender and case

    def value(self, contender: str, case: Case, key: str = "") -> float | None:
        figures = self.medians.get(contender, {}).get(case.key, {})
        return figures.get(key or self.suite.figures[0].key)

    def best(self, ratio: Ratio, case: Case) -> tuple[float, str] | None:
        """The lowest median among those that the contender is set against, and whose it is."""
        values = ((self.value(name, case), name) for name in ratio.against)
        return min(((value, name) for value, name in values if value), default=None)

    def ratio(self, ratio: Ratio, case: Case) -> float | None:
        own, best = self.value(ratio.contender, case), self.best(ratio, case)
        return own / best[0] if own and best else None

    def mean(self, ratio: Ratio, cases: list[Case] | None = None) -> float | None:
        cells = [cell for case in cases or self.suite.cases if (cell := self.ratio(ratio, case))]
        return geometric_mean(cells) if cells else None

    @property
    def ratios(self) -> list[Ratio]:
        """Those that have both sides measured."""
        return [ratio for ratio in self.suite.ratios if self.mean(ratio)]

    def title(self, ratio: Ratio) -> str:
        against = [name for name in ratio.against if name in self.medians]
        other = "best peer" if len(against) > 1 else self.suite.label(against[0])
        return f"{self.suite.label(ratio.contender)} / {other}"
