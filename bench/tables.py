"""Turns samples into medians and ratios, and those into tables for a terminal or the docs."""

import re
from dataclasses import dataclass, field
from statistics import geometric_mean, median

from programs import BenchError, Sample
from suites import Suite, Target

Table = list[list[str]]  # the first row is the heading


@dataclass
class Result:
    suite: Suite
    whole: bool  # no workload and no peer was left out, so the targets apply
    samples: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)  # by contender, case

    def median(self, contender: str, case: str, key: str = "") -> float | None:
        key = key or self.suite.figures[0].key
        values = [s[key] for s in self.samples.get(contender, {}).get(case, []) if key in s]
        return median(values) if values else None

    def ratios(self, contender: str, against: tuple[str, ...]) -> dict[str, float]:
        """By case: the contender's median over the lowest median of those it is set against."""
        ratios = {}
        for case in self.suite.cases:
            own = self.median(contender, case.name)
            others = [value for name in against if (value := self.median(name, case.name))]
            if own and others:
                ratios[case.name] = own / min(others)
        return ratios

    def label(self, name: str) -> str:
        return next(
            contender.label for contender in self.suite.contenders if contender.name == name
        )


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 1 else 2}f}"


def figure_tables(result: Result) -> list[Table]:
    suite = result.suite
    if len(suite.cases) == 1 and len(suite.figures) > 1:
        case = suite.cases[0]
        layouts = [(case.name, [(figure.title, case, figure) for figure in suite.figures])]
    else:
        layouts = [(f.title, [(case.name, case, f) for case in suite.cases]) for f in suite.figures]
    tables = []
    for corner, columns in layouts:
        table = [[corner, *(title for title, _, _ in columns)]]
        for contender in suite.contenders:
            row = [contender.label]
            for _, case, figure in columns:
                value = result.median(contender.name, case.name, figure.key)
                row.append(number(value and value / figure.divisor))
            table.append(row)
        tables.append(table)
    return tables


def verdict(target: Target, ratios: dict[str, float]) -> list[str]:
    """The target in words, and whether it is met."""
    limits, missed = [], []
    if target.mean:
        limits.append(f"mean ≤ {target.mean:.2f}")
        missed += ["mean"] if geometric_mean(ratios.values()) > target.mean else []
    if target.each:
        limits.append(f"each ≤ {target.each:.2f}")
        missed += [case for case, ratio in ratios.items() if ratio > target.each]
    return [", ".join(limits), f"missed: {', '.join(missed)}" if missed else "met"]


def ratio_tables(result: Result) -> list[Table]:
    cases = [case.name for case in result.suite.cases]
    table = [["ratio of times", *cases, "mean", *(["target", "result"] if result.whole else [])]]
    for target in result.suite.targets:
        if ratios := result.ratios(target.contender, target.against):
            other = "best peer" if len(target.against) > 1 else result.label(target.against[0])
            row = [f"{result.label(target.contender)} / {other}"]
            row += [f"{ratios[case]:.2f}" if case in ratios else "" for case in cases]
            row.append(f"{geometric_mean(ratios.values()):.2f}")
            table.append(row + (verdict(target, ratios) if result.whole else []))
    return [table] if len(table) > 1 else []


def is_text(heading: list[str], column: int) -> bool:
    return column == 0 or heading[column] in ("target", "result")


def plain(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[i]) if is_text(table[0], i) else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in table
    )


def markdown(table: Table) -> str:
    rule = ["---" if is_text(table[0], i) else "--:" for i in range(len(table[0]))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [table[0], rule, *table[1:]])


def render(result: Result, as_markdown: bool) -> str:
    return "\n\n".join(
        map(markdown if as_markdown else plain, figure_tables(result) + ratio_tables(result))
    )


def splice(page: str, marker: str, text: str) -> str:
    """Replaces what lies between `<!-- marker -->` and the next `<!-- end -->`."""
    found = re.search(rf"<!-- {re.escape(marker)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if not found:
        raise BenchError(f"the page has no place marked <!-- {marker} -->")
    return f"{page[:found.start(1)]}\n{text}\n\n{page[found.end(1):]}"
