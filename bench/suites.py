"""What is measured: the contenders and the workloads of each suite."""

from dataclasses import replace

from arenas import arena_suite
from counts import CEILING_CASE
from engines import engine_suites
from library_suite import library_suite
from programs import WEIR_PROGRAMS
from suite import IN_WEIR, Case, Contender, Figure, Ratio, Suite

SIZES = [24, 64, 256, 4096]
SAMPLE_US = 50_000


def ours(name: str, label: str, program: str, **options: int) -> Contender:
    return Contender(name, label, program, options, IN_WEIR)


def variant(path: Contender, name: str, label: str, **options: int) -> Contender:
    name, label = f"{path.name}-{name}", f"{path.label}, {label}"
    return replace(path, name=name, label=label, options=path.options | options)


def allocator(name: str, label: str, symbol: str, library: str) -> Contender:
    return Contender(name, label, name, origin=(symbol, library))


def alternatives(program: str, label: str) -> list[Contender]:
    """The work of one program done without weir, on each allocator."""
    return [
        Contender(name, label.format(name), f"{program}-{name}", {"peer": 1}, ("malloc", library))
        for name, library in [("glibc", "libc.so"), ("mimalloc", "libmimalloc")]
    ]


def names(contenders: list[Contender]) -> tuple[str, ...]:
    return tuple(contender.name for contender in contenders)


WEIR = ours("weir", "weir_acquire", "weir")
COMPACT = ours("compact", "weir_acquire, compact", "weir", compact=1)
CACHE = ours("cache", "explicit cache", "cache")
UNCHECKED = ours("unchecked", "explicit cache, unchecked", "cache", unchecked=1)
MODULE = ours("module", "weir_acquire, shared object", "module.so")
PATHS = [WEIR, COMPACT, MODULE, CACHE, UNCHECKED]
FEATURES = ours("weir", "weir", "features-glibc")
BUFFERS = ours("weir", "weir", "buffers-glibc")

DPDK = Contender("dpdk", "DPDK", "dpdk", most_threads=127)
DPDK_CACHE = replace(DPDK, name="dpdk-cache", label="DPDK, explicit cache", program="dpdk-cache")
DPDK_STACK = replace(
    DPDK_CACHE, name="dpdk-stack", label="DPDK, explicit cache, stack", dpdk_ops="stack"
)
DPDKS = [DPDK, DPDK_CACHE, DPDK_STACK]
ALLOCATORS = [
    allocator("mimalloc", "mimalloc", "mi_malloc", "libmimalloc"),
    allocator("mimalloc3", "mimalloc 3", "mi_malloc", "build/peers"),
    allocator("gperftools", "gperftools", "tc_malloc", "libtcmalloc"),
    allocator("gperftools2.18", "gperftools 2.18", "tc_malloc", "build/peers"),
    allocator("jemalloc", "jemalloc", "malloc", "libjemalloc"),
]
PEERS = DPDKS + ALLOCATORS
GLIBC = Contender("glibc", "glibc malloc", "glibc")
CK = Contender("ck", "Concurrency Kit stack", "ck")
MUTEX = Contender("mutex", "array under a mutex", "mutex")
ARRAY = Contender("array", "private array (the limit)", "array")

PER_PAIR = Figure("ns", "ns per acquire and release")


def crowd(threads: int) -> int:
    """Far more threads than cores, but if possible few enough for DPDK to give each a cache."""
    return max(threads, min(16 * threads, 120))


def seven(threads: int, sizes: list[int]) -> list[Case]:
    even = threads + threads % 2
    workloads = [
        ("pair", "pair", {"threads": 1}),
        ("burst", "burst", {"hold": 4096}),
        ("churn", "churn", {"hold": 256}),
        ("mixed", "mixed", {"hold": 256}),
        ("handoff", "handoff", {"threads": even, "hold": 512}),
        ("scatter", "scatter", {"threads": even, "hold": 256}),
        # Long enough for every thread to get a turn.
        ("crowd", "burst", {"threads": crowd(threads), "hold": 600, "us": 80_000}),
    ]
    # A private array cannot pass objects on, and what lies behind a cache matters only on a miss.
    without: dict[str, tuple[str, ...]] = {name: (ARRAY.name,) for name in ("handoff", "scatter")}
    without |= {name: (DPDK_STACK.name,) for name in ("pair", "churn", "mixed")}
    return [
        Case(
            name,
            workload,
            {"threads": threads, "us": SAMPLE_US, "size": size} | options,
            f"{size:,} B",
            without.get(name, ()),
        )
        for size in sizes
        for name, workload, options in workloads
    ]


