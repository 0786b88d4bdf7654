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
from pathlib import Path
from typing import NamedTuple
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

from crowd import Crowd

BACKENDS = ("epoll", "io_uring")
WRK_SCRIPT = Path(__file__).with_name("wrk.lua")
CROWD_BUDGET = "3M"  # little enough for a crowd to spend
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


def peak_resident_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(backend: str, workload: Workload, args: argparse.Namespace) -> Result:
    """Runs one workload against a fresh server."""
    command = [args.server, "--backend", backend, "--port", "0", "--threads", str(args.threads)]
    command += ["--budget", CROWD_BUDGET if workload.crowd else args.budget, "--timeout", "600000"]
    command += ["--connections", str(workload.connections + workload.crowd + 2)]
    tls = ssl.create_default_context(cafile=args.pem) if workload.scheme == "https" else None
    if tls:
        command += ["--cert", args.pem]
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
            port = int(greeting.split()[-1])
            url = f"{workload.scheme}://127.0.0.1:{port}"
            with Crowd(port, workload.crowd, tls):
                before = budget_left(url, tls)
                result = Result(*run_wrk(url, workload, args), peak_resident_mib(server.pid))
                left = max(before, budget_left(url, tls))
                if workload.crowd and left > MOST_LEFT * args.threads:
                    sys.exit("the crowd did not spend the budget")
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
    parser.add_argument("--only", default="", help="a pattern for rows, such as 'https.*1,000'")
    args = parser.parse_args()
    for program in (args.server, "wrk", "openssl"):
        if not shutil.which(program):
            parser.error(f"cannot find the program {program}")
    return args


def print_table(args: argparse.Namespace) -> None:
    backends = list(BACKENDS)
    print(
        f"Medians of {args.runs} interleaved runs of {args.seconds} s; budget {args.budget}; "
        f"threads: {args.threads} in the server and {args.threads} in wrk.\n\n"
        "Of a crowd, half trickle bytes, and half send and never read, which spends a budget of "
        f"{CROWD_BUDGET}.\n"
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
        if not re.search(args.only, row):
            continue
        results: dict[str, list[Result]] = {backend: [] for backend in backends}
        for backend in backends * args.runs:
            try:
                if backend in backends:
                    results[backend].append(measure(backend, workload, args))
            except Unavailable as reason:
                print(f"skipping {backend}: {reason}", file=sys.stderr)
                backends.remove(backend)
        for backend in backends:
            rate, p99, _, peak = map(statistics.median, zip(*results[backend]))
            worst = max(result.worst_ms for result in results[backend])
            print(
                f"{row}| {backend:8} | {rate:10,.0f} | {p99:8.2f} | {worst:9.2f} | {peak:8.1f} |",
                flush=True,
            )


def main() -> None:
    args = parse_args()
    with tempfile.TemporaryDirectory() as directory:
        args.pem = make_certificate(directory)
        print_table(args)


if __name__ == "__main__":
    main()
