"""Keeps the recorded medians in results.json, and writes every published figure from them.

Those are the full tables in results.md, the chart, and whatever lies between `<!-- bench: NAME -->`
and `<!-- end -->` in the README and the pages of docs/."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from textwrap import fill

import chart
import scaling
import tables
from programs import BENCH, ROOT
from suite import BenchError, Ratio, Result
from suites import ALLOCATORS, IN_WEIR, WEIR, all_suites, names
from tables import Table, fraction, markdown, number

RECORD = BENCH / "results.json"
TABLES = BENCH / "results.md"
CHART = ROOT / "docs" / "performance.svg"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
THREADS = 2  # the workloads' names depend on it

Results = dict[str, Result]


class NotRecorded(Exception):
    pass


def need(results: Results, name: str) -> Result:
    """A suite that was recorded before one of weir's contenders joined it does not count."""
    result = results.get(name)
    if not result or any(
        c.origin == IN_WEIR and c.name not in result.medians for c in result.suite.contenders
    ):
        raise NotRecorded(name)
    return result


def paragraph(text: str) -> str:
    return fill(text, 100, break_on_hyphens=False, break_long_words=False)


def render(result: Result, as_markdown: bool) -> str:
    if result.suite.name == scaling.SUITE.name:
        found = scaling.tables(result)
    else:
        found = tables.figure_tables(result) + tables.ratio_tables(result)
    return "\n\n".join(markdown(table) if as_markdown else tables.plain(table) for table in found)


def lost_cells(result: Result, ratio: Ratio) -> list[tuple[float, str]]:
    """The ratios above 1 and their cells, worst first."""
    cells = ((result.ratio(ratio, case) or 0, case.key) for case in result.suite.cases)
    return sorted((cell for cell in cells if round(cell[0], 2) > 1), reverse=True)


def headline(results: Results) -> str:
    main = need(results, "main")
    weir, compact, cache, unchecked = (fraction(main.mean(r)) for r in main.suite.ratios)
    lost = lost_cells(main, main.suite.ratios[0])
    count = len(main.suite.cases)
    allocators = fraction(main.mean(Ratio(WEIR.name, names(ALLOCATORS))))
    losses = f"is the slower in {len(lost)} of the {count} cells" if lost else "loses in no cell"
    if lost:
        losses += f", at worst taking {lost[0][0]:.2f} times as long ({lost[0][1]})"
    return paragraph(
        "Against the fastest of DPDK's mempool, mimalloc, gperftools and jemalloc in each of seven "
        f"workloads at four sizes, `weir_acquire` takes {weir} of the time, or {compact} in a "
        f"compact pool. An explicit cache takes {cache}, or {unchecked} without the checks. These "
        f"are geometric means. `weir_acquire` {losses}. Against the fastest of the allocators "
        f"alone it takes {allocators}."
    )


def machine(results: Results) -> str:
    main = need(results, "main")
    absent = [c.label for c in main.suite.contenders if c.name not in main.medians]
    without = f" Left out: {'; '.join(absent)}." if absent else ""
    return paragraph(f"Measured on {main.machine}{without}")


def paths(results: Results) -> str:
    main = need(results, "main")
    table = tables.means(main, by_group=False)
    table[0][0] = "time over the best peer's"
    table[0].append("cells lost")
    for row, ratio in zip(table[1:], main.ratios):
        row[0] = main.suite.label(ratio.contender)
        row.append(f"{len(lost_cells(main, ratio))} of {len(main.suite.cases)}")
    return markdown(table)


def others(results: Results) -> str:
    # The measure, what it is set against, its suite, the contender, and the workload or "" for all.
    measures = [
        ("an unbounded pool", "one bounded pool", "variants", "weir-unbounded", ""),
        ("eight pools in turn", "one bounded pool", "variants", "weir-eight", ""),
        ("built by clang", "gcc", "variants", "weir-clang", ""),
        ("checked calls of 32 objects", "DPDK's bulk calls", "bulk", "weir", ""),
        ("a pool of 32, at its capacity", "an array under a mutex", "capacity", "weir", ""),
        ("a failing acquire", "an array under a mutex", "capacity", "weir", "spent/1"),
        ("a `prototype` acquire", "glibc malloc, initialised", "making", "weir", "prototype"),
        ("a pooled zlib stream", "a new one", "making", "weir", "zlib streams"),
        ("waiting for an object", "a condition variable", "waiting", "weir", ""),
        ("buffers under a budget", "malloc and an atomic count", "buffers", "budget", ""),
        ("chains under a budget", "libevent's evbuffer", "chains", "budget", ""),
        ("filling and parsing a chain", "libevent's evbuffer", "parsing", "weir", ""),
    ]
    table: Table = [["measure", "against", "ratio of times", "in the worst cell"]]
    for measure, against, suite, contender, workload in measures:
        result = need(results, suite)
        ratio = next(r for r in result.suite.ratios if r.contender == contender)
        cases = [case for case in result.suite.cases if workload in ("", case.name)]
        worst = max(result.ratio(ratio, case) or 0 for case in cases)
        cells = [fraction(result.mean(ratio, cases)), fraction(worst) if len(cases) > 1 else ""]
        table.append([measure, against, *cells])
    return markdown(table, text_columns=2)


def footprint(results: Results) -> str:
    pools = need(results, "footprint").medians["weir"]
    objects = need(results, "memory").medians
    default, compact = (objects[name]["64 B"]["bytes"] for name in ("weir", "compact"))
    empty, small = pools["empty pools"], pools["small pools"]
    return paragraph(
        f"An object of 64 bytes takes {default:.0f} bytes of memory, or {compact:.0f} in a compact "
        f"pool. An empty pool takes {number(empty['resident'] / 1024)} KiB. In a process with "
        f"{small['pools']:,.0f} pools of 16 such objects, each takes "
        f"{number(small['resident'] / 1024)} KiB of memory and {number(small['addresses'] / 1024)} "
        f"KiB of address space, and together they add {small['mappings']:,.0f} mappings."
    )


