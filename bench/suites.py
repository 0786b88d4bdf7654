"""What is measured: the contenders, the workloads, and the targets that weir is held to."""

from dataclasses import dataclass, field, replace

Options = dict[str, int]


@dataclass(frozen=True)
class Contender:
    name: str
    label: str
    program: str
    options: Options = field(default_factory=dict)
    malloc: str = "libc.so"  # the program fails unless its malloc comes from this library
    dpdk_ops: str = ""
    most_threads: int = 4096


@dataclass(frozen=True)
class Case:
    name: str
    workload: str
    options: Options
    without: tuple[str, ...] = ()  # contenders that cannot do it


@dataclass(frozen=True)
class Figure:
    """One of the numbers that a program prints, and how to show it."""

    key: str
    title: str
    divisor: float = 1


@dataclass(frozen=True)
class Target:
    """A contender's first figure over the best of some others', and the most that may be."""

    contender: str
    against: tuple[str, ...]
    mean: float | None = None
    each: float | None = None


@dataclass(frozen=True)
class Suite:
    name: str
    figures: list[Figure]
    contenders: list[Contender]
    cases: list[Case]
    targets: list[Target] = field(default_factory=list)
    rounds: int = 5
    tool: str = ""  # count under this Valgrind tool instead of timing


def allocator(name: str, label: str) -> Contender:
    return Contender(name, label, name, malloc=f"lib{name}")


def bounded(path: Contender) -> Contender:
    options = path.options | {"bounded": 1}
    return replace(
        path, name=f"{path.name}-bounded", label=f"{path.label}, bounded", options=options
    )


def alternatives(program: str, label: str) -> list[Contender]:
    """The work of one program done without weir, on each allocator."""
    return [
        Contender(name, label.format(name), f"{program}-{name}", {"peer": 1}, malloc)
        for name, malloc in [("glibc", "libc.so"), ("mimalloc", "libmimalloc")]
    ]


WEIR = Contender("weir", "weir_acquire", "weir")
CACHE = Contender("cache", "weir cache", "cache")
UNCHECKED = Contender("unchecked", "weir cache, unchecked", "cache", {"unchecked": 1})
PATHS = [WEIR, CACHE, UNCHECKED]
BOUNDED = [bounded(path) for path in PATHS]
DPDK = Contender("dpdk", "DPDK mempool, ring", "dpdk", most_threads=127)
DPDK_STACK = replace(DPDK, name="dpdk-stack", label="DPDK mempool, stack", dpdk_ops="stack")
ALLOCATORS = [allocator(name, name) for name in ("mimalloc", "tcmalloc", "jemalloc")]
PEERS = [DPDK, DPDK_STACK, *ALLOCATORS]
GLIBC = Contender("glibc", "glibc malloc", "glibc")
CK = Contender("ck", "Concurrency Kit stack", "ck")
MUTEX = Contender("mutex", "array under a mutex", "mutex")
ARRAY = Contender("array", "private array (the limit)", "array")
FEATURES = Contender("weir", "weir", "features-glibc")
BUFFERS = Contender("weir", "weir", "buffers-glibc")

PER_PAIR = Figure("ns", "ns per acquire and release")
BYTES = Figure("bytes", "resident bytes per object in use")
PERCENTILES = [
    Figure("p50", "median ns"),
    Figure("p99", "99th percentile"),
    Figure("p99.9", "99.9th"),
    Figure("worst", "worst"),
]

# Instructions for an acquire and a release that hit the cache, with the loop around them. CI fails
# above these. They are for x86-64 and the gcc of Debian 12.
CEILINGS = {"weir": 80, "cache": 66, "unchecked": 47}


def names(contenders: list[Contender]) -> tuple[str, ...]:
    return tuple(contender.name for contender in contenders)


def six(threads: int, **extra: int) -> list[Case]:
    """The workloads that the targets are stated for."""
    team = {"threads": threads, "us": 24_000} | extra
    return [
        Case("pair", "pair", team | {"threads": 1}),
        Case("burst", "burst", team | {"hold": 4096}),
        Case("churn", "churn", team | {"hold": 256}),
        Case("mixed", "mixed", team | {"hold": 256}),
        Case(
            "handoff", "handoff", team | {"threads": threads + threads % 2, "hold": 512}, ("array",)
        ),
        # Long enough for every thread to get a turn.
        Case("crowd", "burst", team | {"threads": crowd(threads), "hold": 600, "us": 80_000}),
    ]


def crowd(threads: int) -> int:
    """Far more threads than cores, but if possible few enough for DPDK to give each a cache."""
    return max(threads, min(16 * threads, 120))


