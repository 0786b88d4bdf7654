"""The suites for what a game engine does: walks, the C++ layer and a whole frame loop."""

from suite import IN_WEIR, Case, Contender, Figure, Options, Ratio, Suite


def walk_suite() -> Suite:
    def walker(name: str, label: str, **options: int) -> Contender:
        return Contender(name, label, "walks", options, IN_WEIR)

    walkers = [
        walker("tracked", "weir_next_many, WEIR_TRACK_LIVE", tracked=1, runs=1),
        walker("runs", "weir_next_many", runs=1),
        walker("weir", "weir_next"),
    ]
    return Suite(
        "walk",
        "A walk updates all 32 bytes of each object in use. The plain loop goes over an "
        "array of the same stride, and tests a flag in each element only if some are not in use.",
        [Figure("ns", "ms per walk over 1,000,000 slots", 1e6)],
        [*walkers, Contender("peer", "plain loop", "walks", {"peer": 1})],
        [
            Case(name, "walk", {"capacity": 1_000_000, "hold": live, "laps": 16})
            for name, live in [
                ("all in use", 1_000_000),
                ("half in use", 500_000),
                ("1% in use", 10_000),
            ]
        ],
        [Ratio(contender.name, ("peer",)) for contender in walkers],
        rounds=3,
    )


def cpp_suite() -> Suite:
    origin = ("malloc", "libmimalloc")
    workloads: list[tuple[str, str, Options]] = [
        ("make", "unique", {}),
        ("make, compact", "unique", {"compact": 1}),
        ("shared_pool", "shared-pool", {}),
        ("allocate_shared", "allocate-shared", {}),
        ("coroutine", "coroutines", {}),
    ]
    return Suite(
        "cpp",
        "Objects of 48 bytes, which have a destructor, are made and then destroyed. *Make* is "
        "`weir::pool`; *allocate_shared* and the frame of a *coroutine* that runs once use a heap "
        "with a budget. mimalloc is called directly, under the same smart pointers.",
        [Figure("ns", "ns to make and destroy one")],
        [
            Contender("weir", "weir", "cpp", origin=origin),
            Contender("mimalloc", "mimalloc", "cpp", {"peer": 1}, origin),
        ],
        [
            Case(name, workload, options | {"hold": hold}, f"{hold:,} at a time")
            for hold in (1, 4096)
            for name, workload, options in workloads
        ],
        [Ratio("weir", ("mimalloc",))],
    )


def frame_suite() -> Suite:
    in_plugin = [
        Contender(f"{name}-plugin", f"{name}, in a plugin", f"frame-plugin-{name}")
        for name in ("weir", "mimalloc")
    ]
    return Suite(
        "frame",
        "The frame loop of examples/frame runs 300 frames on every core, with its game code linked "
        "in or as a plugin. *20,000 waits* is a frame of just that many coroutines, which wait "
        "for a pool of 4, or on mimalloc for a counter with a mutex and a deque.",
        [Figure("median", "ms a frame, median"), Figure("p99", "ms a frame, 99th percentile")],
        [Contender(name, name, f"frame-{name}") for name in ("weir", "mimalloc")] + in_plugin,
        [
            Case("frame loop", "frame", {"laps": 300}),
            Case("20,000 waits", "frame", {"laps": 50, "entities": 100, "jobs": 20_000}),
        ],
        [Ratio("weir", ("mimalloc",)), Ratio("weir-plugin", ("mimalloc-plugin",))],
        rounds=3,
    )


def entity_suite() -> Suite:
    phases = ["spawn", "kill", "resolve", "walk", "walk-after-kill"]
    return Suite(
        "entities",
        "One thread keeps 250,000 entities of 32 bytes. It kills half of them by handle, at random, "
        "and spawns as many. It walks them after each of those, and looks all up in a random order. "
        "EnTT has a registry with one component, and is not thread-safe.",
        [Figure("ns", "ns for each entity")],
        [
            Contender("weir", "weir", "entities-weir", origin=IN_WEIR),
            Contender("seeded", "weir, handle_seed", "entities-weir", {"seed": 1}, IN_WEIR),
            Contender("entt", "EnTT", "entities-entt"),
        ],
        [Case(phase.replace("-", " "), phase, {"laps": 9}) for phase in phases],
        [Ratio("weir", ("entt",))],
        rounds=3,
    )


def header_suite() -> Suite:
    return Suite(
        "header",
        "g++ checks a file that includes one header, and has nothing else.",
        [Figure("ms", "ms of processor time")],
        [
            Contender("weir", "weir/cpp/pool.hpp", "", workload="weir/cpp/pool.hpp"),
            Contender("memory", "memory", "", workload="memory"),
        ],
        [Case(f"C++{year}", "compile", {"standard": year}) for year in (17, 20)],
        [Ratio("weir", ("memory",))],
        rounds=3,
    )


def engine_suites() -> list[Suite]:
    return [walk_suite(), cpp_suite(), frame_suite(), entity_suite(), header_suite()]
