/* Pools that look after their objects: validation, ageing, paced construction, retiring, shrinking,
 * limits on waiters, leak records and live tracking. One such rig exists at a time. */
#include "stress.h"

#include <inttypes.h>

enum { MOST_PENDING = 64, SEEN = 2 * MOST_THREADS };

struct costly {
    struct object object;
    size_t born;       /* how many retirements had begun when its construction did */
    bool unchecked;    /* it has been used or rejected since it last passed `validate` */
    int64_t first_use; /* no earlier than the pool's own record of its birth */
};

static struct upkeep {
    int64_t start;
    size_t outage; /* so many constructions fail at first, and a few later; 0: none ever does */
    _Atomic size_t attempts, constructing, validations, retirements_begun, retirements_done;
    _Atomic bool ever_built;
    void *_Atomic pending[MOST_PENDING];
    struct ledger callers; /* its limit is the capacity plus `max_waiters` */

    enum who { THREADS_WAIT, CALLBACKS_WAIT, BOTH_WAIT } who;

    struct {
        _Atomic uint64_t thread;
        const void *_Atomic site;
    } seen[SEEN];
} upkeep;

static _Thread_local struct {
    const void *object;
    size_t reports;
} sought;

static void begin_construction(struct rig *rig, struct costly *costly) {
    const weir_config *config = &rig->config;
    size_t at_once = relaxed_add(&upkeep.constructing, 1) + 1;
    CHECK(!config->max_constructing || at_once <= config->max_constructing,
          "%zu constructions at once, above max_constructing", at_once);
    CHECK(relaxed_add(&rig->alive, 1) < rig->objects.limit, "more objects exist than the capacity");
    size_t attempts = relaxed_add(&upkeep.attempts, 1) + 1;
    fence(); /* pairs with retire() and end_construction() */
    if (upkeep.outage && !relaxed_load(&upkeep.ever_built)) {
        size_t pauses = (size_t)((now() - upkeep.start) / config->backoff_ns);
        CHECK(attempts <= config->max_constructing + pauses,
              "%zu attempts in the time of %zu pauses, though none succeeded", attempts, pauses);
    }
    *costly = (struct costly){.born = relaxed_load(&upkeep.retirements_begun)};
}

static int end_construction(struct rig *rig, struct costly *costly) {
    size_t turn = relaxed_add(&rig->constructs, 1);
    bool fails = upkeep.outage && (turn < upkeep.outage || turn % 16 > 13);
    costly->object.constructed = !fails;
    if (fails)
        relaxed_sub(&rig->alive, 1);
    else
        relaxed_store(&upkeep.ever_built, true);
    relaxed_sub(&upkeep.constructing, 1);
    fence(); /* pairs with begin_construction() */
    return fails ? CONSTRUCT_FAILED : 0;
}

static int construct(void *object, void *context) {
    struct rig *rig = context;
    begin_construction(rig, object);
    if (relaxed_add(&rig->dawdles, 1) % 32 == 0)
        yield();
    return end_construction(rig, object);
}

/* One in four ends inside the hook. The others are left for end_pending(). */
static int start_construct(weir_pool *pool, void *object, void *context) {
    struct rig *rig = context;
    begin_construction(rig, object);
    size_t turn = relaxed_add(&rig->dawdles, 1);
    if (turn % 4) {
        while (!post(&upkeep.pending[turn++ % MOST_PENDING], object))
            continue;
        return 0;
    }
    int error = end_construction(rig, object);
    if (error && turn % 8)
        return error;
    succeeds(weir_constructed(pool, object, error), "weir_constructed in start_construct");
    return 0;
}

static void end_pending(struct rig *rig) {
    for (size_t i = 0; i < MOST_PENDING; i++) {
        void *object = collect(&upkeep.pending[i]);
        if (object)
            succeeds(weir_constructed(rig->pool, object, end_construction(rig, object)),
                     "weir_constructed");
    }
}

static void destruct(void *memory, void *context) {
    struct rig *rig = context;
    struct object *object = memory;
    CHECK(object->constructed, "object %p was destructed, but is not constructed", memory);
    CHECK(!object->holder, "object %p was destructed while in use", memory);
    object->constructed = false;
    if (relaxed_add(&rig->resets, 1) % 32 == 0)
        yield();
    relaxed_sub(&rig->alive, 1);
}

/* Rejects every fifth. Only an object that passes, or is new, has no residue. */
static int validate(void *memory, void *context) {
    struct rig *rig = context;
    struct object *object = memory;
    CHECK(object->constructed && !object->holder, "object %p was validated, but is not free",
          memory);
    size_t turn = relaxed_add(&upkeep.validations, 1);
    if (turn % 32 == 0)
        yield();
    bool rejected = turn % 5 == 4 && !relaxed_load(&rig->stop);
    object->residue = rejected ? DIRTY : 0;
    ((struct costly *)memory)->unchecked = rejected;
    return rejected;
}

/* With any `reset`, mark() looks for residue after every kind of acquire. */
static int keep(void *object, void *context) {
    (void)object, (void)context;
    return 0;
}

static void use_own_hooks(struct rig *rig) {
    upkeep = (struct upkeep){.start = now()};
    rig->traits |= PLAIN | CHECKED; /* so that nothing is added that excludes `construct` */
    rig->config.object_size = 2 * sizeof(struct costly);
    rig->config.construct = construct;
    rig->config.destruct = destruct;
}

void with_any_objects(struct rig *rig) {
    upkeep = (struct upkeep){.start = now()};
    if (one_in(&rig->random, 2))
        use_own_hooks(rig);
    if (one_in(&rig->random, 2))
        rig->traits |= GREEDY;
}

static int64_t moments(struct rig *rig) {
    return 20 * MICROSECOND << below(&rig->random, 7);
}

void with_validation(struct rig *rig) {
    use_own_hooks(rig);
    rig->config.validate = validate;
    rig->config.reset = one_in(&rig->random, 2) ? keep : NULL;
    rig->traits |= one_in(&rig->random, 2) ? GREEDY : 0;
}

void with_lifetimes(struct rig *rig) {
    use_own_hooks(rig);
    rig->config.max_lifetime_ns = moments(rig);
    rig->traits |= one_in(&rig->random, 2) ? GREEDY : 0;
}

void with_ageing(struct rig *rig) {
    with_any_objects(rig);
    rig->config.max_idle_ns = moments(rig);
    rig->config.min_idle = below(&rig->random, 5);
}

void with_pacing(struct rig *rig) {
    use_own_hooks(rig);
    weir_config *config = &rig->config;
    config->growth = WEIR_GROW_DEFAULT;
    config->max_constructing = 1 + below(&rig->random, 3);
    config->backoff_ns = 50 * MICROSECOND;
    config->max_backoff_ns = 200 * MICROSECOND;
    upkeep.outage = one_in(&rig->random, 2) ? 8 : 0;
    if (!one_in(&rig->random, 3)) {
        config->construct = NULL;
        config->start_construct = start_construct;
    }
}

void with_all_upkeep(struct rig *rig) {
    with_pacing(rig);
    rig->config.validate = validate;
    rig->config.max_lifetime_ns = 8 * moments(rig);
    rig->config.max_idle_ns = moments(rig);
    rig->config.min_idle = below(&rig->random, 3);
}

void with_few_waiters(struct rig *rig) {
    with_any_objects(rig);
    rig->config.max_waiters = 1 + below(&rig->random, 2);
    upkeep.who = (enum who)below(&rig->random, BOTH_WAIT + 1);
    upkeep.callers.limit = rig->config.capacity + rig->config.max_waiters;
}

void with_live_bits(struct rig *rig) {
    rig->config.flags |= WEIR_TRACK_LIVE;
}

