/* The workloads that acquire and release as fast as they can. Compiled once for each contender.
 *
 * An operation is an acquire, one write and a release. With EIGHT_POOLS each loop is inlined twice,
 * for one pool and for eight, so that the choice costs nothing inside it. Slot i belongs to pool
 * i % pools. */
#include "contender.h"
#include "ring.h"

#include <string.h>
#include <valgrind/valgrind.h>

#ifdef EIGHT_POOLS
enum { MAX_POOLS = 8 };
#else
enum { MAX_POOLS = 1 }; /* which nearly halves the time to compile */
#endif

enum {
    POOL_CAPACITY = 65536,
    LAP = 2048,     /* the fewest operations between two calls of next_lap() */
    CHURN_STEP = 8, /* replaced at a time */
    BULK = 32,
};

static pool_t pools[MAX_POOLS];
static void **all_slots; /* each thread's, with a gap between */

static void **slots_of(size_t thread) {
    return all_slots + thread * (options.hold + 32);
}

static void create_pools(void) {
    size_t peak = (options.threads * options.hold + options.pools - 1) / options.pools;
    size_t needed = peak + options.threads * SPARE_PER_THREAD;
    size_t capacity = needed > POOL_CAPACITY ? needed : POOL_CAPACITY;
    for (size_t i = 0; i < options.pools; i++)
        pools[i] = options.capacity ? pool_create(options.capacity, 0)
                                    : pool_create(capacity, capacity - peak);
}

/* Creates the pools, and leaves every thread holding its peak. Reports what that costs in resident
 * memory. With `deal`, neighbouring objects go to different threads. */
INLINE void set_up(struct worker *worker, local_t *locals, size_t n, bool deal) {
    size_t before = 0;
    team_barrier();
    if (worker->index == 0) {
        before = resident_bytes();
        create_pools();
    }
    team_barrier();
    for (size_t i = 0; i < n; i++)
        locals[i] = local_open(pools[i]);
    for (size_t i = 0; i < options.hold; i++) {
        if (!deal)
            slots_of(worker->index)[i] = memset(written(get(&locals[i % n]), 0), 1, options.size);
        else if (worker->index == 0)
            for (size_t thread = 0; thread < options.threads; thread++)
                slots_of(thread)[i] = written(get(&locals[i % n]), 0);
    }
    team_barrier();
    if (worker->index == 0)
        report("bytes", ((double)resident_bytes() - (double)before) /
                            (double)(options.threads * options.hold));
    team_barrier();
}

INLINE void put_all(local_t *locals, size_t n, void **slots, size_t count) {
    for (size_t i = 0; i < count; i++)
        put(&locals[i % n], slots[i]);
}

/* As set_up(), but leaves the objects free. */
INLINE void warm_up(struct worker *worker, local_t *locals, size_t n) {
    set_up(worker, locals, n, false);
    put_all(locals, n, slots_of(worker->index), options.hold);
}

/* It counts down, so that the loop adds only two instructions to those that counts.py limits. */
INLINE void pair(struct worker *worker, local_t *locals, size_t n) {
    warm_up(worker, locals, n);
    start_laps(worker);
    do {
        for (size_t i = LAP; i > 0; i--)
            put(&locals[i % n], written(get(&locals[i % n]), i));
    } while (next_lap(worker, LAP));
}

INLINE void burst(struct worker *worker, local_t *locals, size_t n) {
    void **slots = slots_of(worker->index);
    size_t hold = options.hold, repeats = (LAP + hold - 1) / hold;
    warm_up(worker, locals, n);
    start_laps(worker);
    do {
        for (size_t repeat = 0; repeat < repeats; repeat++) {
            for (size_t i = 0; i < hold; i++)
                slots[i] = written(get(&locals[i % n]), i);
            put_all(locals, n, slots, hold);
        }
    } while (next_lap(worker, repeats * hold));
}

/* One shuffle of the slots after another, so that no step names a slot twice. */
static void fill_order(uint16_t *order, uint64_t seed) {
    size_t hold = options.hold;
    if (hold < CHURN_STEP || LAP % hold)
        die("hold must be a power of two from %d to %d", CHURN_STEP, LAP);
    for (uint16_t *run = order; run < order + LAP; run += hold) {
        for (size_t i = 0; i < hold; i++) {
            size_t other = random_below(&seed, i + 1);
            run[i] = run[other];
            run[other] = (uint16_t)i;
        }
    }
}

INLINE void replace(struct worker *worker, local_t *locals, size_t n, bool deal) {
    void **slots = slots_of(worker->index);
    uint16_t order[LAP] = {0};
    fill_order(order, worker->index);
    set_up(worker, locals, n, deal);
    start_laps(worker);
    do {
        for (const uint16_t *step = order; step < order + LAP; step += CHURN_STEP) {
            for (size_t i = 0; i < CHURN_STEP; i++)
                put(&locals[step[i] % n], slots[step[i]]);
            for (size_t i = 0; i < CHURN_STEP; i++)
                slots[step[i]] = written(get(&locals[step[i] % n]), i);
        }
    } while (next_lap(worker, LAP));
}

INLINE void churn(struct worker *worker, local_t *locals, size_t n) {
    replace(worker, locals, n, false);
}

INLINE void mixed(struct worker *worker, local_t *locals, size_t n) {
    replace(worker, locals, n, true);
}

static struct channel {
    struct ring ring;
    APART void *entries[RING_ENTRIES];
} *channels;

INLINE void produce(struct worker *worker, local_t *locals, size_t n, struct channel *channel) {
    size_t at = 0, seen = 0;
    do {
        ring_wait_for_room(&channel->ring, at, &seen);
        for (size_t end = at + RING_BLOCK; at < end; at++)
            channel->entries[at % RING_ENTRIES] = written(get(&locals[at % n]), at);
        ring_advance(&channel->ring.written, at);
    } while (next_lap(worker, RING_BLOCK));
    ring_close(&channel->ring);
}

INLINE void consume(struct worker *worker, local_t *locals, size_t n, struct channel *channel) {
    size_t at = 0, seen = 0;
    while (ring_wait_for_block(&channel->ring, at, &seen)) {
        for (size_t end = at + RING_BLOCK; at < end; at++) {
            size_t *object = channel->entries[at % RING_ENTRIES];
            if (*object != at)
                die("an object changed while it was in use");
            put(&locals[at % n], object);
        }
        ring_advance(&channel->ring.read, at);
        next_lap(worker, RING_BLOCK);
    }
}

/* Both ends count each object, so the figure is the time from one object to the next. */
INLINE void handoff(struct worker *worker, local_t *locals, size_t n) {
    if (options.threads % 2 || options.hold < RING_ENTRIES / 2)
        die("handoff needs an even number of threads, and hold=%d or more", RING_ENTRIES / 2);
    warm_up(worker, locals, n);
    start_laps(worker);
    if (worker->index % 2 == 0)
        produce(worker, locals, n, &channels[worker->index / 2]);
    else
        consume(worker, locals, n, &channels[worker->index / 2]);
}

/* Writes to and releases all that has arrived. Returns the new position. */
INLINE size_t take_in(local_t *locals, size_t n, struct channel *in, const uint16_t *order,
                      size_t at) {
    size_t end = ring_position(&in->ring.written);
    if (at == end)
        return at;
    for (; at < end; at++)
        put(&locals[order[at % LAP] % n], written(in->entries[at % RING_ENTRIES], at));
    ring_advance(&in->ring.read, at);
    return at;
}

/* Two threads each replace objects picked at random, and send the old ones to each other. Neither
 * waits without taking in, or both could wait for room. They pick in the same order, which tells
 * the receiver an object's pool. */
INLINE void scatter(struct worker *worker, local_t *locals, size_t n) {
    if (options.threads % 2)
        die("scatter needs an even number of threads");
    struct channel *out = &channels[worker->index], *in = &channels[worker->index ^ 1];
    void **slots = slots_of(worker->index);
    uint16_t order[LAP] = {0};
    fill_order(order, worker->index / 2);
    set_up(worker, locals, n, false);
    size_t sent = 0, received = 0, seen = 0;
    start_laps(worker);
    do {
        for (unsigned spins = 0; !ring_has_room(&out->ring, sent, &seen); spins++) {
            received = take_in(locals, n, in, order, received);
            ring_pause(spins);
        }
        for (size_t end = sent + RING_BLOCK; sent < end; sent++) {
            size_t slot = order[sent % LAP];
            out->entries[sent % RING_ENTRIES] = slots[slot];
            slots[slot] = written(get(&locals[slot % n]), sent);
        }
        ring_advance(&out->ring.written, sent);
        received = take_in(locals, n, in, order, received);
    } while (next_lap(worker, RING_BLOCK));
    ring_close(&out->ring);
    for (seen = received; ring_wait_for_block(&in->ring, received, &seen);)
        seen = received = take_in(locals, n, in, order, received);
}

