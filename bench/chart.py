"""Draws the main suite as an SVG: a panel for each of weir's paths, and a bar for every cell.

A bar starts at the best peer's time, so a win goes left and a loss goes right. The background is
transparent and every colour is a middle tone, so one file suits light and dark pages."""

from html import escape
from math import log2

from suite import Ratio, Result

TEXT, WIN, LOSS = "#768390", "#2f81f7", "#e0823d"
LABELS, PANEL, TOP, ROW, GAP = 130, 200, 84, 12, 8
DOUBLING = 34  # the length of a bar that stands for twice, or half, the time
MOST_DOUBLINGS = 2  # a longer bar is cut short; its number is not
BOLD = 'font-weight="bold"'


def text(x: float, y: float, words: str, size: int, anchor: str, style: str = "") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" font-size="{size}" text-anchor="{anchor}"'
    return f"<text {f'{place} {style}'.strip()}>{escape(words)}</text>"


def bar(axis: float, y: float, ratio: float) -> list[str]:
    length = DOUBLING * min(abs(log2(ratio)), MOST_DOUBLINGS)
    lost = ratio > 1
    x, colour = (axis, LOSS) if lost else (axis - length, WIN)
    label = (axis + length + 3, "start") if lost else (x - 3, "end")
    return [
        f'<rect x="{x:.1f}" y="{y - 8:.0f}" width="{length:.1f}" height="9" fill="{colour}"/>',
        text(label[0], y, f"{ratio:.2f}", 10, label[1]),
    ]


def panel(result: Result, ratio: Ratio, axis: float, rows: dict[str, int]) -> list[str]:
    top = min(rows.values())
    ends = f'y1="{top - 12}" y2="{max(rows.values()) + 5}"'
    parts = [
        text(axis, top - 36, result.suite.label(ratio.contender), 13, "middle", BOLD),
        text(axis, top - 20, f"mean {result.mean(ratio):.2f}", 13, "middle"),
        f'<line x1="{axis:.0f}" x2="{axis:.0f}" {ends} stroke="{TEXT}"/>',
    ]
    for case in result.suite.cases:
        if cell := result.ratio(ratio, case):
            parts += bar(axis, rows[case.key], cell)
    return parts


def section(result: Result, top: int) -> tuple[list[str], int]:
    """One processor's panels, and where they end."""
    parts, rows, y = [], {}, top + TOP
    for name in dict.fromkeys(case.name for case in result.suite.cases):
        parts.append(text(8, y + 1, name, 12, "start", BOLD))
        for case in (case for case in result.suite.cases if case.name == name):
            parts.append(text(LABELS - 12, y, case.group, 10, "end"))
            rows[case.key] = y
            y += ROW
        y += GAP
    for index, ratio in enumerate(result.ratios):
        parts += panel(result, ratio, LABELS + (index + 0.5) * PANEL, rows)
    caption = f"{result.setup} The scale is logarithmic, and ends at 0.25 and 4."
    return [*parts, text(8, y + 6, caption, 11, "start")], y


def draw(results: list[Result]) -> str:
    title = "weir's time over the best peer's: faster to the left, slower to the right"
    parts, bottom = [text(8, 20, title, 15, "start", BOLD)], 0
    for result in results:
        more, bottom = section(result, bottom)
        parts += more
    width = LABELS + max(4, *(len(result.ratios) for result in results)) * PANEL + 8
    height = bottom + 14
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{TEXT}" '
        f'font-family="Helvetica, Arial, sans-serif">\n'
        f"<title>{escape(title)}</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )
