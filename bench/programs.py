"""Builds the benchmark programs, and runs one of them for one measurement.

Meson builds those whose libraries are this tree's or the system's. The rest get a Ninja file of
their own: the newer peers in build/peers, and the programs of other builds of weir."""

import os
import re
import resource
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from suite import BenchError, Case, Contender, Options, Sample

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
PEERS = ROOT / "build" / "peers"
TIMEOUT_SECONDS = 120
UNSUPPORTED = 77  # the exit status of unsupported()

# As meson.build has them.
FLAGS = "-std=gnu11 -O2 -D_GNU_SOURCE -pthread"
BENCH_FLAGS = "-fno-plt -falign-functions=64"
HOST = Contender("host", "loads a module", "host")
WORKLOADS = ["throughput.c", "latency.c"]

# program: its macro, and its library in build/peers
NEWER_PEERS = {
    "mimalloc3": ("-DMIMALLOC", "libmimalloc.so"),
    "gperftools2.18": ("-DGPERFTOOLS", "libtcmalloc_minimal.so"),
}
NEWER_PEERS |= {f"sizes-{name}": peer for name, peer in NEWER_PEERS.items()}
# program: its sources, and its arguments
WEIR_PROGRAMS: dict[str, tuple[list[str], list[str]]] = {
    "weir": (WORKLOADS, ['-DCONTENDER="contenders/weir.h"', "-DEIGHT_POOLS"]),
    "cache": (WORKLOADS, ['-DCONTENDER="contenders/weir.h"', "-DEXPLICIT"]),
    "module.so": (WORKLOADS, ['-DCONTENDER="contenders/weir.h"', "-shared", "-fPIC"]),
    "features-glibc": (["features.c"], ["-lz"]),
    "buffers-glibc": (["buffers.c"], ["-levent_core"]),
    "parsing-glibc": (["parsing.c"], ["-levent_core"]),
    "costly": (["costly.c"], []),
    "sizes-weir": (WORKLOADS, ['-DCONTENDER="contenders/sizes.h"', "-DHEAP"]),
    "lua": (["lua.c"], ["-I/usr/include/lua5.4", "-llua5.4"]),
    "libraries-weir": (
        [f"libraries/{path.name}" for path in sorted(BENCH.glob("libraries/*.c"))],
        ["-DON_WEIR", "-I/usr/include/lua5.4", "-I/usr/include/libxml2", "-llua5.4", "-lsqlite3"]
        + ["-lzstd", "-lxml2", "-lcurl", "-ljansson", "-lz"],
    ),
    "accounts": (["accounts.c"], []),
    "walks": (["walks.c"], []),
    "footprint": (["footprint.c"], []),
    "cliffs": (["cliffs.c"], []),
}


@dataclass(frozen=True)
class Other:
    """Another build of weir: its headers, and its shared library or the sources of one."""

    name: str
    include: Path
    files: list[Path]
    macros: list[str]  # as -DNAME, for the sources and the workloads


