"""Draws the main suite as an SVG: a panel of bars for each workload.

The background is transparent and every colour is a middle tone, so one file suits light and dark
pages, whatever the viewer's own colour scheme says."""

from html import escape

from programs import BenchError
from suites import GLIBC, PATHS, PEERS
from tables import Result, number

TEXT, OURS, THEIRS = "#768390", "#2f81f7", "#8b949e"
LABELS, PANEL, ROW, TOP, COLUMNS = 170, 230, 19, 54, 3
LONGEST_BAR = PANEL - 58
CUT = 3  # a bar longer than this many times the middle one is cut short, with a gap


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y - 11:.0f}" width="{length:.1f}" height="13" rx="2" fill="{colour}"/>'


def panel(x: float, y: float, title: str, bars: list[tuple[float, str]]) -> list[str]:
    values = sorted(value for value, _ in bars)
    full = min(values[-1], CUT * values[len(values) // 2])
    parts = [text(x, y, title, 'font-weight="bold" font-size="14"')]
    for value, colour in bars:
        y += ROW
        if not value:
            continue
        length = LONGEST_BAR * min(value / full, 1)
        if value > full:
            parts += [bar(x, y, length - 14, colour), bar(x + length - 10, y, 10, colour)]
        else:
            parts.append(bar(x, y, length, colour))
        parts.append(text(x + length + 5, y, number(value) if value < 1e4 else "10,000+"))
    return parts


def draw(result: Result, caption: str) -> str:
    rows = [c for c in [*PATHS, *PEERS, GLIBC] if c.name in result.samples]
    if not rows:
        raise BenchError("the chart needs an unbounded weir path or a peer")
    colours = [OURS if contender in PATHS else THEIRS for contender in rows]
    band = (len(rows) + 1) * ROW + 18
    title = "Nanoseconds to acquire and release a 64-byte object (shorter is faster)"
    parts = [text(8, 22, title, 'font-weight="bold" font-size="15"')]
    for index, case in enumerate(result.suite.cases):
        x, y = LABELS + index % COLUMNS * PANEL, TOP + index // COLUMNS * band
        values = [result.median(contender.name, case.name) or 0 for contender in rows]
        parts += panel(x, y, case.name, list(zip(values, colours)))
        if index % COLUMNS == 0:
            for row, contender in enumerate(rows, 1):
                style = f'fill="{OURS}" font-weight="bold"' if contender in PATHS else ""
                parts.append(
                    text(x - 8, y + row * ROW, contender.label, f'text-anchor="end" {style}')
                )
    width, height = LABELS + COLUMNS * PANEL, y + band + 4
    parts.append(
        text(
            8,
            height - 10,
            f"{caption} Each panel has its own scale; a broken bar runs off it.",
            'font-size="11"',
        )
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{TEXT}">\n'
        f"<title>{title}</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )
