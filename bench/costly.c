/* A pool of costly objects, with ageing and validation on: weir, and with peer=1 a pool under a
 * mutex and a condition variable that keeps the same promises.
 *
 * Both build an object when none is free and there is room, hand out the one released last, check
 * its lifetime on acquire and on release, validate it if it has lain free long enough, and stamp it
 * for maintenance, which a third thread runs. Hooks and clocks are called outside the mutex. */
#include "harness.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir/weir.h>

#define SECOND INT64_C(1000000000)
#define TIMEOUT (30 * SECOND)

/* Times are kept in buckets, 16 to each doubling, so a percentile is up to 6% too high. */
enum { FINE = 16, BUCKETS = 64 * FINE, OBJECT_SIZE = 64 };

static int construct(void *object, void *context) {
    (void)context;
    *(bool *)object = true;
    return 0;
}

static int validate(void *object, void *context) {
    (void)context;
    return !*(bool *)object;
}

static void destruct(void *object, void *context) {
    (void)context;
    *(bool *)object = false;
}

static weir_config config = {
    .object_size = OBJECT_SIZE,
    .construct = construct,
    .validate = validate,
    .destruct = destruct,
    .min_idle = 1,
    .max_idle_ns = 600 * SECOND,
    .max_lifetime_ns = 1800 * SECOND,
};
static weir_pool *pool;

struct entry {
    APART char object[OBJECT_SIZE];
    int64_t expires, freed;
};

static struct {
    APART pthread_mutex_t mutex;
    size_t count, built, waiters;
    struct entry **free; /* coldest first */
    pthread_cond_t changed;
} peer = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* The cheapest clock that will do for ages. */
static int64_t coarse_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static void peer_unlock_and_wake(void) {
    bool awaited = peer.waiters;
    pthread_mutex_unlock(&peer.mutex);
    if (awaited)
        pthread_cond_signal(&peer.changed);
}

static struct entry *peer_build(void) {
    struct entry *entry = aligned_alloc(_Alignof(struct entry), sizeof *entry);
    if (!entry || config.construct(entry->object, NULL))
        die("cannot build an object");
    entry->expires = coarse_now() + config.max_lifetime_ns;
    return entry;
}

static void peer_discard(struct entry *entry) {
    config.destruct(entry->object, NULL);
    free(entry);
    pthread_mutex_lock(&peer.mutex);
    peer.built--;
    peer_unlock_and_wake();
}

/* A free object, or NULL for room to build one. */
static struct entry *peer_take(struct timespec *deadline) {
    pthread_mutex_lock(&peer.mutex);
    while (!peer.count && peer.built == config.capacity) {
        if (!deadline->tv_sec) {
            clock_gettime(CLOCK_MONOTONIC, deadline);
            deadline->tv_sec += TIMEOUT / SECOND;
        }
        peer.waiters++;
        if (pthread_cond_timedwait(&peer.changed, &peer.mutex, deadline) == ETIMEDOUT)
            die("an acquire timed out");
        peer.waiters--;
    }
    struct entry *entry = peer.count ? peer.free[--peer.count] : NULL;
    peer.built += !entry;
    pthread_mutex_unlock(&peer.mutex);
    return entry;
}

static void *peer_acquire(void) {
    struct timespec deadline = {0};
    for (struct entry *entry; (entry = peer_take(&deadline)); peer_discard(entry)) {
        int64_t now = coarse_now();
        bool trusted = now - entry->freed < config.validate_after_ns;
        if (now < entry->expires && (trusted || !config.validate(entry->object, NULL)))
            return entry;
    }
    return peer_build();
}

static void peer_release(struct entry *entry) {
    entry->freed = coarse_now();
    if (entry->freed >= entry->expires) {
        peer_discard(entry);
        return;
    }
    pthread_mutex_lock(&peer.mutex);
    peer.free[peer.count++] = entry;
    peer_unlock_and_wake();
}

static int64_t peer_maintain(void) {
    int64_t now = coarse_now();
    struct entry *stale = NULL;
    pthread_mutex_lock(&peer.mutex);
    for (size_t i = 0; i < peer.count && !stale; i++) {
        bool idle = peer.count > config.min_idle && now - peer.free[i]->freed >= config.max_idle_ns;
        if (idle || now >= peer.free[i]->expires) {
            stale = peer.free[i];
            memmove(&peer.free[i], &peer.free[i + 1], (--peer.count - i) * sizeof(void *));
        }
    }
    bool builds = peer.count < config.min_idle && peer.built < config.capacity;
    peer.built += builds;
    pthread_mutex_unlock(&peer.mutex);
    if (stale)
        peer_discard(stale);
    if (builds)
        peer_release(peer_build());
    return stale || builds ? 0 : SECOND;
}

INLINE void *acquire(void) {
    void *object;
    if (options.peer)
        return peer_acquire();
    if ((errno = weir_acquire_timed(pool, TIMEOUT, &object)))
        die("an acquire failed: %s", strerror(errno));
    return object;
}

INLINE void release(void *object) {
    if (options.peer)
        peer_release(object);
    else if (weir_release(pool, object))
        die("a release was refused");
}

static void *maintain(void *unused) {
    for (;;) {
        int64_t pause = options.peer ? peer_maintain() : weir_maintain(pool);
        nanosleep(&(struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)}, NULL);
    }
    return unused;
}

static void (*use)(void);
static uint64_t (*waits)[BUCKETS]; /* by thread */

static size_t bucket_of(uint64_t ns) {
    size_t shift = ns < 2 * FINE ? 0 : (size_t)(63 - __builtin_clzll(ns / FINE));
    return shift * FINE + (size_t)(ns >> shift);
}

static uint64_t top_of(size_t bucket) {
    size_t shift = bucket < 2 * FINE ? 0 : bucket / FINE - 1;
    return ((uint64_t)(bucket - shift * FINE + 1) << shift) - 1;
}

/* The least time that all but one in `rare` of the acquires kept to. */
static void report_percentile(const char *name, uint64_t rare) {
    uint64_t counts[BUCKETS] = {0}, total = 0, above = 0;
    for (size_t thread = 0; thread < options.threads; thread++) {
        for (size_t i = 0; i < BUCKETS; i++) {
            counts[i] += waits[thread][i];
            total += waits[thread][i];
        }
    }
    size_t bucket = BUCKETS - 1;
    while (bucket && (above += counts[bucket]) <= total / rare)
        bucket--;
    report(name, (double)top_of(bucket));
}

INLINE void turn(uint64_t *histogram) {
    uint64_t start = histogram ? now_ns() : 0;
    uint64_t *object = acquire();
    if (histogram)
        histogram[bucket_of(now_ns() - start)]++;
    object[1]++;
    escape(object);
    if (use)
        use();
    release(object);
}

/* Reading the clock can cost more than an acquire, so waits are timed in a pass of their own. */
static void take_turns(struct worker *worker) {
    size_t lap = use ? 1 : 64;
    start_laps(worker);
    do {
        for (size_t i = 0; i < lap; i++)
            turn(NULL);
    } while (next_lap(worker, lap));
    team_barrier();
    for (uint64_t end = now_ns() + options.us * 1000; now_ns() < end;)
        for (size_t i = 0; i < lap; i++)
            turn(waits[worker->index]);
}

static void run(void (*while_holding)(void), int64_t validate_after_ns) {
    if (!options.capacity)
        die("this workload needs a capacity");
    use = while_holding;
    config.capacity = options.capacity;
    config.validate_after_ns = validate_after_ns;
    escape(&config); /* the peer too must call its hooks through pointers */
    waits = scratch(options.threads * sizeof *waits);
    if (options.peer) {
        pthread_condattr_t monotonic;
        pthread_condattr_init(&monotonic);
        pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
        pthread_cond_init(&peer.changed, &monotonic);
        peer.free = scratch(options.capacity * sizeof(void *));
    } else if (!(pool = weir_create(&config))) {
        die("cannot create the pool: %s", strerror(errno));
    }
    pthread_t maintainer;
    if (pthread_create(&maintainer, NULL, maintain, NULL) != 0)
        die("cannot start a thread");
    time_team(take_turns);
    report_percentile("p99.9", 1000);
    report_percentile("worst", UINT64_MAX);
}

static void compute(void) {
    for (uint64_t end = now_ns() + 1000; now_ns() < end;)
        continue;
}

static void yield(void) {
    sched_yield();
}

static void doze(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

static void validating(void) {
    run(NULL, 0);
}

static void trusting(void) {
    run(NULL, SECOND / 2);
}

static void computing(void) {
    run(compute, 0);
}

static void yielding(void) {
    run(yield, 0);
}

static void sleeping(void) {
    run(doze, 0);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"validating", validating}, {"trusting", trusting}, {"computing", computing},
        {"yielding", yielding},     {"sleeping", sleeping},
    };
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}
