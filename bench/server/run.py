#!/usr/bin/env python3
"""Runs the example server under wrk on loopback, and prints a table for both back ends."""

import argparse
import os
import re
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from crowd import Crowd, Subscribers

BACKENDS = ("epoll", "io_uring")
WRK_SCRIPT = Path(__file__).with_name("wrk.lua")
CROWD_BUDGET = {"http": "3M", "https": "4M"}  # admits a crowd, and is little enough to spend
STALLED = 1000
STREAM_SECONDS = 4  # long enough for them to be shed
MOST_LEFT = 4 * 16 * 1024  # for each thread: the last clients had a block a stage for a moment


class Workload(NamedTuple):
    name: str
    connections: int
    path: str = "/"
    body_bytes: int = 0
    scheme: str = "http"
    crowd: int = 0  # clients that misbehave meanwhile, and spend the budget


class Result(NamedTuple):
    requests_per_second: float
    p99_ms: float
    worst_ms: float
    peak_mib: float


class Unavailable(Exception):
    """The build or the system does not have this back end."""


GET = Workload("GET", 64)
ECHO = Workload("echo 64 KiB", 64, "/echo", 64 * 1024)
METRICS = Workload("metrics", 64, "/metrics")
WORKLOADS = [
    *(w._replace(connections=n) for w in (GET, ECHO) for n in (64, 1000)),
    *(w._replace(scheme="https") for w in (GET, ECHO)),
    *(
        w._replace(connections=1, scheme=scheme, crowd=1000)
        for scheme in ("http", "https")
        for w in (GET, ECHO, METRICS)
    ),
]


