/* One cache: an array of free objects behind a gate.
 *
 * In a hit, the owner moves `top` first and looks at the gate second: see <weir/inline.h>. After
 * its heavy fence a drain therefore sees every hit that succeeded, and at most one move that the
 * gate is about to refuse. One atomic step on `state` settles whose that move is.
 *
 *   state    set by     means
 *   OPEN     the owner  it is out, or in a hit
 *   FENCED   the owner  the same, but each hit has a real fence, so a drain needs no heavy one; or
 *                       it has left the gate shut, since the mode allows no hits
 *   BUSY     the owner  it is in a miss, and has the array to itself; it never locks or runs a hook
 *   PARKED   the owner  it saw that caches may not be used, and gave its objects to the depot; its
 *                       `top` rests on the spare place below the array
 *   n >= 0   a drain    the drain took the first n objects
 *
 * The owner opens the cache again, with no lock, in its first miss that finds the mode open. */
#ifndef WEIR_SRC_CACHE_H
#define WEIR_SRC_CACHE_H

#include "../base/tuning.h"
#include "depot.h"
#include <weir/cache.h>

enum { CACHE_OPEN = -1, CACHE_FENCED = -2, CACHE_BUSY = -3, CACHE_PARKED = -4 };

/* A cache starts by taking few loose objects at a time, so a thread that needs few builds few. */
enum { FIRST_REFILL = 32, LARGEST_REFILL = 128 };

struct weir_cache {
    struct weir_explicit_ start;

    /* `front` is that in `start`, or the pool has it. `block` is the array, with a spare place
     * at each end for a push that the gate refuses. Both are atomic only for weir_in_use(). */
    _Atomic(struct weir_front_ *) front;
    _Atomic(void **) block;
    _Atomic int32_t state;
    uint32_t allocated;   /* how many objects the array has room for */
    uint32_t refill_size; /* how many loose objects a refill takes */
    bool has_missed;      /* its array may grow at the next miss */
    bool must_serve;      /* what it gave to the depot may be for a waiter */
    struct shelf_choice shelves;
    struct depot *depot;
    const _Atomic uint32_t *size; /* how many objects the pool wants it to hold at most */
    /* Objects that its owners took from the rest of the pool, less those they gave. It wraps. */
    _Atomic size_t drawn;
    _Alignas(8) _Atomic uint64_t exhausted; /* its owners' share of the pool's count */
    uint32_t strays;                        /* releases into another extent than the window's */
    uint32_t above_blank;                   /* and of slots that no window may cover */
    uint32_t stamps_left;                   /* for handles, from `stamp` on */
    uint64_t stamp;

    /* For the holder of the pool's lock. */
    uint32_t thread; /* its owner's id, or 0 if it is explicit */
    uint32_t position;
    weir_cache *next_closed;
};

static inline struct weir_front_ *cache_front(const weir_cache *cache) {
    return load_relaxed(&cache->front);
}

/* Only its owner writes it, so this needs no read-modify-write. */
static inline void cache_draw(weir_cache *cache, size_t n) {
    store_relaxed(&cache->drawn, load_relaxed(&cache->drawn) + n);
    depot_gauge(cache->depot, n);
}

/* Makes a front that has no cache: every pop misses, and every release goes to the library. */
void weir__front_clear(struct weir_front_ *front);
/* Sets up a parked cache, in memory that is zeroed or held a closed one. False if out of memory. */
bool weir__cache_init(weir_cache *cache, struct weir_front_ *front, uint32_t allocated);
/* It is empty, and its owner is out. */
void weir__cache_finish(weir_cache *cache);
/* An estimate while its owner is at work. Lock-free. */
size_t weir__cache_count(const weir_cache *cache);

/* For the owner. All are lock-free. `moved` is by how many objects it has just moved `top` in vain:
 * none, or all that it is asking for. */

/* Takes from `least` to `most` objects, refilling as needed, or none. Returns how many. */
size_t weir__cache_take(weir_cache *cache, size_t moved, void **out, size_t least, size_t most);
/* Stores all `n`, spilling as needed. True once they are in the cache, or a drain has taken them
 * from it; false if they must go to the loose stack instead. */
bool weir__cache_put(weir_cache *cache, size_t moved, void *const *objects, size_t n);
/* Undoes a push of `n` that the gate refused. False if it cannot, since a drain has taken them. */
bool weir__cache_take_back(weir_cache *cache, size_t n);
/* Gives it a longer array, if memory allows. This one allocates. */
void weir__cache_enlarge(weir_cache *cache, uint32_t allocated);

/* Has the window cover a slot that has just been released outside it, if it can. */
void weir__cache_aim(weir_cache *cache, const struct extent *extent, uint32_t index);

/* For a trim, which has lowered `first_blank` and fenced. The next release aims it afresh. */
static inline void cache_close_window(weir_cache *cache) {
    store_relaxed(as_atomic_address(&cache_front(cache)->limit), 0);
}

/* For a drain, which has changed the mode and fenced. Both wait while the owner is BUSY. */

/* Shuts the gate. True if the owner may be in a hit that has no fence, so that only the heavy
 * one makes it safe to go on. */
bool weir__cache_shut(weir_cache *cache);
/* Takes all of its objects, the last released first. False if that is not `safe`. */
bool weir__cache_drain(weir_cache *cache, bool safe, struct slot_list *taken);
/* For the child of a fork, where the owner may have vanished at any step. */
struct slot_list weir__cache_abandon(weir_cache *cache);

#endif
