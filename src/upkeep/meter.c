/* Counts uses exactly, and at little cost to a pool whose objects are held only for a moment.
 *
 * Two readings of the precise clock cost more than the rest of an acquire and a release. So once a
 * tally has had a thousand uses within one tick of the coarse clock, it times the rest of that
 * tick's by the coarse one. Those last a few microseconds on average. Each then counts as 0, but
 * for the one in which the clock ticks, so the sum stays right and no long use is missed. */
#include "meter.h"

enum {
    PRECISE_PER_TICK = 1024,
    FEWEST_OWN = 32,
    OWN_PER_CPU = 2,
    BY_COARSE_CLOCK = 1, /* in a stamp */
};

/* All relaxed: the counts order nothing, and the pool orders one holder after another. */
struct tally {
    _Alignas(CACHE_LINE) _Atomic uint64_t acquires;
    _Atomic int64_t tick; /* the coarse time of the last one */
    _Atomic uint64_t acquires_before_tick;
    _Atomic uint64_t sum_ns, buckets[WAIT_BOUNDS + 1];
};

static size_t tally_bytes(const struct meter *meter) {
    return (meter->own + meter->shared) * sizeof(struct tally);
}

bool weir__meter_open(weir_pool *pool, struct meter *meter) {
    size_t most = max_size(FEWEST_OWN, OWN_PER_CPU * pool->settings.cpus);
    size_t limit = weir__ledger_limit(pool);
    meter->own = (uint32_t)min_size(limit, most);
    meter->shared = limit > most ? (uint32_t)(OWN_PER_CPU * pool->settings.cpus) : 1;
    meter->tallies = weir__memory_take(&(struct memory){.allocator = pool->memory.allocator},
                                       tally_bytes(meter));
    return meter->tallies;
}

void weir__meter_close(weir_pool *pool, struct meter *meter) {
    weir__memory_give(&(struct memory){.allocator = pool->memory.allocator}, meter->tallies,
                      tally_bytes(meter));
    meter->tallies = NULL;
}

static struct tally *tally_of(const struct meter *meter, uint32_t index) {
    return &meter->tallies[likely(index < meter->own) ? index : meter->own + index % meter->shared];
}

/* Returns the old count. */
static ALWAYS_INLINE uint64_t tally_add(_Atomic uint64_t *count, uint64_t n, bool own) {
    if (!likely(own))
        return add_relaxed(count, n);
    uint64_t old = load_relaxed(count);
    store_relaxed(count, old + n);
    return old;
}

int64_t weir__meter_acquire(struct meter *meter, uint32_t index) {
    int64_t tick = weir__os_coarse_now();
    struct tally *tally = tally_of(meter, index);
    uint64_t before = tally_add(&tally->acquires, 1, index < meter->own);
    if (load_relaxed(&tally->tick) != tick) {
        store_relaxed(&tally->tick, tick);
        store_relaxed(&tally->acquires_before_tick, before);
    } else if ((int64_t)(before - load_relaxed(&tally->acquires_before_tick)) >= PRECISE_PER_TICK) {
        return 2 * tick + BY_COARSE_CLOCK;
    }
    return 2 * later(weir__os_now(), 1);
}

void weir__meter_release(struct meter *meter, uint32_t index, int64_t stamp, int64_t coarse_now) {
    int64_t now = !(stamp & BY_COARSE_CLOCK) ? weir__os_now()
                  : coarse_now               ? coarse_now
                                             : weir__os_coarse_now();
    int64_t ns = now - (stamp >> 1);
    struct tally *tally = tally_of(meter, index);
    tally_add(&tally->buckets[wait_bucket(ns)], 1, index < meter->own);
    if (ns > 0)
        tally_add(&tally->sum_ns, (uint64_t)ns, index < meter->own);
}

void weir__meter_construction(struct meter *meter, int64_t began) {
    int64_t ns = weir__os_now() - began;
    meter->constructions.buckets[wait_bucket(ns)]++;
    meter->constructions.sum_ns += (uint64_t)ns;
}

uint64_t weir__meter_read(const struct meter *meter, struct durations *held) {
    uint64_t acquires = 0;
    for (uint32_t i = 0; i < meter->own + meter->shared; i++) {
        const struct tally *tally = &meter->tallies[i];
        for (unsigned bucket = 0; held && bucket <= WAIT_BOUNDS; bucket++)
            held->buckets[bucket] += load_relaxed(&tally->buckets[bucket]);
        if (held)
            held->sum_ns += load_relaxed(&tally->sum_ns);
        acquires += load_relaxed(&tally->acquires);
    }
    return acquires;
}