def speed_suites(threads: int, sizes: list[int] | None) -> list[Suite]:
    variants = [
        variant(WEIR, "unchecked", "unchecked", unchecked=1),
        variant(WEIR, "unbounded", "unbounded", unbounded=1),
        variant(WEIR, "eight", "eight pools", pools=8),
        replace(variant(WEIR, "clang", "clang"), compiler="clang"),
    ]
    many = replace(WEIR, label="weir_acquire_many")
    bulk = [
        many,
        replace(COMPACT, label="weir_acquire_many, compact"),
        ours("unchecked", "weir_acquire_many, unchecked", "weir", unchecked=1),
    ]
    return [
        Suite(
            "main",
            "Seven workloads at each size, in one pool of capacity 65,536.",
            [PER_PAIR],
            PATHS + PEERS,
            seven(threads, sizes or SIZES),
            [Ratio(path.name, names(PEERS)) for path in PATHS],
        ),
        Suite(
            "variants",
            "The same workloads in a pool with no checks, in one with no capacity, in eight pools "
            "that are used in turn, and with weir and the workloads built by clang.",
            [PER_PAIR],
            [WEIR, *variants],
            seven(threads, sizes or [64, 4096]),
            [Ratio(contender.name, (WEIR.name,)) for contender in variants],
        ),
        Suite(
            "baselines",
            "The same workloads, beside what a program would write or get without a library. The "
            "private array is each thread's own, with no sharing and no checks.",
            [PER_PAIR],
            [WEIR, GLIBC, CK, MUTEX, ARRAY],
            seven(threads, sizes or [64]),
            [Ratio(WEIR.name, (other.name,)) for other in (GLIBC, CK, MUTEX)],
            rounds=3,
        ),
        Suite(
            "bulk",
            "Each thread takes the number shown, 32 to a call, writes to each and releases them "
            "likewise. Objects have 64 bytes.",
            [Figure("ns", "ns per object")],
            bulk + DPDKS,
            [Case(f"hold {n}", "bulk", {"threads": threads, "hold": n}) for n in (32, 256, 4096)],
            [Ratio(path.name, names(DPDKS)) for path in bulk],
        ),
    ]


def cliff_suites() -> list[Suite]:
    fenced = ours("fenced", "weir_acquire, no heavy fence", "weir", fenced=1)
    beyond = ours("weir", "that case", "cliffs")
    ordinary = ours("ordinary", "the ordinary case", "cliffs", peer=1)
    return [
        Suite(
            "fence",
            "One thread acquires and releases one object of 64 bytes. `WEIR_NO_MEMBARRIER` stands "
            "in for a system that has no heavy fence.",
            [PER_PAIR],
            [fenced, WEIR, GLIBC],
            [Case("pair", "pair", {})],
            [Ratio(fenced.name, (other.name,)) for other in (WEIR, GLIBC)],
        ),
        Suite(
            "cliffs",
            "One thread takes and gives back 64 bytes. It is the 100th or 300th living thread to "
            "use a pool or heap; or it replaces 2,000 objects at random in the 200th pool; or its "
            "heap was trimmed after a burst of 100,000 blocks. The ordinary case is the first "
            "thread, the first pool or no trim, in a process that is otherwise the same.",
            [PER_PAIR],
            [beyond, ordinary],
            [
                *(
                    Case(f"{kind}/{rank}th thread", f"thread-in-{kind}", {"rank": rank})
                    for kind in ("pool", "heap")
                    for rank in (100, 300)
                ),
                Case("200th pool", "late-pool", {"rank": 200, "hold": 2000}),
                Case("trimmed heap", "trimmed-heap", {"hold": 100_000}),
            ],
            [Ratio(beyond.name, (ordinary.name,))],
        ),
    ]


