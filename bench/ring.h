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

INLINE size_t ring_position(atomic_size_t *other_side) {
    /* Acquire: pairs with ring_advance(), before we touch the entries that it has passed. */
    return atomic_load_explicit(other_side, memory_order_acquire);
}

/* `seen` is the caller's copy of the other side's position, read again only when it must be. */
INLINE bool ring_has_room(struct ring *ring, size_t position, size_t *seen) {
    if (position - *seen == RING_ENTRIES)
        *seen = ring_position(&ring->read);
    return position - *seen != RING_ENTRIES;
}

INLINE void ring_wait_for_room(struct ring *ring, size_t position, size_t *seen) {
    for (unsigned spins = 0; !ring_has_room(ring, position, seen); spins++)
        ring_pause(spins);
}

/* Returns false once the ring is closed and empty. */
INLINE bool ring_wait_for_block(struct ring *ring, size_t position, size_t *seen) {
    for (unsigned spins = 0; position == *seen; spins++) {
        if (spins)
            ring_pause(spins);
        /* Acquire: pairs with ring_close(), so that we then see the last block. */
        bool closed = atomic_load_explicit(&ring->closed, memory_order_acquire);
        *seen = ring_position(&ring->written);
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
