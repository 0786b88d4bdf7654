/* The positions of a ring between one producer and one consumer; the entries are the caller's.
 *
 * Entries pass a block at a time, so that the ring costs little beside what is measured. */
#ifndef BENCH_RING_H
#define BENCH_RING_H

#include "harness.h"

#include <sched.h>

enum { RING_ENTRIES = 1024, RING_BLOCK = 64 };

struct ring {
    APART atomic_size_t written;
    APART atomic_size_t read;
    APART atomic_bool closed;
};

/* The other side may have lost its processor. */
INLINE void ring_pause(unsigned spins) {
    if (spins > 4096)
        sched_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#endif
}

/* `seen` is the caller's copy of the other side's position, read again only when it must be. */
INLINE void ring_wait_for_room(struct ring *ring, size_t position, size_t *seen) {
    for (unsigned spins = 0; position - *seen == RING_ENTRIES; spins++) {
        if (spins)
            ring_pause(spins);
        /* Acquire: pairs with ring_advance(), before we overwrite what the consumer has read. */
        *seen = atomic_load_explicit(&ring->read, memory_order_acquire);
    }
}

/* Returns false once the ring is closed and empty. */
INLINE bool ring_wait_for_block(struct ring *ring, size_t position, size_t *seen) {
    for (unsigned spins = 0; position == *seen; spins++) {
        if (spins)
            ring_pause(spins);
        /* Acquire: these pair with ring_close() and ring_advance(); we read the entries next. */
        bool closed = atomic_load_explicit(&ring->closed, memory_order_acquire);
        *seen = atomic_load_explicit(&ring->written, memory_order_acquire);
        if (closed)
            break;
    }
    return position != *seen;
}

INLINE void ring_advance(atomic_size_t *side, size_t position) {
    /* Release: pairs with the acquire in the other side's wait. */
    atomic_store_explicit(side, position, memory_order_release);
}

INLINE void ring_close(struct ring *ring) {
    /* Release: pairs with ring_wait_for_block(), which must then see the last block. */
    atomic_store_explicit(&ring->closed, true, memory_order_release);
}

#endif
