"""The suite for arenas."""

from suite import Case, Contender, Figure, Ratio, Suite


def arena_suite() -> Suite:
    ours = [
        Contender(name, label, "arenas-glibc", workload=name)
        for name, label in [
            ("heap", "weir_arena, heap"),
            ("account", "weir_arena, account"),
            ("resource", "weir::arena_resource"),
        ]
    ]
    peers = [
        Contender("apr", "APR, one pool cleared", "arenas-glibc", workload="apr"),
        Contender("subpool", "APR, a pool for each", "arenas-glibc", workload="subpool"),
        *(
            Contender(
                f"pmr-{name}",
                f"monotonic_buffer_resource, {name}",
                f"arenas-{name}",
                origin=("malloc", library),
                workload="monotonic",
            )
            for name, library in [("glibc", "libc.so"), ("mimalloc", "libmimalloc")]
        ),
    ]
    return Suite(
        "arenas",
        "Each allocation has from 8 to 256 bytes, and its first byte is written. After a request "
        "or a frame, all are freed. weir's arenas are under a budget, and keep no memory in "
        "between. The standard's resource starts with 4 KiB, as weir's do.",
        [Figure("ns", "ns per allocation, with its share of the freeing")],
        [*ours, *peers],
        [Case("request of 20", "", {"hold": 20}), Case("frame of 100,000", "", {"hold": 100_000})],
        [Ratio(own.name, tuple(peer.name for peer in peers)) for own in ours],
    )
