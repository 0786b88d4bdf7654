#!/usr/bin/env python3
"""Runs the example server under wrk on loopback, and prints a table for both back ends."""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

BACKENDS = ("epoll", "io_uring")
WRK_SCRIPT = Path(__file__).with_name("wrk.lua")


class Workload(NamedTuple):
    name: str
    connections: int
    body_bytes: int  # echoed; 0 for a plain GET


class Result(NamedTuple):
    requests_per_second: float
    p99_ms: float
    peak_mib: float


class Unavailable(Exception):
    """The build or the system does not have this back end."""


WORKLOADS = (
    Workload("GET", 64, 0),
    Workload("GET", 1000, 0),
    Workload("echo 64 KiB", 64, 64 * 1024),
    Workload("echo 64 KiB", 1000, 64 * 1024),
)


def run_wrk(port: str, workload: Workload, args: argparse.Namespace) -> tuple[float, float]:
    """Returns requests a second, and the 99th percentile in milliseconds."""
    command = ["wrk", f"-t{args.threads}", f"-c{workload.connections}", f"-d{args.seconds}s"]
    command += ["--timeout", "30s", "-s", str(WRK_SCRIPT), f"http://127.0.0.1:{port}/"]
    command += ["--", str(workload.body_bytes)]
    wrk = subprocess.run(command, capture_output=True, text=True, timeout=args.seconds + 60)
    found = re.search(r"^result (\S+) (\S+) errors 0$", wrk.stdout, re.MULTILINE)
    if not found:
        sys.exit(f"wrk failed, or some requests did:\n{wrk.stdout}{wrk.stderr}")
    return float(found[1]), float(found[2])


def peak_resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(backend: str, workload: Workload, args: argparse.Namespace) -> Result:
    """Runs one workload against a fresh server."""
    command = [args.server, "--backend", backend, "--port", "0", "--threads", str(args.threads)]
    command += ["--budget", args.budget, "--connections", str(workload.connections)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            assert server.stdout
            greeting = server.stdout.readline().strip()
            if "unavailable" in greeting:
                raise Unavailable(greeting)
            if not greeting.startswith("listening"):
                sys.exit(greeting)
            rate, p99 = run_wrk(greeting.split()[-1], workload, args)
            result = Result(rate, p99, peak_resident_mib(server.pid))
        finally:
            server.terminate()
        farewell = server.stdout.read()
    if server.returncode != 0:
        sys.exit(f"the server exited with {server.returncode}: {farewell}")
    return result


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    half_the_cores = min(max(len(os.sched_getaffinity(0)) // 2, 1), 64)
    parser.add_argument("server", help="weir-server, as in BUILD/examples/server/weir-server")
    parser.add_argument("--seconds", type=positive, default=3, help="for each run")
    parser.add_argument("--runs", type=positive, default=3, help="to take the median of")
    parser.add_argument(
        "--threads", type=positive, default=half_the_cores, help="for the server, and for wrk"
    )
    parser.add_argument("--budget", default="8M", help="the server's, in bytes")
    args = parser.parse_args()
    for program in (args.server, "wrk"):
        if not shutil.which(program):
            parser.error(f"cannot find the program {program}")
    return args


def main() -> None:
    args = parse_args()
    backends = list(BACKENDS)
    print(
        f"Medians of {args.runs} interleaved runs of {args.seconds} s; budget {args.budget}; "
        f"threads: {args.threads} in the server and {args.threads} in wrk.\n\n"
        "| workload    | connections | back end | requests/s | 99th, ms | peak MiB |\n"
        "|-------------|------------:|----------|-----------:|---------:|---------:|",
        flush=True,
    )
    for workload in WORKLOADS:
        results: dict[str, list[Result]] = {backend: [] for backend in backends}
        for backend in backends * args.runs:
            try:
                if backend in backends:
                    results[backend].append(measure(backend, workload, args))
            except Unavailable as reason:
                print(f"skipping {backend}: {reason}", file=sys.stderr)
                backends.remove(backend)
        for backend in backends:
            rate, p99, peak = map(statistics.median, zip(*results[backend]))
            print(
                f"| {workload.name:11} | {workload.connections:11,} | {backend:8} "
                f"| {rate:10,.0f} | {p99:8.2f} | {peak:8.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