/* Each thread acquires at one site only, so a torn record pairs it with another. */
static void on_leak(const weir_leak *leak, void *context) {
    struct rig *rig = context;
    CHECK(leak->pool == rig->pool && leak->object && leak->site && leak->thread &&
              leak->held_ns >= 0 && leak->held_ns <= now() - upkeep.start + SECOND,
          "a leak report makes no sense: %s", leak->message);
    size_t i = (size_t)(leak->thread % SEEN);
    for (uint64_t found = 0;
         !atomic_compare_exchange_strong_explicit(&upkeep.seen[i].thread, &found, leak->thread,
                                                  memory_order_relaxed, memory_order_relaxed) &&
         found != leak->thread;
         found = 0)
        i = (i + 1) % SEEN;
    const void *site =
        atomic_exchange_explicit(&upkeep.seen[i].site, leak->site, memory_order_relaxed);
    CHECK(!site || site == leak->site, "a leak report mixes two records: %s", leak->message);
    sought.reports += leak->object == sought.object;
}

void with_leak_records(struct rig *rig) {
    with_any_objects(rig);
    rig->config.leak_sample = one_in(&rig->random, 4) ? 3 : 1;
    rig->config.leak_after_ns = moments(rig);
    rig->config.on_leak = on_leak;
}

static int owned(struct worker *worker, int error) {
    if (!error)
        own(worker, worker->hand, 1);
    return error;
}

/* These three leave the object in the worker's hand. A cancel gives ETIMEDOUT. */

static int take_now(struct worker *worker) {
    return owned(worker, weir_acquire_many(worker->rig->pool, worker->hand, 1));
}

static int take_within(struct worker *worker, int64_t timeout) {
    return owned(worker, weir_acquire_timed(worker->rig->pool, timeout, worker->hand));
}

static int take_async(struct worker *worker, bool may_cancel) {
    struct request *request = worker->requests;
    request->release_at_once = false;
    do {
        request_arm(request);
        int error = weir_acquire_async(worker->rig->pool, &request->waiter, worker->hand);
        if (error != EINPROGRESS) {
            request_disarm(request);
            return owned(worker, error);
        }
        if (!request_await(request, may_cancel))
            return ETIMEDOUT;
    } while (request->error == EAGAIN);
    worker->hand[0] = request->object; /* `ready` has marked it */
    count_held(&worker->rig->objects, !request->error);
    return request->error;
}

static void release_or_discard(struct worker *worker) {
    disown(worker, worker->hand, 1);
    int (*put)(weir_pool *, void *) = one_in(&worker->random, 8) ? weir_discard : weir_release;
    succeeds(put(worker->rig->pool, worker->hand[0]), "a release");
}

static bool is_excused(struct rig *rig, int error) {
    bool paced = rig->config.max_constructing;
    return (paced && (error == EAGAIN || error == ETIMEDOUT)) ||
           (paced && upkeep.outage && error == CONSTRUCT_FAILED);
}

/* A timed acquire that has got rid of an unfit object tries no other once its time is up. */
static bool has_met_unfit(struct rig *rig) {
    weir_stats stats;
    weir_get_stats(rig->pool, &stats);
    return stats.invalid + stats.retired + stats.trimmed;
}

/* Acquires one object in any of the ways, and checks that it was fit to be handed out. */
void inspect_one(struct worker *worker) {
    struct rig *rig = worker->rig;
    const weir_config *config = &rig->config;
    struct entry entry = ledger_enter(&rig->objects, 1, true);
    size_t retired = relaxed_load(&upkeep.retirements_done), way = below(&worker->random, 5);
    int64_t timeout = some_timeout(worker), start = now();
    fence(); /* pairs with retire() */
    int error = way == 0   ? take_now(worker)
                : way <= 2 ? take_within(worker, way == 1 ? WEIR_FOREVER : timeout)
                           : take_async(worker, way == 3);
    if (error) {
        if (!is_excused(rig, error) &&
            !(way == 2 && error == ETIMEDOUT && now() - start >= timeout && has_met_unfit(rig)))
            refused(worker, &rig->objects, entry, error);
        ledger_settle(&rig->objects, 1);
        return;
    }
    struct costly *costly = worker->hand[0];
    if (config->destruct) {
        CHECK(costly->object.constructed, "an object was handed out unconstructed");
        CHECK(costly->born >= retired, "an object outlived weir_retire_all");
        CHECK(!config->max_lifetime_ns || !costly->first_use ||
                  start - costly->first_use <= config->max_lifetime_ns,
              "an object was handed out %" PRId64 " ns after its first use, past its lifetime",
              start - costly->first_use);
        CHECK(!costly->unchecked, "an object was handed out without passing validate");
        costly->unchecked = config->validate;
        costly->first_use = costly->first_use ? costly->first_use : now();
    }
    if (one_in(&worker->random, 4))
        yield();
    give(worker, 1);
    ledger_settle(&rig->objects, 1);
}

