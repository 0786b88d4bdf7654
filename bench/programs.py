"""Builds the benchmark programs, and runs one of them for one measurement."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from suites import Case, Contender

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 120

Sample = dict[str, float]


class BenchError(Exception):
    """Something that the user can put right, said in full by its message."""


def execute(command: list[str], env: dict[str, str], timeout: int | None = None) -> str:
    """Returns what the command printed. Its chatter on stderr shows only if it fails."""
    try:
        done = subprocess.run(
            command, env=os.environ | env, timeout=timeout, capture_output=True, text=True
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchError(str(error)) from error
    if done.returncode:
        output = (done.stdout + done.stderr).strip()
        raise BenchError(f"{shlex.join(command)} failed with status {done.returncode}:\n{output}")
    return done.stdout


def build(compiler: str, programs: Iterable[str]) -> Path:
    """Returns the directory that holds the programs."""
    if not shutil.which(compiler):
        raise BenchError(f"no such compiler: {compiler}")
    directory = ROOT / "build" / f"bench-{Path(compiler).name}"
    if not (directory / "build.ninja").exists():
        options = ["-Dbench=true", "-Dstress=false", "-During=disabled"]
        execute(["meson", "setup", str(directory), str(ROOT), *options], {"CC": compiler})
    targets = [f"bench/bench-{program}" for program in sorted(set(programs))]
    execute(["ninja", "-C", str(directory), *targets], {})
    return directory / "bench"


def run(directory: Path, contender: Contender, case: Case, wrapper: Iterable[str] = ()) -> Sample:
    options = [f"{name}={value}" for name, value in (case.options | contender.options).items()]
    command = [*wrapper, str(directory / f"bench-{contender.program}"), case.workload, *options]
    env = {"BENCH_MALLOC": contender.malloc, "BENCH_DPDK_OPS": contender.dpdk_ops}
    lines = execute(command, env, TIMEOUT_SECONDS).splitlines()
    return {words[0]: float(words[1]) for words in map(str.split, lines) if len(words) == 2}
