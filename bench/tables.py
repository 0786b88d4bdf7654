"""Lays out a suite's medians and ratios as tables, for a terminal or in Markdown."""

from statistics import median_low
from textwrap import fill

from suite import Case, Figure, Ratio, Result

Table = list[list[str]]  # the first row is the heading


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 or not value else 1 if value >= 1 else 2}f}"


def fraction(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def paragraph(text: str) -> str:
    return fill(text, 100, break_on_hyphens=False, break_long_words=False)


def shown(result: Result, contender: str, case: Case, figure: Figure) -> str:
    value = result.value(contender, case, figure.key)
    if value is not None and figure.divisor == 1 and value == int(value):
        return f"{value:,.0f}"
    unlike = "?" if result.value(contender, case, "unlike") else ""
    return number(value and value / figure.divisor) + unlike


def crossing(result: Result, case: Case) -> str:
    times = [time for name in result.medians if (time := result.value(name, case, "crossing"))]
    return f"{median_low(times):.0f}" if times else ""


def in_group(result: Result, group: str) -> list[Case]:
    return [case for case in result.suite.cases if case.group == group]


def figure_tables(result: Result) -> list[Table]:
    """With many figures, a column for each. Otherwise a table for each, and a column a case."""
    suite = result.suite
    contenders = [c for c in suite.contenders if c.name in result.medians]
    if len(suite.figures) > 2:
        table = [["", *(figure.title for figure in suite.figures)]]
        for case in suite.cases:
            for c in contenders:
                words = [case.name] * (len(suite.cases) > 1) + [c.label] * (len(contenders) > 1)
                cells = [shown(result, c.name, case, figure) for figure in suite.figures]
                table.append([": ".join(words) or case.name, *cells])
        return [table]
    tables = []
    for figure in suite.figures:
        for group in suite.groups:
            cases = in_group(result, group)
            table = [[", ".join(filter(None, [figure.title, group])), *(c.name for c in cases)]]
            for c in contenders:
                table.append([c.label, *(shown(result, c.name, case, figure) for case in cases)])
            if any(crossings := [crossing(result, case) for case in cases]):
                table.append(["(ns for a line to cross cores)", *crossings])
            tables.append(table)
    return tables


def grid(result: Result, ratio: Ratio) -> Table:
    """One ratio in every cell: a row for each group."""
    suite = result.suite
    table = [[result.title(ratio), *(c.name for c in in_group(result, suite.groups[0])), "mean"]]
    for group in suite.groups:
        cases = in_group(result, group)
        cells = [fraction(result.ratio(ratio, case)) for case in cases]
        table.append([group, *cells, fraction(result.mean(ratio, cases))])
    return table


def means(result: Result, by_group: bool) -> Table:
    """Every ratio, as a mean over each group or else over each workload."""
    columns: dict[str, list[Case]] = {}
    for case in result.suite.cases:
        columns.setdefault(case.group if by_group else case.name, []).append(case)
    table = [["ratio of times", *columns, "mean"]]
    for ratio in result.ratios:
        cells = [fraction(result.mean(ratio, cases)) for cases in columns.values()]
        table.append([result.title(ratio), *cells, fraction(result.mean(ratio))])
    return table


def ratio_tables(result: Result) -> list[Table]:
    if not result.ratios:
        return []
    if len(result.suite.groups) == 1:
        return [means(result, False)]
    grids = [grid(result, ratio) for ratio in result.ratios]
    return [*grids, means(result, False), means(result, True)]


def plain(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in table
    )


def markdown(table: Table, text_columns: int = 1) -> str:
    rule = ["---" if i < text_columns else "--:" for i in range(len(table[0]))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [table[0], rule, *table[1:]])


def render(result: Result, as_markdown: bool) -> str:
    found = figure_tables(result) + ratio_tables(result)
    return "\n\n".join(markdown(table) if as_markdown else plain(table) for table in found)
