#!/usr/bin/env python3
"""Checks the metrics of exhibit.c with real parsers. usage: check_metrics.py EXHIBIT [PROMTOOL]"""

import codecs
import json
import random
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any

Series = dict[tuple[str, frozenset[tuple[str, str]]], Decimal]

MANUAL = Path(__file__).resolve().parents[2] / "docs/monitoring.md"
NAMES = [
    b"jobs", b'a "b" \\ c\\', b'x"} 1\nweir_pool_built{name="y', b"%s%n", b"\t\r\x01\x1b[2J\x7f",
    "é€😀\U0010ffff\ud7ff".encode(), b"\xff\x80", b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80",
    b"\xf4\x90\x80\x80", b"\xf0\x9f\x98", b'\xe2"', "é".encode() * 3000,
]
NAMES += [bytes(random.Random(seed).choices(range(1, 256), k=40)) for seed in range(30)]
codecs.register_error("each", lambda error: ("\ufffd", getattr(error, "start") + 1))


def same(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"{actual!r} is not {expected!r}")


def has(counts: dict[str, Any], **expected: object) -> None:
    same({key: counts[key] for key in expected}, expected)


def exhibit(form: str, names: list[bytes]) -> str:
    return subprocess.check_output([sys.argv[1], form, *names]).decode("utf-8")


def check_values(pools: list[dict[str, Any]]) -> None:
    pool, buffers, connections = pools[:3]
    same([each["name"] for each in pools[3:-1]],
         ["", ""] + [name.decode("utf-8", "each") for name in NAMES])
    same([each["id"] for each in pools], list(range(1, len(pools) + 1)))

    has(pool, kind="pool", name="jobs", object_size_bytes=24, capacity=9, in_use=3, built=6,
        peak_built=9, discarded_total=1, trimmed_total=2, misuses_total=4, real_fences=1,
        exhausted_total=5, waiters=0, peak_waiters=2, waits_total=5, peak_wait_seconds=31)
    has(pool["wait_seconds"], count=5, sum=Decimal("31.004020001"))
    same([(str(bucket["le"]), bucket["count"]) for bucket in pool["wait_seconds"]["buckets"]],
         list(zip("0.00001 0.00003 0.0001 0.0003 0.001 0.003 0.01 0.03 0.1 0.3 1 3 10 30".split(),
                  [1, 2, 2, 2, 2] + [4] * 9)))

    has(pools[-1], kind="group", name="jobs", capacity=3, members=0, built=0, peak_built=3,
        moved_total=1)

    same({"construct_seconds", "held_seconds", "acquires_total"} & pool.keys(), set())
    has(connections, acquires_total=3)
    for name, count, seconds, shorter in ("construct", 2, "0.4", 9), ("held", 1, "0.002", 5):
        histogram = connections[f"{name}_seconds"]
        has(histogram, count=count, sum=Decimal(seconds))
        same([each["count"] for each in histogram["buckets"]],
             [0] * shorter + [count] * (14 - shorter))

    has(buffers, kind="bufpool", name="jobs", limit_bytes=640, in_use_bytes=384, built_bytes=384,
        peak_built_bytes=640, peak_waiters=1, peak_wait_seconds=Decimal("0.5"),
        classes=[{"size": 64, "in_use": 2, "built": 2, "peak_built": 2},
                 {"size": 256, "in_use": 1, "built": 1, "peak_built": 2}])
    same(buffers["named_accounts"], [
        {"name": 'a "tenant"', "number": number, "limit_bytes": 32, "guaranteed_bytes": 0,
         "in_use_bytes": 0, "peak_bytes": 0, "waiters": 0, "exhausted_total": 1}
        for number in (1, 2)])


def series_of_json(pools: list[dict[str, Any]]) -> Series:
    series: Series = {}

    def add(prefix: str, counts: dict[str, Any], labels: dict[str, str]) -> None:
        for key, value in counts.items():
            if key == "classes":
                for each in value:
                    add("weir_class_", each, labels | {"size": str(each["size"])})
            elif key == "named_accounts":
                for each in value:
                    add("weir_account_", each,
                        labels | {"account": each["name"], "number": str(each["number"])})
            elif key == "buckets":
                for each in [*value, {"le": "+Inf", "count": counts["count"]}]:
                    add(prefix, {"bucket": each["count"]}, labels | {"le": str(each["le"])})
            elif isinstance(value, dict):
                add(f"{prefix}{key}_", value, labels)
            elif key not in ("name", "kind", "id", "size", "number"):
                series[prefix + key, frozenset(labels.items())] = Decimal(value)

    for pool in pools:
        labels = {"name": re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", "\ufffd", pool["name"]),
                  "id": str(pool["id"])}
        if pool["kind"] in ("pool", "group"):
            add(f"weir_{pool['kind']}_", pool, labels)
        else:
            add("weir_budget_", pool, labels | {"kind": pool["kind"]})
    return series


def series_of_text(text: str) -> Series:
    series: Series = {}
    lines = [line for line in text.split("\n")[:-1] if not line.startswith("#")]
    for line in lines:
        name, labels, value = re.findall(r"^(\w+)\{(.*)\} (\S+)$", line)[0]
        pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
        series[name, frozenset((key, json.loads(text)) for key, text in pairs)] = Decimal(value)
    same(len(series), len(lines))  # promtool does not look for duplicates
    return series


def check_manual(text: str) -> None:
    listed = set()
    for names, scopes in re.findall(r"^\| (`.*?) \| ((?:pool|group|budget|class|account)[a-z, ]*) \|",
                                    MANUAL.read_text(), re.MULTILINE):
        listed |= {f"weir_{scope}_{name}" for scope in scopes.split(", ")
                   for name in re.findall(r"`(\w+)`", names)}
    same(listed ^ set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)), set())


def main() -> None:
    text = exhibit("prometheus", NAMES)
    if len(sys.argv) > 2:
        subprocess.run([sys.argv[2], "check", "metrics"], input=text.encode(), check=True)
        return
    same(json.loads(exhibit("json", [])), {"pools": []})
    same(exhibit("prometheus", []), "")
    pools = json.loads(exhibit("json", NAMES), parse_float=Decimal)["pools"]
    check_values(pools)
    same(series_of_text(text).items() ^ series_of_json(pools).items(), set())
    check_manual(text)


if __name__ == "__main__":
    main()