def speed_targets(paths: list[Contender]) -> list[Target]:
    limits = {"weir": (1.0, 1.25), "cache": (0.75, None), "unchecked": (0.5, None)}
    return [Target(p.name, names(PEERS), *limits[p.name.removesuffix("-bounded")]) for p in paths]


def speed_suites(threads: int) -> list[Suite]:
    def variant(name: str, **extra: int) -> Suite:
        return Suite(
            name, [PER_PAIR], PATHS + PEERS, six(threads, **extra), speed_targets(PATHS), 3
        )

    # Extents are 16 MiB, 128 MiB, 1 GiB: 150 MiB of 64-byte objects reaches into the third.
    def grown(path: Contender) -> Contender:
        stride = 64 if "unchecked" in path.options else 128
        return replace(path, options=path.options | {"ballast": (150 << 20) // stride})

    everyone = PATHS + BOUNDED + PEERS + [GLIBC, CK, MUTEX, ARRAY]
    return [
        Suite("main", [PER_PAIR], everyone, six(threads), speed_targets(PATHS + BOUNDED), 7),
        *(variant(f"size-{size}", size=size) for size in (16, 256, 4096)),
        variant("pools", pools=8),
        Suite(
            "extents",
            [PER_PAIR],
            [grown(path) for path in PATHS + BOUNDED],
            six(threads),
            [Target(path.name, (bounded(path).name,), mean=1.1) for path in PATHS],
            rounds=3,
        ),
        Suite(
            "bulk",
            [Figure("ns", "ns per object, in calls of 32")],
            [
                replace(WEIR, label="weir_acquire_many"),
                Contender("unchecked", "weir_acquire_many, unchecked", "weir", {"unchecked": 1}),
                DPDK,
                DPDK_STACK,
            ],
            [Case(f"hold {n}", "bulk", {"threads": threads, "hold": n}) for n in (32, 256, 4096)],
            [Target(name, names([DPDK, DPDK_STACK]), each=1.0) for name in ("weir", "unchecked")],
        ),
    ]


def capacity_suite(threads: int) -> Suite:
    cases = []
    for count in (threads, crowd(threads)):
        capacity = max(32, count)
        team = {
            "threads": count,
            "capacity": capacity,
            "us": 40_000 if count == threads else 100_000,
        }
        share = capacity // count
        cases += [
            Case(f"full/{count}", "burst", team | {"hold": share}),
            Case(f"short/{count}", "scramble", team | {"hold": 2 * share}),
            Case(f"spent/{count}", "scramble", team | {"ballast": capacity}),
        ]
    targets = [Target(path.name, (MUTEX.name,), each=1.0) for path in BOUNDED[:2]]
    figure = Figure("ns", "ns per attempt; workload/threads")
    return Suite("capacity", [figure], [*BOUNDED[:2], CK, MUTEX], cases, targets)


def latency_suites(threads: int) -> list[Suite]:
    def suite(name: str, contenders: list[Contender], **options: int) -> Suite:
        case = Case(name, name, {"threads": threads} | options)
        drains = [Figure("drains", "drains")] if name == "draining" else []
        return Suite(f"latency-{name}", PERCENTILES + drains, contenders, [case], rounds=3)

    mallocs = [*ALLOCATORS, GLIBC]
    return [
        suite("steady", [WEIR, CACHE, DPDK, DPDK_STACK, *mallocs, ARRAY], hold=4096, laps=50),
        suite("growing", [WEIR, CACHE, *mallocs], hold=4096, laps=50),
        suite(
            "draining",
            [*BOUNDED[:2], DPDK, *mallocs, MUTEX],
            threads=max(threads, 2),
            hold=256,
            laps=200,
        ),
    ]


def memory_suite() -> Suite:
    cases = [
        Case(f"{size} B", "burst", {"size": size, "hold": hold, "laps": 1})
        for size, hold in [(16, 1_000_000), (64, 1_000_000), (256, 250_000), (4096, 50_000)]
    ]
    unchecked = replace(UNCHECKED, label="weir, unchecked")
    contenders = [replace(WEIR, label="weir"), unchecked, DPDK, *ALLOCATORS, GLIBC]
    return Suite("memory", [BYTES], contenders, cases, rounds=1)


def feature_suites(threads: int) -> list[Suite]:
    without = Contender("peer", "", "features-glibc", {"peer": 1})
    waiting = {"threads": crowd(threads), "capacity": max(1, crowd(threads) // 4), "us": 200_000}
    return [
        Suite(
            "making",
            [Figure("ns", "µs to make and dispose of 1,000", 1e3)],
            [FEATURES, *alternatives("features", "afresh, {}")],
            [
                Case("zlib streams", "streams", {"hold": 1000, "laps": 2}),
                Case("structs", "structs", {"hold": 1000}),
                Case("clones", "clones", {"hold": 1000}),
            ],
            [Target("weir", (name,), each=1 / 7) for name in ("glibc", "mimalloc")],
        ),
        Suite(
            "waiting",
            [
                Figure("ns", "µs per turn per busy core", 1e3),
                Figure("worst", "longest wait, ms", 1e6),
            ],
            [FEATURES, replace(without, label="mutex and condition variable")],
            [Case(use, f"wait-{use}", waiting) for use in ("computing", "yielding", "sleeping")],
            [Target("weir", ("peer",), each=1.0)],
        ),
        Suite(
            "walk",
            [Figure("ns", "ms per walk over 1,000,000 slots", 1e6)],
            [FEATURES, replace(without, label="array with a flag in each struct")],
            [
                Case(name, "walk", {"capacity": 1_000_000, "hold": live, "laps": 8})
                for name, live in [("all in use", 1_000_000), ("1% in use", 10_000)]
            ],
            rounds=3,
        ),
    ]


def buffer_suites() -> list[Suite]:
    budget = replace(
        BUFFERS, name="budget", label="weir, with a budget", options={"budget": 64 << 20}
    )
    mallocs = ("glibc", "mimalloc")
    targets = [Target(name, mallocs, each=0.5) for name in ("weir", "budget")]
    return [
        Suite(
            "buffers",
            [Figure("ns", "ns per acquire, slice and two releases")],
            [BUFFERS, budget, *alternatives("buffers", "{} with an atomic count")],
            [
                Case("one thread", "slice", {"size": 1500}),
                Case("64 at a time", "slice", {"size": 1500, "hold": 64}),
                Case("across two", "pass", {"size": 1500, "threads": 2}),
            ],
            targets,
        ),
        Suite(
            "chains",
            [Figure("ns", "ns per piece appended, moved and drained")],
            [BUFFERS, budget, *alternatives("buffers", "evbuffer on {}")],
            [
                Case("append 1500 B", "append", {"size": 1500, "hold": 32}),
                Case("append 16000 B", "append", {"size": 16000, "hold": 32}),
                Case("frames of 1000 B", "frames", {"size": 16000, "hold": 32}),
                Case("copy 64 B", "copy", {"size": 64, "hold": 32}),
                Case("copy 1500 B", "copy", {"size": 1500, "hold": 32}),
            ],
            targets,
        ),
    ]


def scale_suites() -> list[Suite]:
    contenders = [WEIR, bounded(WEIR), ALLOCATORS[0]]
    objects = [
        Case(f"{n} million", "burst", {"size": 16, "hold": n * 1_000_000, "laps": 2})
        for n in (1, 3, 10)
    ]
    threads = [
        Case(f"{n} threads", "burst", {"threads": n, "hold": 600, "laps": 20})
        for n in (100, 300, 1000)
    ]
    drains = [Case(f"{n} threads", "drain", {"threads": n, "hold": 8}) for n in (2, 10, 100, 1000)]
    return [
        Suite("scale-objects", [PER_PAIR, BYTES], contenders, objects, rounds=3),
        Suite("scale-threads", [PER_PAIR, BYTES], contenders, threads, rounds=3),
        Suite("scale-drain", [Figure("ns", "µs per drain", 1e3)], [FEATURES], drains, rounds=7),
    ]


def count_suites() -> list[Suite]:
    cases = {case.name: replace(case, options=case.options | {"laps": 2}) for case in six(2)}
    handoff = replace(cases["handoff"], options=cases["handoff"].options | {"laps": 128})
    return [
        Suite(
            "instructions",
            [
                Figure("instructions", "instructions per acquire and release"),
                Figure("locked", "locked ones"),
            ],
            [*PATHS, DPDK, *ALLOCATORS, GLIBC, MUTEX, ARRAY],
            [
                Case("hit", "churn", {"hold": 8, "laps": 100}),
                Case("burst", "burst", {"hold": 4096, "laps": 50}),
            ],
            rounds=1,
            tool="callgrind",
        ),
        Suite(
            "sharing",
            [Figure("shared", "accesses to shared cache lines per acquire and release")],
            [WEIR, UNCHECKED, ALLOCATORS[0], MUTEX],
            [cases["churn"], cases["burst"], handoff],
            rounds=1,
            tool="lackey",
        ),
    ]


def all_suites(threads: int) -> list[Suite]:
    return [
        *speed_suites(threads),
        capacity_suite(threads),
        *latency_suites(threads),
        memory_suite(),
        *feature_suites(threads),
        *buffer_suites(),
        *scale_suites(),
        *count_suites(),
    ]
