"""The generated parts of the README and of the page on speed. Tables have a column a processor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean

import tables
from suite import Case, Ratio, Result
from suites import ALLOCATORS, DPDKS, MODULE, PATHS, PEERS, WEIR, names
from tables import Table, fraction, markdown, number, paragraph

Record = dict[str, dict[str, Result]]  # by processor and suite

ABOUT_EQUAL = 0.03  # a smaller difference is within the noise of a mean


def measured(record: Record, suite: str) -> list[Result]:
    """A suite's result on each processor that has one, the newest version of weir first."""
    results = [results[suite] for results in record.values() if suite in results]
    return sorted(results, key=lambda result: result.setup.release, reverse=True)


def newest(record: Record) -> list[Result]:
    """The main suite, on the processors that have measured the newest version."""
    mains = measured(record, "main")
    return [main for main in mains if main.setup.version == mains[0].setup.version]


def lost_cells(result: Result, ratio: Ratio) -> list[tuple[float, Case]]:
    """The ratios above 1 and their cells, worst first."""
    cells = ((result.ratio(ratio, case) or 0, case) for case in result.suite.cases)
    return sorted((cell for cell in cells if round(cell[0], 2) > 1), key=lambda cell: -cell[0])


def in_words(ratio: float) -> str:
    """Completes "weir takes ... the other"."""
    if abs(ratio - 1) < ABOUT_EQUAL:
        return "about as long as"
    if ratio >= 1.5:
        return f"{ratio:.1f} times as long as"
    return f"{abs(ratio - 1):.0%} {'less' if ratio < 1 else 'more'} time than"


def summary(main: Result) -> str:
    def against_both(path: str) -> list[str]:
        means = (main.mean(Ratio(path, names(peers))) for peers in (ALLOCATORS, DPDKS))
        return [in_words(mean) for mean in means if mean]

    allocators, dpdk = against_both(WEIR.name)
    text = (
        f"On the {main.setup.processor}, an acquire and a release in weir {main.setup.version} "
        f"take {allocators} in the fastest allocator (mimalloc, gperftools or jemalloc), and "
        f"{dpdk} in DPDK's mempool, which checks nothing."
    )
    if in_module := against_both(MODULE.name):
        text += (
            f" Called from a shared object, they take {in_module[0]} in the fastest allocator, "
            f"and {in_module[1]} in DPDK."
        )
    text += f" These are means over {len(main.suite.cases)} cases: seven workloads at four sizes."
    if not (lost := lost_cells(main, Ratio(WEIR.name, names(PEERS)))):
        return text + " No peer is faster than `weir_acquire` in any of them."
    worst, case = lost[0]
    return text + (
        f" Some peer is faster than `weir_acquire` in {len(lost)} of them. At worst ({case.key}), "
        f"weir takes {in_words(worst)} that peer."
    )


def headline(record: Record) -> str:
    current = newest(record)
    older = [
        f"The {main.setup.processor} was last measured with weir {main.setup.version}."
        for main in measured(record, "main")[len(current) :]
    ]
    texts = [*map(summary, current), " ".join(older)]
    return "\n\n".join(paragraph(text) for text in texts if text)


@dataclass(frozen=True)
class Row:
    words: list[str]
    suite: str
    cell: Callable[[Result], str]  # empty if the result lacks the figure


def side_by_side(record: Record, heading: list[str], rows: Iterable[Row]) -> str:
    """A column's heading names the newest version in it, and a cell of an older one says so."""
    rows = list(rows)
    table: Table = [list(heading), *(list(row.words) for row in rows)]
    for processor in by_age(record):
        results = [record[processor].get(row.suite) for row in rows]
        cells = [row.cell(result) if result else "" for row, result in zip(rows, results)]
        setups = [result.setup for result, cell in zip(results, cells) if result and cell]
        if not setups:
            continue
        version = max(setups, key=lambda setup: setup.release).version
        table[0].append(f"{processor}, weir {version}")
        for line, result, cell in zip(table[1:], results, cells):
            if result and cell and result.setup.version != version:
                cell += f", in weir {result.setup.version}"
            line.append(cell or "not measured")
    return markdown(table, len(heading)) if len(table[0]) > len(heading) else ""