/* A call in progress may count as using one object, so these two enter one in the ledger. */

static void maintain_once(struct rig *rig, weir_pool *pool) {
    ledger_enter(&rig->objects, 1, true);
    int64_t pause = weir_maintain(pool);
    CHECK(pause >= 0 && pause <= SECOND, "weir_maintain asked for %" PRId64 " ns", pause);
    ledger_settle(&rig->objects, 1);
}

void retire(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t ticket = relaxed_add(&upkeep.retirements_begun, 1) + 1;
    ledger_enter(&rig->objects, 1, true); /* its fence pairs with begin_construction() */
    weir_retire_all(rig->pool);
    ledger_settle(&rig->objects, 1); /* and this one's with inspect_one() */
    relaxed_store(&upkeep.retirements_done, ticket);
    for (size_t turns = below(&worker->random, 64); turns; turns--)
        inspect_one(worker);
}

void maintain(struct worker *worker) {
    maintain_once(worker->rig, worker->rig->pool);
    if (one_in(&worker->random, 8))
        nap(20 * MICROSECOND);
}

/* Lasts until the others have finished, since they may be waiting for it. Maintenance would make up
 * for a lost wake-up, so it runs only where something needs it. */
void run_constructions(struct worker *worker) {
    struct rig *rig = worker->rig;
    while (relaxed_load(&rig->finished) < rig->threads - 1) {
        end_pending(rig);
        if (upkeep.outage || rig->config.max_idle_ns)
            maintain_once(rig, rig->pool);
        yield();
    }
}

/* Moves the capacity anywhere up to the limit. Only the lead takes this step. */
void shrink(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t limit = rig->objects.limit, withheld = below(&worker->random, limit);
    if (withheld > rig->withheld)
        ledger_enter(&rig->objects, withheld - rig->withheld, true);
    succeeds(weir_shrink(rig->pool, limit - withheld), "weir_shrink");
    if (withheld < rig->withheld)
        ledger_settle(&rig->objects, rig->withheld - withheld);
    rig->withheld = withheld;

    struct entry entry = ledger_enter(&rig->objects, 1 + below(&worker->random, 4), true);
    size_t n = take(worker, entry), held = relaxed_load(&rig->objects.held);
    CHECK(!n || held <= limit - withheld, "an acquire made %zu in use, after a shrink to %zu", held,
          limit - withheld);
    give(worker, n);
    ledger_settle(&rig->objects, entry.amount);
}

/* Ends the round. Once the pool is idle it stays so, though calls were in progress. */
void wait_until_idle(struct worker *worker) {
    struct rig *rig = worker->rig;
    if (!one_in(&worker->random, 32))
        return;
    relaxed_store(&rig->closing, true);
    fence(); /* pairs with ledger_overloaded(), in refused() */
    weir_shutdown(rig->pool);
    int error;
    while ((error = weir_wait_idle(rig->pool, some_timeout(worker))) == ETIMEDOUT &&
           one_in(&worker->random, 2))
        continue;
    succeeds(error == ETIMEDOUT ? weir_wait_idle(rig->pool, WEIR_FOREVER) : error,
             "weir_wait_idle");
    relaxed_store(&rig->stop, true);
    for (size_t turns = 16; turns; turns--) {
        CHECK(!relaxed_load(&rig->objects.held), "an object is in use in an idle pool");
        CHECK(!rig->config.destruct || !relaxed_load(&upkeep.constructing),
              "an object is being constructed in an idle pool");
        yield();
    }
    worker->counts[IDLED]++;
}

