#!/usr/bin/env python3
"""Checks that each folder of src/ includes only itself and the folders beneath it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["base", "os", "runtime", "store", "cache", "pool", "budget", "heap", "buf", "monitor", "uring"]


def problems(src: Path) -> Iterator[str]:
    for file in sorted(src.rglob("*.[ch]")):
        if file.parent.name not in LAYERS:
            yield f"{file} is in no layer"
            continue
        for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            layer = (file.parent / name).resolve().parent.name
            if layer not in LAYERS[: LAYERS.index(file.parent.name) + 1]:
                yield f"{file} includes {name}, which is in a higher layer"


if __name__ == "__main__":
    found = list(problems(Path(__file__).resolve().parents[2] / "src"))
    sys.exit("\n".join(found) or 0)
