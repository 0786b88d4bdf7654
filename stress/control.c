/* Steps that manage or inspect a pool while others use it: its memory, its capacity, handles and
 * walks. */
#include "stress.h"

#include <inttypes.h>

/* A call in progress may count as using one object, so these enter one in the ledger. */

void trim(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 1);
    if (entry.amount) {
        relaxed_add(&rig->destructors, 1);
        weir_trim(rig->pool, below(&worker->random, 3) * below(&worker->random, 8));
        relaxed_sub(&rig->destructors, 1);
    }
    ledger_settle(&rig->objects, entry.amount);
}

/* Gives the workers `capacity` objects in all; the pool must allow as many already. */
static void allow(struct rig *rig, size_t capacity) {
    size_t withheld = rig->objects.limit - capacity;
    ledger_settle(&rig->objects, rig->withheld - withheld);
    rig->withheld = withheld;
}

/* Only the lead takes this step, so the capacity is as it left it. */
void reserve(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t allowed = rig->objects.limit - rig->withheld,
           total = below(&worker->random, allowed + 1);
    if (rig->config.growth == WEIR_GROW_NEVER && rig->withheld) {
        total = allowed + 1 + below(&worker->random, rig->withheld < 8 ? rig->withheld : 8);
        succeeds(weir_reserve(rig->pool, total), "weir_reserve");
        CHECK(stats_of(rig).built == total, "weir_reserve did not build %zu objects", total);
        allow(rig, total);
        yield();
        return;
    }
    struct entry entry = ask(worker, 1);
    int error = entry.amount ? weir_reserve(rig->pool, total) : 0;
    CHECK(error != ENOBUFS, "weir_reserve refused %zu of a capacity of %zu", total, allowed);
    if (error)
        refused(worker, &rig->objects, entry, error);
    ledger_settle(&rig->objects, entry.amount);
}

/* Any worker may take this step, since the capacity is never below half the limit. */
void reserve_half(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 1);
    size_t total = below(&worker->random, rig->objects.limit / 2 + 1);
    int error = entry.amount ? weir_reserve(rig->pool, total) : 0;
    CHECK(error != ENOBUFS, "weir_reserve refused %zu, which is within the capacity", total);
    if (error)
        refused(worker, &rig->objects, entry, error);
    ledger_settle(&rig->objects, entry.amount);
}

/* Moves the capacity between half the limit and all of it. Only the lead takes this step. */
void resize(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t limit = rig->objects.limit, old = limit - rig->withheld;
    size_t capacity = limit - below(&worker->random, limit / 2 + 1);
    if (capacity >= old) {
        succeeds(weir_set_capacity(rig->pool, capacity), "weir_set_capacity");
        allow(rig, capacity);
        return;
    }
    struct entry cut = ask(worker, old - capacity);
    capacity = old - cut.amount;
    int error = weir_set_capacity(rig->pool, capacity);
    if (error) {
        refused(worker, &rig->objects, cut, error);
        ledger_settle(&rig->objects, cut.amount);
        return;
    }
    rig->withheld += cut.amount;
    /* Each overlapping call may still be in `destruct` with one object of the surplus. */
    size_t outlasting = rig->config.destruct ? relaxed_load(&rig->destructors) : 0;
    uint64_t built = stats_of(rig).built;
    CHECK(built <= capacity + outlasting,
          "%" PRIu64 " objects exist after the capacity fell to %zu", built, capacity);
}

/* Whoever wins the claim releases. Two winners would share the object, and none would lose it. */
static bool claim(struct worker *worker, weir_handle handle) {
    struct rig *rig = worker->rig;
    struct object *object = weir_claim(rig->pool, handle);
    if (object) {
        CHECK(object->handle == handle, "a stale handle claimed object %p", (void *)object);
        remark(rig, object, IN_TRANSIT, worker->mark);
        worker->hand[0] = object;
        give(worker, 1);
        ledger_settle(&rig->objects, 1);
    }
    CHECK(!weir_resolve(rig->pool, handle), "a handle resolves after a claim");
    return object;
}

static _Atomic weir_handle *some_handle(struct worker *worker) {
    return &worker->rig->handles[below(&worker->random, LENGTH(worker->rig->handles))];
}

/* Shows a handle to the others, and races them for it. It stays on show after it is void. */
void offer_handle(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 1);
    if (!take(worker, entry)) {
        ledger_settle(&rig->objects, entry.amount);
        return;
    }
    struct object *object = worker->hand[0];
    weir_handle handle = object->handle = weir_handle_of(rig->pool, object);
    CHECK(weir_resolve(rig->pool, handle) == object, "a new handle does not resolve");
    remark(rig, object, worker->mark, IN_TRANSIT);
    /* Release: pairs with steal_handle(), whose claim then reads the object. */
    atomic_store_explicit(some_handle(worker), handle, memory_order_release);
    if (one_in(&worker->random, 16))
        yield();
    claim(worker, handle);
}

void steal_handle(struct worker *worker) {
    for (size_t turns = 16; turns; turns--) {
        /* Acquire: pairs with offer_handle(). */
        weir_handle handle = atomic_load_explicit(some_handle(worker), memory_order_acquire);
        worker->counts[STOLEN] += claim(worker, handle);
    }
}

/* Grows the pool and trims it to nothing, leaving stale handles that point into the pages that go.
 */
void flood(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, rig->scenario->burst);
    size_t n = take(worker, entry);
    weir_handle stale = n ? weir_handle_of(rig->pool, worker->hand[n - 1]) : 0;
    give(worker, n);
    /* Release: pairs with steal_handle(), whose claim must find the handle void. */
    atomic_store_explicit(some_handle(worker), stale, memory_order_release);
    if (n)
        weir_trim(rig->pool, 0);
    ledger_settle(&rig->objects, entry.amount);
}

/* A walk that holds nothing, and so keeps no page from being given back under it. */
void scan(struct worker *worker) {
    weir_pool *pool = worker->rig->pool;
    weir_iter iter = weir_iterate(pool, 0, 1);
    for (void *object; (object = weir_next(&iter));) {
        void *found = weir_resolve(pool, weir_handle_of(pool, object));
        CHECK(!found || found == object, "a handle for %p resolves to %p", object, found);
    }
}

/* Whatever else comes and goes, the parts of a walk visit each object that we hold just once. */
void walk(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 8);
    size_t n = take(worker, entry), parts = 1 + below(&worker->random, 4), visits[8] = {0};
    for (size_t part = 0; part < parts; part++) {
        weir_iter iter = weir_iterate(rig->pool, part, parts);
        for (void *object; (object = weir_next(&iter));)
            for (size_t i = 0; i < n; i++)
                visits[i] += object == worker->hand[i];
    }
    for (size_t i = 0; i < n; i++) {
        CHECK(visits[i] == 1, "a walk in %zu parts visited an object %zu times", parts, visits[i]);
        CHECK(weir_owns(rig->pool, worker->hand[i]), "weir_owns denies an object in use");
        CHECK(!weir_owns(rig->pool, (char *)worker->hand[i] + 1), "weir_owns accepts an interior");
    }
    give(worker, n);
    ledger_settle(&rig->objects, entry.amount);
}

void watch(struct worker *worker) {
    size_t limit = worker->rig->objects.limit;
    CHECK(weir_in_use(worker->rig->pool) <= limit, "weir_in_use is above the capacity");
    weir_stats stats = stats_of(worker->rig);
    CHECK(stats.built <= stats.peak_built && stats.peak_built <= limit,
          "%" PRIu64 " are built, with a peak of %" PRIu64 " and a capacity of %zu", stats.built,
          stats.peak_built, limit);
}
