"""Keeps each processor's latest medians in results/, and writes every published figure from them.

Those are the full tables beside the medians, the chart, and whatever lies between
`<!-- bench: NAME -->` and `<!-- end -->` in the README and on the page on speed."""

import json
import re
from dataclasses import asdict
from pathlib import Path

import chart
import tables
from blocks import BLOCKS, Record, newest
from programs import BENCH, ROOT
from suite import BenchError, Result, Setup
from suites import all_suites
from tables import paragraph

RESULTS = BENCH / "results"
CHART = ROOT / "docs" / "performance.svg"
PAGES = [ROOT / "README.md", ROOT / "docs" / "performance.md"]
THREADS = 2  # the workloads' names depend on it


def recorded() -> Record:
    record: Record = {}
    for path in sorted(RESULTS.glob("*.json")):
        kept = json.loads(path.read_text())
        for suite in all_suites(THREADS):
            if entry := kept.get(suite.name):
                result = Result(suite, Setup(**entry["setup"]), entry["medians"])
                record.setdefault(result.setup.processor, {})[suite.name] = result
    return record


def keep(result: Result) -> None:
    """Replaces one suite's medians, with a line for each cell so that a diff can be read."""
    path = RESULTS / f"{result.setup.file_stem}.json"
    kept = json.loads(path.read_text()) if path.exists() else {}
    kept[result.suite.name] = {"setup": asdict(result.setup), "medians": result.medians}
    text = json.dumps(kept, indent=1, ensure_ascii=False)
    text = re.sub(r"\d+\.\d+(?=,?$)", lambda m: f"{float(m[0]):.6g}", text, flags=re.MULTILINE)
    RESULTS.mkdir(exist_ok=True)
    path.write_text(re.sub(r"\{[^{}]*\}", lambda m: " ".join(m[0].split()), text) + "\n")


def with_blocks(page: str, record: Record) -> str:
    def block(found: re.Match[str]) -> str:
        if found[1] not in BLOCKS:
            raise BenchError(f"no block is called '{found[1]}'; there are: {', '.join(BLOCKS)}")
        text = BLOCKS[found[1]](record) or "Not measured: run `./dev bench all --record`."
        return f"<!-- bench: {found[1]} -->\n{text}\n<!-- end -->"

    return re.sub(r"<!-- bench: (\w+) -->\n.*?<!-- end -->", block, page, flags=re.DOTALL)


def full_tables(processor: str, results: dict[str, Result]) -> str:
    parts = [
        f"# Benchmark results: {processor}",
        paragraph(
            "`./dev bench all --record` writes this file. [Performance](../../docs/performance.md) "
            "gives the method. Figures are medians, and a ratio below 1 is a win. A figure marked "
            "`?` had no sample in which a line crossed between cores as it did for the others."
        ),
    ]
    for name, result in results.items():
        about = paragraph(f"{result.suite.about} Measured with {result.setup}")
        parts += [f"## {name}", about, tables.render(result, as_markdown=True)]
    return "\n\n".join(parts) + "\n"


def changes() -> dict[Path, str]:
    """The files that differ from what the record gives, and what they should hold."""
    record = recorded()
    files = {page: with_blocks(page.read_text(), record) for page in PAGES}
    for processor, results in record.items():
        stem = next(iter(results.values())).setup.file_stem
        files[RESULTS / f"{stem}.md"] = full_tables(processor, results)
    if mains := newest(record):
        files[CHART] = chart.draw(mains)
    return {p: text for p, text in files.items() if not p.exists() or p.read_text() != text}


def publish() -> None:
    for path, text in changes().items():
        path.write_text(text)


def check_published() -> None:
    if stale := ", ".join(path.name for path in changes()):
        raise BenchError(f"figures in {stale} differ from bench/results: run ./dev bench --publish")