/* Each thread tries for `hold` objects of a pool that may not have them; an operation is one try,
 * with its release if it succeeded. `ballast` objects stay in use throughout. */
static void scramble(struct worker *worker) {
    if (worker->index == 0)
        create_pools();
    team_barrier();
    local_t local = local_open(pools[0]);
    void **slots = slots_of(worker->index);
    size_t hold = options.hold, repeats = (LAP + hold - 1) / hold;
    for (size_t i = 0; worker->index == 0 && i < options.ballast; i++)
        written(get(&local), i);
    start_laps(worker);
    do {
        for (size_t repeat = 0; repeat < repeats; repeat++) {
            size_t got = 0;
            for (size_t i = 0; i < hold; i++) {
                void *object = get(&local);
                if (object)
                    slots[got++] = written(object, i);
            }
            put_all(&local, 1, slots, got);
        }
    } while (next_lap(worker, repeats * hold));
}

#ifdef HAS_BULK
INLINE void bulk(struct worker *worker, local_t *locals, size_t n) {
    void **slots = slots_of(worker->index);
    size_t hold = options.hold, repeats = (LAP + hold - 1) / hold;
    if (hold % BULK || n != 1)
        die("bulk needs one pool, and hold a multiple of %d", BULK);
    warm_up(worker, locals, n);
    start_laps(worker);
    do {
        for (size_t repeat = 0; repeat < repeats; repeat++) {
            for (void **call = slots; call < slots + hold; call += BULK) {
                if (!get_many(locals, call, BULK))
                    die("a bulk acquire failed while objects were free");
                for (size_t i = 0; i < BULK; i++)
                    written(call[i], i);
            }
            for (void **call = slots; call < slots + hold; call += BULK)
                put_many(locals, call, BULK);
        }
    } while (next_lap(worker, repeats * hold));
}
#endif

static void measure(void (*body)(struct worker *)) {
    if (options.pools != 1 && options.pools != MAX_POOLS)
        die("pools must be 1, or 8 in a program built with EIGHT_POOLS");
    all_slots = scratch(options.threads * (options.hold + 32) * sizeof *all_slots);
    channels = scratch(options.threads * sizeof *channels);
    /* For counts.py: what the rings share is not the contender's doing. */
    VALGRIND_PRINTF("rings %p %p\n", (void *)channels, (void *)(channels + options.threads));
    time_team(body);
    for (size_t i = 0; i < options.pools; i++)
        pool_finish(pools[i]);
}

#define DEFINE_RUN(name)                                                                           \
    static void name##_in_one(struct worker *worker) {                                             \
        local_t local;                                                                             \
        name(worker, &local, 1);                                                                   \
    }                                                                                              \
    static void name##_in_eight(struct worker *worker) {                                           \
        local_t locals[MAX_POOLS];                                                                 \
        name(worker, locals, MAX_POOLS);                                                           \
    }                                                                                              \
    static void run_##name(void) {                                                                 \
        measure(MAX_POOLS == 1 || options.pools == 1 ? name##_in_one : name##_in_eight);           \
    }

DEFINE_RUN(pair)
DEFINE_RUN(burst)
DEFINE_RUN(churn)
DEFINE_RUN(mixed)
DEFINE_RUN(handoff)
DEFINE_RUN(scatter)
#ifdef HAS_BULK
DEFINE_RUN(bulk)
#endif

static void run_scramble(void) {
    if (!options.capacity)
        die("scramble needs a capacity");
    measure(scramble);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"pair", run_pair},           {"burst", run_burst},
        {"churn", run_churn},         {"mixed", run_mixed},
        {"handoff", run_handoff},     {"scatter", run_scatter},
        {"scramble", run_scramble},   {"steady", latency_steady},
        {"growing", latency_growing}, {"draining", latency_draining},
#ifdef HAS_BULK
        {"bulk", run_bulk},
#endif
    };
    const struct workload *workload = parse_arguments(argc, argv, workloads, COUNT(workloads));
    contender_start();
    workload->run();
    return 0;
}
