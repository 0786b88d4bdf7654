#!/usr/bin/env python3
"""Makes gdb's `print *pool` show a pool's counts, and likewise a buffer pool's or a heap's.

It only reads memory, so it works on a core dump. It needs the library's debug information.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import gdb  # type: ignore

Fields = Iterator[tuple[str, Any]]

CACHE_PARKED = -4  # from src/cache/cache.h
MOST_ENTRIES = 1 << 16  # more caches or classes than this mean that the memory holds no pool


def indices(count: Any) -> range:
    if not 0 <= int(count) <= MOST_ENTRIES:
        raise gdb.error(f"a count of {int(count)} is impossible")
    return range(int(count))


def open_caches(pool: Any) -> Iterator[Any]:
    """As caches_at(). The type comes from the pool, since a program's own weir_cache is opaque."""
    caches = pool["caches"]
    for index in indices(caches["count"]):
        position = index + (1 << int(caches["open"]["first_bits"]))
        bits = position.bit_length() - 1
        segment = caches["open"]["segments"][bits].cast(caches["closed"].type.pointer())
        yield segment[position - (1 << bits)].dereference()


def in_use(pool: Any) -> int:
    """As weir_in_use()."""
    word = int(pool["drawn"].type.sizeof)
    total = int(pool["drawn"])
    for cache in open_caches(pool):
        total += int(cache["drawn"])
        if int(cache["state"]) < 0 and int(cache["state"]) != CACHE_PARKED:
            total -= max(0, (int(cache["front"]["top"]) - int(cache["block"])) // word - 1)
    total %= 1 << 8 * word
    return 0 if total >> 8 * word - 1 else min(total, int(pool["ledger"]["built"]))


def wait_fields(arbiter: Any) -> Fields:
    yield "waiters", arbiter["record"]["waiting"]
    yield "waits", arbiter["waits"]
    yield "timeouts", arbiter["timeouts"]


def pool_fields(pool: Any) -> Fields:
    yield "object_size", pool["settings"]["layout"]["size"]
    yield "capacity", pool["ledger"]["capacity"]
    yield "in_use", in_use(pool)
    yield "built", pool["ledger"]["built"]
    yield "peak_built", pool["counts"]["peak_built"]
    yield "caches", pool["caches"]["count"]
    yield "exhausted", sum(int(each["exhausted"]) for each in [pool, *open_caches(pool)])
    yield from wait_fields(pool["arbiter"])
    yield "misuses", pool["misuses"]
    for name in ("grows", "drains", "construct_failures", "discarded", "trimmed", "retired",
                 "invalid", "waits_refused"):
        yield name, pool["counts"][name]
    yield "shut_down", pool["shut_down"]


def budget_fields(budget: Any) -> Fields:
    classes = [budget["smallest"][index]
               for index in indices(budget["largest"] - budget["smallest"] + 1)]
    used = [(cls, min(in_use(cls["pool"].dereference()), int(cls["built"])))
            for cls in classes if int(cls["pool"])]
    limit = int(budget["limit"])
    yield "budget", (limit + 1) % (1 << 8 * budget["limit"].type.sizeof) and limit
    yield "bytes_in_use", sum(count * int(cls["cost"]) for cls, count in used)
    yield "bytes_built", sum(int(cls["built"]) * int(cls["cost"]) for cls in classes)
    yield "exhausted", budget["exhausted"]
    yield from wait_fields(budget["arbiter"])
    yield "shut_down", budget["shut_down"]
    for cls, count in used:
        yield f"in_use[{int(cls['size'])}]", count
        yield f"built[{int(cls['size'])}]", cls["built"]


class Printer:
    def __init__(self, kind: str, name: Any, fields: Callable[[], Fields]) -> None:
        self._kind, self._name, self._fields = kind, name, fields

    def to_string(self) -> str:
        return f"{self._kind} {self._name.format_string(address=False, symbols=False)}"

    def children(self) -> Fields:
        try:
            for name, value in self._fields():
                if isinstance(value, gdb.Value):
                    value.fetch_lazy()
                yield name, value
        except gdb.error as error:  # a damaged core, or a pool that has been destroyed
            yield "unreadable", str(error)


def find_printer(value: Any) -> Printer | None:
    struct = value.type.strip_typedefs()
    if struct.code != gdb.TYPE_CODE_STRUCT or not (struct.tag or "").startswith("weir_"):
        return None
    if struct.tag == "weir_pool" and struct.fields():
        return Printer(struct.tag, value["settings"]["config"]["name"], lambda: pool_fields(value))
    for field in struct.fields():
        if field.type.tag == "budget":
            budget = value[field]
            return Printer(struct.tag, budget["member"]["listing"]["name"],
                           lambda: budget_fields(budget))
    return None


(gdb.current_objfile() or gdb).pretty_printers.append(find_printer)
