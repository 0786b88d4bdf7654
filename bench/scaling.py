"""The scaling suite. Its rows are those that the program in scaling/ lists."""

from dataclasses import dataclass, replace

from programs import Programs, execute
from suite import Case, Figure, Result, Sample, Suite
from suites import ours
from tables import Table, number

TIMES = {"1×": 1, "10×": 10, "100×": 100}
TRIALS_US = 50_000
# A larger scene falls out of the processor's caches, and that alone can cost severalfold. A cost
# that follows the scene grows about a hundredfold.
MOST_GROWTH = 10
LONGEST_HOLD_NS = 1e6

SUITE = Suite(
    "scaling",
    "Each public call at 1, 10 and 100 times the usual number of one thing. A time is processor "
    "time, for the call or, where the call is asked to do something for each of those things, for "
    "each. So in every row it should stay level, and *growth* is the last time over the first. "
    "*Lock* is the most processor time that any thread spent with a mutex held; a fork holds "
    "every lock while the kernel copies the process. Both are the least of up to five trials, and "
    "include one reading of the clock. A cell is given up after 5 s. "
    f"A row is marked if it grows more than {MOST_GROWTH}-fold, or holds a lock for over 1 ms.",
    [Figure("ns", "ns"), Figure("lock", "lock µs", 1e3)],
    [ours("weir", "weir", "scaling")],
    [],
    rounds=1,
)


def with_cases(programs: Programs) -> Suite:
    programs.build(SUITE.contenders)
    names = execute([str(programs.path(SUITE.contenders[0])), "list"], {}).splitlines()
    cases = [
        Case(name, name, {"times": times, "us": TRIALS_US}, group)
        for name in names
        for group, times in TIMES.items()
    ]
    return replace(SUITE, cases=cases)


@dataclass
class Row:
    call: str
    scene: str
    cells: list[Sample]  # one for each of TIMES that was run

    @property
    def among(self) -> str:
        return f"{self.cells[0]['many']:,.0f} {self.scene}"

    def each(self, cell: Sample) -> float:
        return cell["ns"] / (cell["many"] if cell["proportional"] else 1)

    @property
    def timed_out(self) -> bool:
        return any("timeout" in cell for cell in self.cells)

    @property
    def growth(self) -> float | None:
        return None if self.timed_out else self.each(self.cells[-1]) / self.each(self.cells[0])

    @property
    def longest_hold(self) -> float:
        return max(cell.get("lock", 0) for cell in self.cells)

    @property
    def grows(self) -> bool:
        return self.growth is None or self.growth > MOST_GROWTH

    @property
    def stalls(self) -> bool:
        return self.longest_hold > LONGEST_HOLD_NS


def rows(result: Result, contender: str) -> list[Row]:
    cells: dict[str, list[Sample]] = {}
    for key, sample in result.medians.get(contender, {}).items():
        cells.setdefault(key.rpartition(", ")[0], []).append(sample)
    return [Row(name.split(" / ")[0], name.split(" / ")[1], row) for name, row in cells.items()]


def table(title: str, chosen: list[Row]) -> Table:
    groups = list(TIMES)[: len(chosen[0].cells)]
    times, locks = [f"ns, {g}" for g in groups], [f"lock µs, {g}" for g in groups]
    lines = [[title, "per", *times, "growth", *locks, "marks"]]
    for row in chosen:
        lines.append(
            [
                f"{row.call}, among {row.among}",
                "each" if row.cells[0]["proportional"] else "call",
                *("too slow" if "timeout" in c else number(row.each(c)) for c in row.cells),
                number(row.growth),
                *(number(c["lock"] / 1e3) if c.get("lock") else "" for c in row.cells),
                " ".join(["GROWS"] * row.grows + ["LOCK"] * row.stalls),
            ]
        )
    return lines


def tables(result: Result) -> list[Table]:
    """For each contender every row, and then the marked ones again."""
    found = []
    for contender in result.suite.contenders:
        every = rows(result, contender.name)
        marked = [row for row in every if row.grows or row.stalls]
        for title, chosen in [(contender.label, every), (f"{contender.label}: marked", marked)]:
            if chosen:
                found.append(table(title, chosen))
    return found
