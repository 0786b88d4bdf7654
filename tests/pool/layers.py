#!/usr/bin/env python3
"""Checks that each folder of src/ includes only itself and the folders beneath it, that only src/os
asks which system it is on, that a plain pool knows nothing of costly objects, and that no files call
each other in a circle. The argument is the static library."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SRC = ROOT / "src"
LAYERS = ["base", "os", "runtime", "store", "cache", "pool", "live", "upkeep", "budget", "heap", "buf", "arena", "monitor", "uring"]
# The atomics and the system's locks are one seam for the model checker.
SEAM = (SRC / "base/sync.h", SRC / "os/native.h")
# The only data that a lower layer may name: the tables through which a pool calls upkeep/, and the
# thread-local word, which a port locates.
SEAM_DATA = ("weir__upkeep", "weir__screen", "weir_thread_")

CONDITION = re.compile(r"^ *# *(?:if|ifdef|ifndef|elif)\b(?:.*\\\n)*.*", re.MULTILINE)
SYSTEM = re.compile(r"_WIN\d|MINGW|CYGWIN|linux|APPLE|MACH|BSD|unix|ANDROID|GLIBC|__ELF|__has_include")
SYSTEM_HEADER = re.compile(r"^#include <(sys/.*|pthread\.h|unistd\.h|win.*)>", re.MULTILINE)
UPKEEP = re.compile(r"\b((start_)?construct|validat\w*|back-?off\w*|ageing|lifetime|\w+_idle_ns|min_idle|leak_\w+)\b")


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


def upkeep_words(file: Path) -> Iterator[str]:
    if layer_of(file) in LAYERS[: LAYERS.index("upkeep")]:
        for word in UPKEEP.finditer(file.read_text()):
            yield f"{file} says '{word[0]}', which belongs in src/upkeep"


def circles(library: str) -> Iterator[str]:
    listing = subprocess.check_output(["nm", "-A", "-g", library], text=True)
    symbols = re.findall(r"([^:/]+)\.o:[0-9a-f ]* (\w) (weir\w+)$", listing, re.MULTILINE)
    homes = {name: file for file, kind, name in symbols if kind != "U" and name not in SEAM_DATA}
    calls: dict[str, set[str]] = {}
    for file, kind, name in symbols:
        if kind == "U" and name in homes:
            calls.setdefault(file, set()).add(homes[name])
    if "pool_drain.c" not in calls.get("pool_acquire.c", ()):
        yield f"nm shows no calls between the files of {library}"
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        yield "these call each other in a circle: " + " <- ".join(error.args[1])


def problems() -> Iterator[str]:
    yield from circles(sys.argv[1])
    for file in sorted(SRC.rglob("*.[ch]")):
        yield from layering(file)
        yield from upkeep_words(file)
    for folder in ("src", "stress", "examples"):
        for file in sorted([*(ROOT / folder).rglob("*.[ch]"), *(ROOT / folder).rglob("*.[ch]pp")]):
            yield from conditions(file)


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