def by_age(record: Record) -> list[str]:
    """The processors, the one that has measured the newest version first."""

    def release(processor: str) -> list[int]:
        return max(result.setup.release for result in record[processor].values())

    return sorted(record, key=release, reverse=True)


def ratio_row(
    words: list[str], suite: str, contender: str, against: str = "", workload: str = ""
) -> Row:
    """A mean over the suite or one of its workloads, against whom the suite sets it by default."""

    def cell(result: Result) -> str:
        ratios = [r for r in result.suite.ratios if r.contender == contender]
        ratio = Ratio(contender, (against,)) if against else ratios[0]
        cases = [case for case in result.suite.cases if workload in ("", case.name)]
        if not cases:
            raise KeyError(f"{suite} has no workload '{workload}'")
        worst = max(result.ratio(ratio, case) or 0 for case in cases)
        mean = fraction(result.mean(ratio, cases))
        return f"{mean} (worst {fraction(worst)})" if mean and len(cases) > 1 else mean

    return Row(words, suite, cell)


def figure_row(
    words: str, suite: str, contender: str, case: str, key: str = "", divisor: float = 1
) -> Row:
    def cell(result: Result) -> str:
        value = result.value(contender, {c.key: c for c in result.suite.cases}[case], key)
        return number(value and value / divisor)

    return Row([words], suite, cell)


def paths(record: Record) -> str:
    def row(path: str, label: str) -> Row:
        def cell(main: Result) -> str:
            ratio = Ratio(path, names(PEERS))
            mean = fraction(main.mean(ratio))
            lost = len(lost_cells(main, ratio))
            return mean and f"{mean} (slower in {lost} of {len(main.suite.cases)})"

        return Row([label], "main", cell)

    rows = (row(path.name, path.label) for path in PATHS)
    return side_by_side(record, ["time over the best peer's"], rows)


def workloads(record: Record) -> str:
    parts = []
    for main in measured(record, "main"):
        table = [line[:-1] for line in tables.means(main, by_group=False)]
        table[0][0] = f"{main.setup.processor}, weir {main.setup.version}"
        for line, ratio in zip(table[1:], main.ratios):
            line[0] = main.suite.label(ratio.contender)
        parts.append(markdown(table))
    return "\n\n".join(parts)


def instructions(record: Record) -> str:
    def row(name: str, label: str) -> Row:
        return figure_row(label, "instructions", name, "pair")

    rows = (row(c.name, c.label) for c in [*PATHS, DPDKS[1], ALLOCATORS[0]])
    return side_by_side(record, ["instructions"], rows)


def pools(record: Record) -> str:
    default, mutex, dpdk = "a default pool", "an array under a mutex", "DPDK's bulk calls"
    rows = [
        ratio_row(["an unchecked pool", default], "variants", "weir-unchecked"),
        ratio_row(["an unbounded pool", default], "variants", "weir-unbounded"),
        ratio_row(["eight pools in turn", "one pool"], "variants", "weir-eight"),
        ratio_row(["built by clang", "built by gcc"], "variants", "weir-clang"),
        ratio_row(["checked calls of 32 objects", dpdk], "bulk", "weir"),
        ratio_row(["unchecked calls of 32 objects", dpdk], "bulk", "unchecked"),
        ratio_row(["a pool of 32, at its capacity", mutex], "capacity", "weir"),
        ratio_row(["a failing acquire", mutex], "capacity", "weir", workload="spent/1"),
        ratio_row(["`prototype`", "an acquire and an assignment"], "prototype", "weir", "assigned"),
        ratio_row(["`prototype`", "glibc malloc and an assignment"], "prototype", "weir", "glibc"),
        ratio_row(["a pooled zlib stream", "a new one"], "making", "weir", "glibc"),
        ratio_row(["waiting for an object", "a condition variable"], "waiting", "weir"),
    ]
    return side_by_side(record, ["the time of", "over that of"], rows)


