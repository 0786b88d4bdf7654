#!/usr/bin/env python3
"""Checks that each file in src/ includes only lower layers, in the order of the meson.build files.

A header without a source file of its own counts as part of whatever includes it.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Beneath every layer.
BASE = {"base", "tuning", "sync", "os"}
# All that the layers in subdirectories may use of the pool's, besides its public headers.
SHARED = BASE | {"annotate", "memory", "thread", "registry", "waiters"}


def layers(directory: Path) -> list[Path]:
    """The source files that a directory's meson.build lists, each once, as headers."""
    names = re.findall(r"'([\w/]+)\.c'", (directory / "meson.build").read_text())
    return list(dict.fromkeys(directory / f"{name}.h" for name in names))


def includes(file: Path, order: list[Path], seen: set[Path]) -> Iterator[Path]:
    for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
        header = (file.parent / name).resolve()
        if header not in seen:
            seen.add(header)
            yield header
            if header not in order:
                yield from includes(header, order, seen)


def problems(src: Path) -> Iterator[str]:
    order = [layer for path in sorted(src.rglob("meson.build"), key=lambda path: len(path.parts))
             for layer in layers(path.parent)]
    for file in sorted(src.rglob("*.[ch]")):
        layer = file.with_suffix(".h")
        if file.parent.name == "os" or file.stem in BASE:
            rank = -1
        elif layer in order:
            rank = order.index(layer)
        elif file.suffix == ".h":
            continue
        else:
            yield f"{file} is in no meson.build"
            continue
        for header in includes(file, order, set()):
            if header in order and order.index(header) > rank:
                yield f"{file} includes {header.name}, which is a higher layer"
            elif file.parent != src and header.parent == src and header.stem not in SHARED:
                yield f"{file} includes {header.name}, which is private to the pool"


if __name__ == "__main__":
    found = list(problems(Path(__file__).resolve().parents[2] / "src"))
    sys.exit("\n".join(found) or 0)