def capacity_suite(threads: int) -> Suite:
    cases = [Case("spent/1", "scramble", {"capacity": 32, "ballast": 32})]
    for count in dict.fromkeys((max(threads, 2), crowd(threads))):
        capacity = max(32, count)
        team = {"threads": count, "capacity": capacity}
        team["us"] = SAMPLE_US if count == threads else 2 * SAMPLE_US
        cases += [
            Case(f"full/{count}", "burst", team | {"hold": capacity // count}),
            Case(f"short/{count}", "scramble", team | {"hold": 2 * (capacity // count)}),
            Case(f"spent/{count}", "scramble", team | {"ballast": capacity}),
        ]
    return Suite(
        "capacity",
        "The pool has 32 objects. In *full* the threads together hold exactly that many. In "
        "*short* they try for twice as many, and in *spent* every attempt fails. An attempt "
        "includes its release if it succeeds.",
        [Figure("ns", "ns per attempt; workload/threads")],
        [WEIR, CACHE, CK, MUTEX],
        cases,
        [Ratio(path.name, (MUTEX.name,)) for path in (WEIR, CACHE)],
    )


def latency_suites(threads: int) -> list[Suite]:
    def suite(name: str, about: str, contenders: list[Contender], **options: int) -> Suite:
        titles = {"p50": "median ns", "p99": "99th percentile", "p99.9": "99.9th", "worst": "worst"}
        figures = [Figure(*pair) for pair in titles.items()]
        figures += [Figure("drains", "drains")] if name == "draining" else []
        case = Case(name, name, {"threads": max(threads, 2), "hold": 4096, "laps": 50} | options)
        return Suite(f"latency-{name}", about, figures, contenders, [case], rounds=3)

    return [
        suite(
            "steady",
            "One acquire and the first write, so that a page fault counts whoever takes it, in "
            "*burst*. A sample includes one reading of the clock, which is all that the private "
            "array shows. The worst is often an interrupt or a preemption.",
            [WEIR, CACHE, DPDK_CACHE, *ALLOCATORS, GLIBC, ARRAY],
        ),
        suite(
            "growing",
            "The same, while growing to 204,800 objects a thread. A DPDK mempool cannot grow.",
            [variant(WEIR, "unbounded", "unbounded", unbounded=1), WEIR, *ALLOCATORS, GLIBC],
        ),
        suite(
            "draining",
            "The same, in a pool of 264. One thread keeps using eight and filling its cache; the "
            "other takes 256, some of which it can only get by a drain. DPDK runs without caches, "
            "since it could not otherwise give them all.",
            [WEIR, CACHE, DPDK, MUTEX],
            hold=256,
            laps=200,
        ),
    ]


def memory_suites() -> list[Suite]:
    grown = {"laps": 1, "size": 1000, "hold": 100_000}
    return [
        Suite(
            "memory",
            "The growth of resident memory from before the pool is created, over the objects in "
            "use, each written in full.",
            [Figure("bytes", "resident bytes per object")],
            [WEIR, COMPACT, UNCHECKED, DPDK, *ALLOCATORS, GLIBC],
            [
                Case(f"{size:,} B", "burst", {"size": size, "hold": hold, "laps": 1})
                for size, hold in zip(SIZES, [500_000, 500_000, 250_000, 65_000])
            ],
            rounds=1,
        ),
        Suite(
            "footprint",
            "What pools with the default config add to a process. A small pool has had 16 objects "
            "of 64 bytes in use, and the large one 100,000 of 1,000 bytes.",
            [
                Figure("pools", "pools made"),
                Figure("resident", "resident KiB each", 1024),
                Figure("addresses", "KiB of address space each", 1024),
                Figure("mappings", "mappings in all"),
            ],
            [ours("weir", "weir", "footprint")],
            [
                Case("the first empty pool", "empty", {"laps": 1}),
                Case("empty pools", "empty", {"laps": 1000}),
                Case("small pools", "used", {"laps": 100_000, "hold": 16}),
                Case("a large pool", "used", grown),
                Case("a large pool after a trim", "trimmed", grown),
                Case("empty buffer pools", "buffers", {"laps": 100}),
            ],
            rounds=1,
        ),
    ]


def feature_suites(threads: int) -> list[Suite]:
    without = Contender("peer", "", "features-glibc", {"peer": 1})
    per_thousand = Figure("ns", "µs to make and dispose of 1,000", 1e3)
    waiting = {"threads": crowd(threads), "capacity": max(1, crowd(threads) // 4), "us": 200_000}
    return [
        Suite(
            "making",
            "A thousand zlib streams are made ready for use and then disposed of. Afresh, one "
            "costs `deflateInit` and `deflateEnd`; pooled, `deflateReset`.",
            [per_thousand],
            [FEATURES, *alternatives("features", "afresh, {}")],
            [Case("zlib streams", "streams", {"hold": 1000, "laps": 8})],
            [Ratio("weir", (name,)) for name in ("glibc", "mimalloc")],
        ),
        Suite(
            "prototype",
            "A thousand structs of 64 bytes get their first value, from the pool's `prototype` or "
            "by assignment, and are then released.",
            [per_thousand],
            [
                replace(FEATURES, label="prototype"),
                replace(FEATURES, name="bulk", label="prototype, in bulk", workload="clones"),
                replace(FEATURES, name="assigned", label="acquire and assign", workload="structs"),
                *alternatives("features", "{} and assign"),
            ],
            [Case("structs", "prototypes", {"hold": 1000})],
            [Ratio("weir", (name,)) for name in ("assigned", "glibc", "mimalloc")],
        ),
        Suite(
            "waiting",
            "Four times as many threads as objects, through `weir_acquire_timed`. While it holds "
            "one, a thread computes for 1 µs, yields, or sleeps for 50 µs. The longest wait "
            "includes any time that the waiter was runnable without a core.",
            [
                Figure("ns", "µs per turn per busy core", 1e3),
                Figure("worst", "longest wait, ms", 1e6),
            ],
            [FEATURES, replace(without, label="mutex and condition variable")],
            [Case(use, f"wait-{use}", waiting) for use in ("computing", "yielding", "sleeping")],
            [Ratio("weir", ("peer",))],
        ),
    ]


def costly_suites(threads: int) -> list[Suite]:
    def suite(name: str, about: str, cases: list[Case]) -> Suite:
        figures = [
            PER_PAIR,
            Figure("p99.9", "99.9th percentile of waits, µs", 1e3),
            Figure("worst", "longest wait, ms", 1e6),
        ]
        peer = Contender("peer", "mutex and condition variable", "costly", {"peer": 1})
        contenders = [ours("weir", "weir", "costly"), peer]
        return Suite(name, about, figures, contenders, cases, [Ratio("weir", ("peer",))])

    few = {"threads": max(threads, 2), "capacity": 4 * max(threads, 2)}
    many = {"threads": 64, "capacity": 8, "us": 200_000}
    return [
        suite(
            "costly-free",
            "Pools with `construct`, an idle limit, a lifetime and `validate`, and four objects "
            "for each thread. *Validating* runs the hook on every acquire, and *trusting* only "
            "after half a second unused. A wait is the time of one acquire, and of reading the "
            "clock.",
            [Case(name, name, few) for name in ("validating", "trusting")],
        ),
        suite(
            "costly-scarce",
            "The same pools, validating every time. In *one object* the threads share just that. "
            "In the others 64 threads share 8, and while it holds one a thread computes for 1 µs, "
            "yields, or sleeps for 50 µs.",
            [
                Case("one object", "validating", few | {"capacity": 1}),
                *(Case(name, name, many) for name in ("computing", "yielding", "sleeping")),
            ],
        ),
    ]


def buffer_suites() -> list[Suite]:
    budget = ours("budget", "weir, with a budget", BUFFERS.program, budget=4 << 20)
    ratios = [Ratio(name, ("glibc", "mimalloc")) for name in ("weir", "budget")]
    return [
        Suite(
            "buffers",
            "A buffer of 1,500 bytes is acquired, its payload is sliced, and both are released; "
            "*across two*, another thread releases the payload. *Rotating classes* takes 1 MiB in "
            "each of five sizes in turn. The budget is 4 MiB. The alternative is one `malloc` "
            "with a count in front, whose last owner skips the atomic subtraction.",
            [Figure("ns", "ns per acquire, slice and two releases")],
            [BUFFERS, budget, *alternatives("buffers", "{} with an atomic count")],
            [
                Case("one thread", "slice", {"size": 1500}),
                Case("64 at a time", "slice", {"size": 1500, "hold": 64}),
                Case("across two", "pass", {"size": 1500, "threads": 2}),
                Case("rotating classes", "rotate", {}),
            ],
            ratios,
        ),
        Suite(
            "chains",
            "32 pieces are queued, moved to a second queue in one call, and drained one by one. "
            "*Append* writes in place, and *copy* copies in. *Frames* appends pieces of 16,000 "
            "bytes and moves 1,000 at a time, which libevent's evbuffer does by copying. The "
            "evbuffers have no locks.",
            [Figure("ns", "ns per piece appended, moved and drained")],
            [BUFFERS, budget, *alternatives("buffers", "evbuffer on {}")],
            [
                Case("append 1500 B", "append", {"size": 1500, "hold": 32}),
                Case("append 16000 B", "append", {"size": 16000, "hold": 32}),
                Case("frames of 1000 B", "frames", {"size": 16000, "hold": 32}),
                Case("copy 64 B", "copy", {"size": 64, "hold": 32}),
                Case("copy 1500 B", "copy", {"size": 1500, "hold": 32}),
            ],
            ratios,
        ),
        Suite(
            "parsing",
            "A queue is filled and emptied. *Add* copies in, and *reserve* writes in place and "
            "commits. *Find* adds heads with a line every 32 bytes, and searches for each one's "
            "empty line. *Line* adds lines and reads them, which evbuffer does into memory from "
            "`malloc`. The budget is 4 MiB, and the evbuffers have no locks.",
            [Figure("ns", "ns per write"), Figure("pieces", "pieces in the full queue")],
            [
                ours("weir", "weir", "parsing-glibc", budget=4 << 20),
                *alternatives("parsing", "evbuffer on {}"),
            ],
            [
                Case(job, job, {"size": size, "hold": hold}, f"{size:,} B")
                for size, hold in ((16, 1024), (200, 256), (1500, 64), (16384, 16), (65536, 4))
                for job in ("add", "reserve", "find", "line")
            ],
            ratios[:1],
        ),
    ]


def heap_suites(threads: int) -> list[Suite]:
    heap = ours("weir", "weir_alloc", "sizes-weir", budget=1 << 30)
    peers = [replace(peer, program=f"sizes-{peer.program}") for peer in ALLOCATORS]
    fills = ["tables-strings", "strings-closures", "closures-records"]
    return [
        Suite(
            "heap",
            "The seven workloads on sizes from 16 to 1,024 bytes, all equally likely. A free is "
            "given only the pointer. The heap has its checks, and a budget of 1 GiB.",
            [Figure("ns", "ns per allocation and free")],
            [heap, *peers],
            [replace(case, group="") for case in seven(threads, [16])],
            [Ratio(heap.name, names(peers))],
        ),
        Suite(
            "lua",
            "Lua 5.4 fills a heap of 64 MiB until it gets its memory error, collects it all, and "
            "fills it again with other sizes.",
            [
                Figure("first", "% of the budget that holds Lua's bytes", 0.01),
                Figure("second", "the second time", 0.01),
                Figure("resident", "peak resident memory, % of the budget", 0.01),
                Figure("ns", "ms", 1e6),
            ],
            [ours("weir", "weir", "lua", budget=64 << 20)],
            [Case(fill.replace("-", ", then "), fill, {}) for fill in fills],
            rounds=1,
        ),
    ]


def account_suites(threads: int) -> list[Suite]:
    through = ours("weir", "through an account", "accounts", budget=64 << 20)
    without = variant(replace(through, label="weir_buf_acquire"), "plain", "no account", peer=1)
    locked = variant(through, "mutex", "inside a pthread mutex", peer=2)
    many = {"size": 1500, "laps": 100_000}
    return [
        Suite(
            "accounts",
            "Buffers of 1,500 bytes are acquired and released. Each thread's account has a limit, "
            "and then also a guarantee, or a parent that all the threads share.",
            [PER_PAIR],
            [through, without],
            [
                Case(f"{kind}/{count}", kind, {"size": 1500, "hold": 16, "threads": count})
                for count in dict.fromkeys((1, threads))
                for kind in ("limit", "guarantee", "parent")
            ],
            [Ratio(through.name, (without.name,))],
        ),
        Suite(
            "family",
            "The same, one buffer at a time, on 640 threads whose accounts have one parent.",
            [PER_PAIR],
            [through, locked],
            [Case("parent/640", "parent", {"size": 1500, "threads": 640, "us": 500_000})],
            [Ratio(through.name, (locked.name,))],
            rounds=3,
        ),
        Suite(
            "turns",
            "Connections wait by callback for a budget of one block. One releases it, and the "
            "next is told, acquires it and waits again.",
            [Figure("ns", "ns for each turn")],
            [through, without],
            [
                Case(f"{count:,} waiters", "waiters", {"size": 4096, "capacity": count, "laps": 10})
                for count in (10, 10_000)
            ],
        ),
        Suite(
            "tenants",
            "Each is made, and then gives one buffer.",
            [Figure("bytes", "resident bytes each"), Figure("ns", "µs each", 1e3)],
            [replace(through, label="weir")],
            [
                Case("100,000 accounts", "accounts", many),
                Case("10,000 buffer pools", "pools", many | {"laps": 10_000}),
            ],
            rounds=1,
        ),
    ]


def count_suites() -> list[Suite]:
    laps = {"churn": 2, "burst": 2, "handoff": 128}
    return [
        Suite(
            "instructions",
            "Counted by Callgrind, with the benchmark's loop and its one write. *Pair* and *churn* "
            "never leave the cache, but *churn* also looks up which object to replace. *Burst* "
            "refills and spills the cache. CI holds weir's *pair* to the ceilings in counts.py.",
            [
                Figure("instructions", "instructions per acquire and release"),
                Figure("locked", "locked ones"),
            ],
            [*PATHS, DPDK_CACHE, *ALLOCATORS, GLIBC, ARRAY],
            [
                Case(CEILING_CASE, "pair", {"laps": 100}),
                Case("churn", "churn", {"hold": 8, "laps": 100}),
                Case("burst", "burst", {"hold": 4096, "laps": 50}),
            ],
            rounds=1,
            tool="callgrind",
        ),
        Suite(
            "sharing",
            "What slows a pool on many cores is a cache line that several use and one writes. "
            "These are the accesses to such lines, in Valgrind's trace of two threads; a figure "
            "near zero should scale. In *handoff* the objects themselves account for two. A line "
            "counts for the whole trace once it is shared, so these are upper bounds.",
            [Figure("shared", "accesses to shared lines per acquire and release")],
            [WEIR, COMPACT],
            [
                replace(case, group="", options=case.options | {"laps": laps[case.name]})
                for case in seven(2, [64])
                if case.name in laps
            ],
            rounds=1,
            tool="lackey",
        ),
    ]


def all_suites(threads: int, sizes: list[int] | None = None) -> list[Suite]:
    return [
        *speed_suites(threads, sizes),
        *cliff_suites(),
        capacity_suite(threads),
        *latency_suites(threads),
        *memory_suites(),
        *feature_suites(threads),
        *costly_suites(threads),
        *engine_suites(),
        *buffer_suites(),
        *heap_suites(threads),
        library_suite(threads),
        *account_suites(threads),
        arena_suite(),
        *count_suites(),
    ]


def with_other(suite: Suite, build: str) -> Suite:
    """Gives each of weir's contenders a twin from another build, and the ratio between them."""
    twins = {
        c.name: replace(c, name=f"{c.name}@{build}", label=f"{c.label} @{build}", build=build)
        for c in suite.contenders
        if c.origin == IN_WEIR and c.program in WEIR_PROGRAMS and not c.build and not c.compiler
    }
    ratios = [
        Ratio(twins[r.contender].name, tuple(twins[n].name if n in twins else n for n in r.against))
        for r in suite.ratios
        if r.contender in twins and not any("@" in name for name in r.against)
    ]
    if suite.ratios:
        ratios += [Ratio(name, (twin.name,)) for name, twin in twins.items()]
    contenders = [*suite.contenders, *twins.values()]
    return replace(suite, contenders=contenders, ratios=suite.ratios + ratios)