def execute(command: list[str], env: dict[str, str], timeout: int | None = None) -> str:
    """Returns what the command printed. Its chatter on stderr shows only if it fails."""
    try:
        done = subprocess.run(
            command, env=os.environ | env, timeout=timeout, capture_output=True, text=True
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(str(error)) from error
    if done.returncode not in (0, UNSUPPORTED):
        output = (done.stdout + done.stderr).strip()
        raise BenchError(f"{shlex.join(command)} failed with status {done.returncode}:\n{output}")
    return done.stdout


def time_header(header: str, standard: int) -> Sample:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    flags = [f"-std=c++{standard}", f"-I{ROOT / 'include'}", "-fsyntax-only", "-xc++"]
    execute(["g++", *flags, "-include", header, os.devnull], {"CCACHE_DISABLE": "1"})
    return {"ms": (spent() - before) * 1000}


def is_module(contender: Contender) -> bool:
    return contender.program.endswith(".so")


def is_available(contender: Contender) -> bool:
    if contender.program == "entities-entt":
        return (PEERS / "include" / "entt").exists()
    peer = NEWER_PEERS.get(contender.program)
    return not peer or (PEERS / "lib" / peer[1]).exists()


def ninja_step(output: Path, inputs: list[Path], include: Path, arguments: list[str]) -> str:
    def paths(files: Iterable[Path]) -> str:
        return " ".join(str(f).replace("$", "$$").replace(" ", "$ ") for f in files)

    headers = sorted([*BENCH.rglob("*.h"), *include.rglob("*.h")])
    quoted = shlex.join([f"-I{include}", *arguments]).replace("$", "$$")
    return f"build {paths([output])}: cc {paths(inputs)} | {paths(headers)}\n  args = {quoted}\n"


def program_step(
    output: Path, sources: list[str], include: Path, library: Path, arguments: list[str]
) -> str:
    inputs = [BENCH / source for source in [*sources, "harness.c", "team.c"]] + [library]
    linking = [f"-Wl,-rpath,{library.parent}", "-ldl"]
    return ninja_step(output, inputs, include, [*BENCH_FLAGS.split(), *arguments, *linking])


class Programs:
    def __init__(self, compiler: str, others: list[Other]) -> None:
        self.compiler = compiler
        self.others = {other.name: other for other in others}

    def directory(self, compiler: str = "") -> Path:
        return ROOT / "build" / f"bench-{Path(compiler or self.compiler).name}"

    def path(self, contender: Contender) -> Path:
        outside = contender.build or contender.program in NEWER_PEERS
        folder = Path("outside", contender.build) if outside else Path("bench")
        return self.directory(contender.compiler) / folder / f"bench-{contender.program}"

    def library(self, other: Other) -> Path:
        if other.files[0].suffix != ".c":
            return other.files[0]
        return self.directory() / "outside" / other.name / "libweir.so"

    def outside_steps(self, contender: Contender) -> list[str]:
        output = self.path(contender)
        if not contender.build:
            macro, name = NEWER_PEERS[contender.program]
            header = "sizes" if contender.program.startswith("sizes-") else "malloc"
            flags = [f'-DCONTENDER="contenders/{header}.h"', macro]
            return [program_step(output, WORKLOADS, PEERS / "include", PEERS / "lib" / name, flags)]
        other = self.others[contender.build]
        library = self.library(other)
        sources, flags = WEIR_PROGRAMS[contender.program]
        steps = [program_step(output, sources, other.include, library, flags + other.macros)]
        if library not in other.files:
            shared = ["-shared", "-fPIC", *other.macros]
            steps.append(ninja_step(library, other.files, other.include, shared))
        return steps

    def build_with_meson(self, compiler: str, contenders: list[Contender]) -> None:
        if not shutil.which(compiler):
            raise BenchError(f"no such compiler: {compiler}")
        directory = self.directory(compiler)
        if not (directory / "build.ninja").exists():
            options = ["-Dbench=true", "-Ddebug=false", "-Dstress=false", "-During=disabled"]
            compilers = {"CC": f"ccache {compiler}"}
            execute(["meson", "setup", str(directory), str(ROOT), *options], compilers)
        targets = {f"bench/bench-{contender.program}" for contender in contenders}
        execute(["ninja", "-C", str(directory), *sorted(targets)], {})

    def build(self, contenders: list[Contender]) -> None:
        contenders = contenders + [HOST] * any(map(is_module, contenders))
        outside = [c for c in contenders if c.build or c.program in NEWER_PEERS]
        by_compiler: dict[str, list[Contender]] = {}
        for contender in contenders:
            if contender.program and contender not in outside:
                by_compiler.setdefault(contender.compiler or self.compiler, []).append(contender)
        for compiler, theirs in by_compiler.items():
            self.build_with_meson(compiler, theirs)
        steps = dict.fromkeys(step for c in outside for step in self.outside_steps(c))
        if steps:
            directory = self.directory() / "outside"
            directory.mkdir(parents=True, exist_ok=True)
            rule = f"rule cc\n  command = {self.compiler} {FLAGS} $in $args -o $out\n"
            (directory / "build.ninja").write_text(rule + "".join(steps))
            execute(["ninja", "-C", str(directory)], {})

    def run_frame_loop(self, contender: Contender, options: Options) -> Sample:
        """It is an example, with a command line and a report of its own."""
        command = [str(self.path(contender))]
        for name, value in options.items():
            command += [str(value)] if name == "laps" else [f"--{name}", str(value)]
        printed = execute(command, {}, TIMEOUT_SECONDS)
        median, p99 = map(float, re.findall(r"([\d.]+) ms", printed))
        return {"median": median, "p99": p99}

    def run(self, contender: Contender, case: Case, wrapper: Iterable[str] = ()) -> Sample:
        """The sample is empty if the contender does not support the case."""
        if case.workload == "frame":
            return self.run_frame_loop(contender, case.options)
        if case.workload == "compile":
            return time_header(contender.workload, case.options["standard"])
        options = [f"{name}={value}" for name, value in (case.options | contender.options).items()]
        symbol, library = contender.origin
        if contender.build:
            library = str(self.library(self.others[contender.build]).parent)
        env = {
            "BENCH_SYMBOL": symbol,
            "BENCH_LIBRARY": library,
            "BENCH_DPDK_OPS": contender.dpdk_ops,
        }
        program = [self.path(HOST)] * is_module(contender) + [self.path(contender)]
        command = [*wrapper, *map(str, program), contender.workload or case.workload, *options]
        lines = execute(command, env, TIMEOUT_SECONDS).splitlines()
        return {words[0]: float(words[1]) for words in map(str.split, lines) if len(words) == 2}