def cliffs(record: Record) -> str:
    def row(what: str, ordinary: str, case: str) -> Row:
        return ratio_row([what, ordinary], "cliffs", "weir", workload=case)

    rows = [
        *(
            row(f"the {n}th thread to use a {kind}", "the first", f"{kind}/{n}th thread")
            for kind in ("pool", "heap")
            for n in (100, 300)
        ),
        row("the 200th pool", "the first", "200th pool"),
        row("a heap after a trim", "one that was not trimmed", "trimmed heap"),
    ]
    return side_by_side(record, ["the time of", "over that of"], rows)


def fence(record: Record) -> str:
    rows = [
        figure_row("weir, with no heavy fence", "fence", "fenced", "pair"),
        figure_row("weir, with one", "fence", "weir", "pair"),
        figure_row("glibc malloc and free", "fence", "glibc", "pair"),
    ]
    return side_by_side(record, ["ns for one acquire and release"], rows)


def memory(record: Record) -> str:
    def pool(words: str, case: str, key: str, divisor: int = 1024) -> Row:
        return figure_row(words, "footprint", "weir", case, key, divisor)

    rows = [
        figure_row("bytes for an object of 64", "memory", "weir", "64 B"),
        figure_row("the same, in a compact pool", "memory", "compact", "64 B"),
        pool("KiB for an empty pool", "empty pools", "resident"),
        pool("KiB for each of 100,000 pools of 16 such objects", "small pools", "resident"),
        pool("KiB of address space for each of those", "small pools", "addresses"),
        pool("mappings that those add in all", "small pools", "mappings", 1),
        figure_row("bytes for each of 100,000 accounts", "tenants", "weir", "100,000 accounts"),
    ]
    return side_by_side(record, ["memory"], rows)


def buffers(record: Record) -> str:
    evbuffer = "libevent's evbuffer"
    rows = [
        ratio_row(["buffers under a budget", "malloc and an atomic count"], "buffers", "budget"),
        ratio_row(["chains under a budget", evbuffer], "chains", "budget"),
        ratio_row(["filling and parsing a chain", evbuffer], "parsing", "weir"),
    ]
    return side_by_side(record, ["the time of", "over that of"], rows)


def accounts(record: Record) -> str:
    rows = [
        figure_row("one thread, no account", "accounts", "weir-plain", "limit/1"),
        figure_row("one thread, through an account", "accounts", "weir", "limit/1"),
        figure_row("two threads, no account", "accounts", "weir-plain", "parent/2"),
        figure_row("two threads, accounts with one parent", "accounts", "weir", "parent/2"),
        figure_row("640 threads, accounts with one parent", "family", "weir", "parent/640"),
        figure_row("the same inside a pthread mutex", "family", "weir-mutex", "parent/640"),
        figure_row("a turn at one block, among 10 that wait", "turns", "weir", "10 waiters"),
        figure_row("the same among 10,000", "turns", "weir", "10,000 waiters"),
    ]
    return side_by_side(record, ["ns to acquire and release a buffer"], rows)


def each_case(record: Record, suite: str) -> list[Case]:
    return [case for result in measured(record, suite)[:1] for case in result.suite.cases]


def heap(record: Record) -> str:
    rows = [ratio_row([c.name], "heap", "weir", workload=c.name) for c in each_case(record, "heap")]
    rows.append(ratio_row(["mean"], "heap", "weir"))
    return side_by_side(record, ["time over the best allocator's"], rows)