/* A caller is turned away only if there were more than could hold or wait. */
void queue_up(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&upkeep.callers, 1, true);
    bool blocks = upkeep.who == BOTH_WAIT ? one_in(&worker->random, 2) : upkeep.who == THREADS_WAIT;
    int error = blocks ? take_within(worker, WEIR_FOREVER) : take_async(worker, true);
    if (!error) {
        /* A thread that left the queue to run a callback gets its place back, even in a full one.
         */
        uint64_t waiters = stats_of(rig).waiters;
        CHECK(waiters <= rig->config.max_waiters || upkeep.who == BOTH_WAIT,
              "%" PRIu64 " wait, above max_waiters", waiters);
        yield();
        release_or_discard(worker);
    } else if (error != ETIMEDOUT) {
        refused(worker, &upkeep.callers, entry, error);
        yield();
    }
    ledger_settle(&upkeep.callers, 1);
}

/* Holds an object while it and others ask for reports. */
void report_leaks(struct worker *worker) {
    struct rig *rig = worker->rig;
    int error = worker->mark % 2 ? take_within(worker, WEIR_FOREVER) : take_now(worker);
    if (error == ENOBUFS)
        return;
    succeeds(error, "an acquire");
    sought.object = worker->hand[0];
    sought.reports = 0;
    if (one_in(&worker->random, 2)) {
        worker->counts[LEAKS] += weir_report_leaks(rig->pool, 0);
        CHECK(sought.reports == 1 || (!sought.reports && rig->config.leak_sample > 1),
              "an object in use was reported %zu times", sought.reports);
    } else {
        for (size_t turns = below(&worker->random, 4); turns; turns--)
            weir_maintain(rig->pool);
        CHECK(sought.reports <= 1, "maintenance reported one use %zu times", sought.reports);
    }
    release_or_discard(worker);
}

/* As walk(), several at a time. */
void walk_in_bulk(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 8);
    size_t n = take(worker, entry), visits[8] = {0}, most = 1 + below(&worker->random, 100);
    void **found = worker->hand + n;
    weir_iter iter = weir_iterate(rig->pool, 0, 1);
    for (size_t count; (count = weir_next_many(&iter, found, most));)
        while (count--)
            for (size_t i = 0; i < n; i++)
                visits[i] += found[count] == worker->hand[i];
    for (size_t i = 0; i < n; i++)
        CHECK(visits[i] == 1, "weir_next_many visited an object %zu times", visits[i]);
    give(worker, n);
    ledger_settle(&rig->objects, entry.amount);
}

/* Checks what should be so at rest, and leaves a pool that the audit can exhaust without waiting.
 */
void upkeep_settle(struct rig *rig) {
    const weir_config *config = &rig->config;
    CHECK(!config->leak_sample || !weir_report_leaks(rig->pool, 0), "a free object is on record");
    if (config->flags & WEIR_TRACK_LIVE) {
        weir_iter iter = weir_iterate(rig->pool, 0, 1);
        CHECK(!weir_next(&iter), "a free object is marked as live");
    }
    while (stats_of(rig).constructing)
        end_pending(rig);
    weir_stats stats = stats_of(rig);
    CHECK(!config->destruct || stats.built == relaxed_load(&rig->alive),
          "%" PRIu64 " are built, but %zu constructed", stats.built, relaxed_load(&rig->alive));
    if (relaxed_load(&rig->closing))
        return;
    while (config->max_idle_ns && stats_of(rig).built != config->min_idle) {
        weir_maintain(rig->pool);
        end_pending(rig);
    }
    if (!config->max_constructing)
        return;

    /* Lifetimes would not let a paced pool stay full, so this stands in for the audit's count. */
    void *held[MOST_PENDING];
    size_t n = 0;
    for (int error; (error = weir_acquire_timed(rig->pool, 0, &held[n])) != ENOBUFS; n += !error) {
        CHECK(!error || is_excused(rig, error), "an acquire at rest failed with error %d", error);
        CHECK(error || n < rig->objects.limit, "the pool gave more than its capacity");
        end_pending(rig);
    }
    CHECK(n == rig->objects.limit, "objects were lost: only %zu can be acquired", n);
    relaxed_store(&rig->closing, true);
    weir_shutdown(rig->pool);
    succeeds(weir_release_many(rig->pool, held, n), "weir_release_many");
}