def make_certificate(directory: str) -> str:
    """Returns the name of a file that holds it and its key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - "
    command += "-subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
    pem = Path(directory, "server.pem")
    pem.write_bytes(subprocess.run(command.split(), capture_output=True, check=True).stdout)
    return str(pem)


def budget_left(url: str, tls: ssl.SSLContext | None) -> int:
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))
    with opener.open(url + "/metrics", timeout=30) as reply:
        text = reply.read().decode()
    value = dict(re.findall(r'^weir_budget_(\w+)_bytes.name="buffers".* (\d+)$', text, re.M))
    return int(value["limit"]) - int(value["in_use"])


def run_wrk(url: str, workload: Workload, args: argparse.Namespace) -> tuple[float, float, float]:
    """Returns requests a second, and the 99th percentile and the worst in milliseconds."""
    threads = min(args.threads, workload.connections)
    command = ["wrk", f"-t{threads}", f"-c{workload.connections}", f"-d{args.seconds}s"]
    command += ["--timeout", "30s", "-s", str(WRK_SCRIPT), url + workload.path]
    command += ["--", str(workload.body_bytes)]
    wrk = subprocess.run(command, capture_output=True, text=True, timeout=args.seconds + 60)
    found = re.search(r"^result (\S+) (\S+) (\S+) errors 0$", wrk.stdout, re.MULTILINE)
    if not found:
        sys.exit(f"wrk failed, or some requests did:\n{wrk.stdout}{wrk.stderr}")
    return float(found[1]), float(found[2]), float(found[3])


def resident_mib(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def serving(
    backend: str, options: list[str], args: argparse.Namespace
) -> Iterator[tuple[int, int]]:
    """Gives the process id and the port of a fresh server."""
    command = [args.server, "--backend", backend, "--port", "0", "--threads", str(args.threads)]
    command += ["--timeout", "600000", *options]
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
            yield server.pid, int(greeting.split()[-1])
        finally:
            server.terminate()
        farewell = server.stdout.read()
    if server.returncode != 0:
        sys.exit(f"the server exited with {server.returncode}: {farewell}")


def measure(backend: str, workload: Workload, args: argparse.Namespace) -> Result:
    options = ["--budget", CROWD_BUDGET[workload.scheme] if workload.crowd else args.budget]
    options += ["--connections", str(workload.connections + workload.crowd + 2)]
    tls = ssl.create_default_context(cafile=args.pem) if workload.scheme == "https" else None
    with serving(backend, options + (["--cert", args.pem] if tls else []), args) as (pid, port):
        url = f"{workload.scheme}://127.0.0.1:{port}"
        with Crowd(port, workload.crowd, tls):
            before = budget_left(url, tls)
            result = Result(*run_wrk(url, workload, args), resident_mib(pid, "VmHWM"))
            left = max(before, budget_left(url, tls))
            if workload.crowd and left > MOST_LEFT * args.threads:
                sys.exit(f"the crowd did not spend the budget: {left:,} bytes were left")
    return result


def measure_stream(backend: str, message: int, args: argparse.Namespace) -> Result:
    """Its memory is the growth, from when all had subscribed."""
    with serving(backend, ["--budget", args.budget], args) as (pid, port):
        with Subscribers(port, STALLED, message) as subscribers:
            before = resident_mib(pid, "VmRSS")
            subscribers.start()
            alone = GET._replace(connections=1)
            longer = argparse.Namespace(**vars(args) | {"seconds": STREAM_SECONDS})
            timings = run_wrk(f"http://127.0.0.1:{port}", alone, longer)
            result = Result(*timings, resident_mib(pid, "VmHWM") - before)
        if not subscribers.outlived_the_stalled:
            sys.exit("the stalled subscribers were not shed, or the one that reads lost bytes")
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
    parser.add_argument("--only", default="", help="a pattern for rows, such as 'https.*1,000'")
    args = parser.parse_args()
    for program in (args.server, "wrk", "openssl"):
        if not shutil.which(program):
            parser.error(f"cannot find the program {program}")
    return args


def print_rows(row: str, measure_on: Callable[[str], Result], args: argparse.Namespace) -> None:
    if not re.search(args.only, row):
        return
    results: dict[str, list[Result]] = {backend: [] for backend in args.backends}
    for backend in args.backends * args.runs:
        try:
            if backend in args.backends:
                results[backend].append(measure_on(backend))
        except Unavailable as reason:
            print(f"skipping {backend}: {reason}", file=sys.stderr)
            args.backends.remove(backend)
    for backend in args.backends:
        rate, p99, _, peak = map(statistics.median, zip(*results[backend]))
        worst = max(result.worst_ms for result in results[backend])
        print(
            f"{row}| {backend:8} | {rate:10,.0f} | {p99:8.2f} | {worst:9.2f} | {peak:8.1f} |",
            flush=True,
        )


def print_tables(args: argparse.Namespace) -> None:
    processor = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    runs = f"Medians of {args.runs} interleaved runs" if args.runs > 1 else "One run"
    print(
        f"Measured on {processor[0] if processor else os.uname().machine}. "
        f"{runs} of {args.seconds} s; budget {args.budget};\n"
        f"threads: {args.threads} in the server and {args.threads} in wrk.\n\n"
        "Of a crowd, half trickle bytes, and half send and never read, which spends a budget of "
        f"{CROWD_BUDGET['http']},\nor {CROWD_BUDGET['https']} with https. "
        "The worst answer is that of all the runs. Peak memory includes OpenSSL's.\n\n"
        "| workload    | scheme | connections | crowd | back end "
        "| requests/s | 99th, ms | worst, ms | peak MiB |\n"
        "|-------------|--------|------------:|------:|----------"
        "|-----------:|---------:|----------:|---------:|",
        flush=True,
    )
    for workload in WORKLOADS:
        row = f"| {workload.name:11} | {workload.scheme:6} | {workload.connections:11,} "
        row += f"| {workload.crowd:5,} "
        print_rows(row, partial(measure, workload=workload, args=args), args)
    print(
        f"\nA publisher sends as fast as it can for {STREAM_SECONDS} s, over http, to {STALLED:,} "
        "subscribers that have stopped\nreading and to one that checks every byte. Meanwhile they "
        "are shed, and one client sends GETs, which\nare timed. Growth is the peak of resident "
        "memory, less what there was once all had subscribed.\n\n"
        "| stream, in writes of | back end | requests/s | 99th, ms | worst, ms | grew MiB |\n"
        "|----------------------|----------|-----------:|---------:|----------:|---------:|",
        flush=True,
    )
    for message in 100, 65536:
        row = f"| {f'{message:,} bytes':20} "
        print_rows(row, partial(measure_stream, message=message, args=args), args)


def main() -> None:
    args = parse_args()
    with tempfile.TemporaryDirectory() as directory:
        args.pem = make_certificate(directory)
        args.backends = list(BACKENDS)
        print_tables(args)


if __name__ == "__main__":
    main()