def lua(record: Record) -> str:
    def row(case: Case) -> Row:
        def cell(result: Result) -> str:
            shares = (result.value("weir", case, key) for key in ("first", "second", "resident"))
            return " / ".join(f"{share:.0%}" for share in shares if share)

        return Row([case.name], "lua", cell)

    heading = ["first fill / second fill / peak memory"]
    return side_by_side(record, heading, map(row, each_case(record, "lua")))


def every_figure(record: Record, suite: str, heading: str) -> str:
    """A row for each contender in each case."""
    rows = (
        figure_row(f"{case.name}: {contender.label}", suite, contender.name, case.key)
        for result in measured(record, suite)[:1]
        for case in result.suite.cases
        for contender in result.suite.contenders
    )
    return side_by_side(record, [heading], rows)


def arenas(record: Record) -> str:
    return every_figure(record, "arenas", "ns for each allocation")


def libraries(record: Record) -> str:
    def row(name: str, cases: list[Case]) -> Row:
        def cell(result: Result) -> str:
            time = result.mean(result.suite.ratios[0], cases)
            memory = [
                own / peer
                for case in cases
                if (own := result.value("weir", case, "resident"))
                and (peer := result.value("mimalloc", case, "resident"))
            ]
            return f"{fraction(time)} / {fraction(geometric_mean(memory))}" if memory else ""

        return Row([name], "libraries", cell)

    every = list(each_case(record, "libraries"))
    rows = [*(row(case.name, [case]) for case in every), row("mean", every)]
    heading = ["time over the best allocator's / peak memory over mimalloc's"]
    return side_by_side(record, heading, rows)


def walks(record: Record) -> str:
    rows = (
        figure_row(f"{case.name}: {walker.label}", "walk", walker.name, case.key, divisor=1e6)
        for result in measured(record, "walk")[:1]
        for case in result.suite.cases
        for walker in result.suite.contenders
    )
    return side_by_side(record, ["ms for a walk over 1,000,000 slots"], rows)


def cpp(record: Record) -> str:
    cases = dict.fromkeys(case.name for case in each_case(record, "cpp"))
    rows = (ratio_row([name], "cpp", "weir", workload=name) for name in cases)
    return side_by_side(record, ["time over mimalloc's"], rows)


def frames(record: Record) -> str:
    rows = (
        figure_row(f"{name}, {words}", "frame", name, "frame loop", key)
        for key, words in (("median", "median"), ("p99", "99th percentile"))
        for name in ("weir", "mimalloc")
    )
    return side_by_side(record, ["ms for a frame"], rows)


def engines(record: Record) -> str:
    rows = [
        ratio_row(["the frame loop, over mimalloc's"], "frame", "weir", workload="frame loop"),
        ratio_row(["the same in a plugin"], "frame", "weir-plugin", workload="frame loop"),
        ratio_row(["20,000 waits, over a mutex's"], "frame", "weir", workload="20,000 waits"),
        ratio_row(["compiling `pool.hpp`, over `<memory>`"], "header", "weir"),
    ]
    return side_by_side(record, ["time"], rows)


def entities(record: Record) -> str:
    return every_figure(record, "entities", "ns for each entity")


def machines(record: Record) -> str:
    table: Table = [["full tables", "measured", "peers left out"]]
    for processor in by_age(record):
        results = record[processor]
        setups = list(dict.fromkeys(result.setup for result in results.values()))
        main = results.get("main")
        absent = [peer.label for peer in PEERS if main and peer.name not in main.medians]
        link = f"[{processor}](../bench/results/{setups[0].file_stem}.md)"
        table.append([link, " Also ".join(map(str, setups)), "; ".join(absent) or "none"])
    return markdown(table, text_columns=3)


BLOCKS: dict[str, Callable[[Record], str]] = {
    block.__name__: block
    for block in (headline, paths, workloads, instructions, pools, cliffs, fence, memory)
    + (buffers, accounts, heap, libraries, lua, arenas, walks, cpp, frames, engines, entities)
    + (machines,)
}
