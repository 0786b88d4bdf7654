#!/usr/bin/env python3
"""Checks that each folder of src/ includes only itself and the folders beneath it, and that only
src/os asks which system it is on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SRC = ROOT / "src"
LAYERS = ["base", "os", "runtime", "store", "cache", "pool", "budget", "heap", "buf", "monitor", "uring"]
# The atomics and the system's locks are one seam for the model checker.
SEAM = (SRC / "base/sync.h", SRC / "os/native.h")

CONDITION = re.compile(r"^ *# *(?:if|ifdef|ifndef|elif)\b(?:.*\\\n)*.*", re.MULTILINE)
SYSTEM = re.compile(r"_WIN\d|MINGW|CYGWIN|linux|APPLE|MACH|BSD|unix|ANDROID|GLIBC|__ELF|__has_include")
SYSTEM_HEADER = re.compile(r"^#include <(sys/.*|pthread\.h|unistd\.h|win.*)>", re.MULTILINE)


def layer_of(file: Path) -> str:
    return file.resolve().relative_to(SRC).parts[0]


def layering(file: Path) -> Iterator[str]:
    layer = layer_of(file)
    if layer not in LAYERS:
        yield f"{file} is in no layer"
        return
    for name in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
        header = (file.parent / name).resolve()
        if layer_of(header) not in LAYERS[: LAYERS.index(layer) + 1] and (file, header) != SEAM:
            yield f"{file} includes {name}, which is in a higher layer"
    if layer not in ("os", "uring"):
        for name in SYSTEM_HEADER.findall(file.read_text()):
            yield f"{file} includes <{name}>, which not every system has"


def conditions(file: Path) -> Iterator[str]:
    if SRC / "os" not in file.parents:
        for condition in CONDITION.findall(file.read_text()):
            if SYSTEM.search(condition):
                yield f"{file} has '{condition}', which belongs in src/os"


def problems() -> Iterator[str]:
    for file in sorted(SRC.rglob("*.[ch]")):
        yield from layering(file)
    for folder in ("src", "stress", "examples"):
        for file in sorted([*(ROOT / folder).rglob("*.[ch]"), *(ROOT / folder).rglob("*.[ch]pp")]):
            yield from conditions(file)


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