def scale(results: Results) -> str:
    def named(chosen: list[scaling.Row]) -> str:
        calls = list(dict.fromkeys(row.call for row in chosen))
        return f" ({'; '.join(calls[:4] + ['and others'] * (len(calls) > 4))})" if calls else ""

    rows = scaling.rows(need(results, "scaling"), "weir")
    grow, stall = [r for r in rows if r.grows], [r for r in rows if r.stalls]
    longest = max(rows, key=lambda row: row.longest_hold)
    return paragraph(
        f"Of {len(rows)} combinations of a call and a thing to have many of, the cost for the work "
        f"asked grows more than {scaling.MOST_GROWTH}-fold in {len(grow) or 'none'}{named(grow)}. "
        f"A lock is held for over a millisecond in {len(stall) or 'none'}{named(stall)}. The "
        f"longest hold is {number(longest.longest_hold / 1e6)} ms: {longest.call}, among "
        f"{longest.scene}."
    )


def walks(results: Results) -> str:
    return markdown(tables.figure_tables(need(results, "walk"))[0])


def cpp(results: Results) -> str:
    result = need(results, "cpp")
    table = tables.grid(result, result.suite.ratios[0])
    table[0][0] = "time over mimalloc's"
    return markdown(table)


def frames(results: Results) -> str:
    result = need(results, "frame")
    table: Table = [["ms a frame", "median", "99th percentile"]]
    for name in ("weir", "mimalloc"):
        times = (result.value(name, result.suite.cases[0], key) for key in ("median", "p99"))
        table.append([name, *map(number, times)])
    return markdown(table)


def heap(results: Results) -> str:
    result = need(results, "heap")
    table = tables.grid(result, result.suite.ratios[0])
    table[0][0], table[1][0] = "time over the best peer's", "`weir_alloc` and `weir_free`"
    return markdown(table)


def lua(results: Results) -> str:
    return markdown([row[:-1] for row in tables.figure_tables(need(results, "lua"))[0]])


def accounts(results: Results) -> str:
    times, sizes = need(results, "accounts"), need(results, "tenants")

    def extra(name: str) -> str:
        through, without = (times.medians[c][name]["ns"] for c in ("weir", "weir-plain"))
        return f"{through - without:.0f}"

    return paragraph(
        f"An account adds {extra('limit/1')} ns to an acquire and its release, or "
        f"{extra('parent/2')} ns while two threads share a parent. Each of 100,000 takes "
        f"{sizes.medians['weir']['100,000 accounts']['bytes']:.0f} bytes."
    )


BLOCKS: dict[str, Callable[[Results], str]] = {
    block.__name__: block
    for block in (headline, machine, paths, others, footprint, scale, walks, cpp, frames)
    + (heap, lua, accounts)
}


def with_blocks(page: str, results: Results) -> str:
    def block(found: re.Match[str]) -> str:
        if found[1] not in BLOCKS:
            raise BenchError(f"no block is called '{found[1]}'; there are: {', '.join(BLOCKS)}")
        try:
            text = BLOCKS[found[1]](results)
        except NotRecorded as suite:
            text = f"Not recorded: run `./dev bench {suite} --record`."
        return f"<!-- bench: {found[1]} -->\n{text}\n<!-- end -->"

    return re.sub(r"<!-- bench: (\w+) -->\n.*?<!-- end -->", block, page, flags=re.DOTALL)


def full_tables(results: Results) -> str:
    parts = [
        "# Benchmark results",
        paragraph(
            "`./dev bench all --record` writes this file. [Performance](../docs/performance.md) "
            "gives the method. Figures are medians, and a ratio below 1 is a win. A figure marked "
            "`?` had no sample in which a line crossed between cores as it did for the others."
        ),
    ]
    for name, result in results.items():
        about = paragraph(f"{result.suite.about} Measured on {result.machine}")
        parts += [f"## {name}", about, render(result, as_markdown=True)]
    return "\n\n".join(parts) + "\n"


def recorded() -> Results:
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    return {
        suite.name: Result(suite, record[suite.name]["machine"], record[suite.name]["medians"])
        for suite in [*all_suites(THREADS), scaling.SUITE]
        if suite.name in record
    }


def keep(result: Result) -> None:
    """Replaces one suite's medians, with a line for each cell so that a diff can be read."""
    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    record[result.suite.name] = {"machine": result.machine, "medians": result.medians}
    text = json.dumps(record, indent=1, ensure_ascii=False)
    text = re.sub(r"\d+\.\d+(?=,?$)", lambda m: f"{float(m[0]):.6g}", text, flags=re.MULTILINE)
    RECORD.write_text(re.sub(r"\{[^{}]*\}", lambda m: " ".join(m[0].split()), text) + "\n")


def changes() -> dict[Path, str]:
    """The files that differ from what the record gives, and what they should hold."""
    results = recorded()
    files = {page: with_blocks(page.read_text(), results) for page in PAGES}
    files[TABLES] = full_tables(results)
    if "main" in results:
        files[CHART] = chart.draw(results["main"])
    return {p: text for p, text in files.items() if not p.exists() or p.read_text() != text}


def publish() -> None:
    for path, text in changes().items():
        path.write_text(text)


def check_published() -> None:
    if stale := ", ".join(path.name for path in changes()):
        raise BenchError(f"figures in {stale} differ from results.json: run ./dev bench --publish")
