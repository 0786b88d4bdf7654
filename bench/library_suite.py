"""The suite of real libraries, which allocate through their hooks."""

from suite import IN_WEIR, Case, Contender, Figure, Ratio, Suite

# How many jobs take a thread about a quarter of a second.
JOBS = {
    "sqlite": 12,
    "lua": 12,
    "zstd": 400,
    "libxml2": 12,
    "libcurl": 100,
    "jansson": 12,
    "zlib": 8000,
}


def library_suite(threads: int) -> Suite:
    heap = Contender("weir", "weir", "libraries-weir", {"budget": threads * (64 << 20)}, IN_WEIR)
    peers = [
        Contender(name, name, f"libraries-{name}", origin=("malloc", library))
        for name, library in [
            ("glibc", "libc.so"),
            ("mimalloc", "libmimalloc"),
            ("jemalloc", "libjemalloc"),
        ]
    ]
    return Suite(
        "libraries",
        "Each thread runs one library's job again and again, and checks its result. The threads "
        "share a heap with a budget of 64 MiB for each. Memory is the peak above what the program "
        "had before its first job.",
        [Figure("ns", "µs per job", 1e3), Figure("resident", "peak resident MiB", 1 << 20)],
        [heap, *peers],
        [Case(name, name, {"threads": threads, "laps": laps}) for name, laps in JOBS.items()],
        [Ratio(heap.name, tuple(peer.name for peer in peers))],
    )
