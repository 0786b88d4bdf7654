/* Steps that reach an object's mark from a thread that does not hold it: making handles, and
 * releasing a second time. */
#include "stress.h"

static void *_Atomic *some_showcase(struct worker *worker) {
    return &worker->rig->shown[below(&worker->random, LENGTH(worker->rig->shown))];
}

static void show(struct worker *worker, void *object) {
    /* Release: pairs with the acquire in some_shown(), whose caller looks for the slot. */
    atomic_store_explicit(some_showcase(worker), object, memory_order_release);
}

/* Or NULL. */
static void *some_shown(struct worker *worker) {
    /* Acquire: pairs with the release in show(). */
    return atomic_load_explicit(some_showcase(worker), memory_order_acquire);
}

void show_burst(struct worker *worker) {
    struct entry entry = ask(worker, 1 + below(&worker->random, worker->rig->scenario->burst));
    size_t n = take(worker, entry);
    if (n)
        show(worker, worker->hand[below(&worker->random, n)]);
    give(worker, n);
    ledger_settle(&worker->rig->objects, entry.amount);
}

static void allow_only_at_rest(const weir_misuse *misuse, void *context) {
    struct rig *rig = context;
    CHECK(relaxed_load(&rig->stop) && misuse->kind == WEIR_MISUSE_NOT_IN_USE,
          "correct use was reported as misuse: %s", misuse->message);
}

void expect_second_releases(struct rig *rig) {
    rig->config.flags |= WEIR_COMPACT;
    rig->config.on_misuse = allow_only_at_rest;
}

/* The explicit caches are still open, with their windows as the workers' races left them. */
void release_all_again(struct rig *rig) {
    for (size_t i = 0; i < LENGTH(rig->shown); i++) {
        void *object = relaxed_load(&rig->shown[i]);
        for (size_t j = 0; object && j < LENGTH(rig->caches); j++) {
            weir_cache *cache = relaxed_load(&rig->caches[j]);
            int error = cache ? weir_cache_release(cache, object) : weir_release(rig->pool, object);
            CHECK(error == EALREADY, "a second release of %p gave %d", object, error);
        }
    }
}

/* Others may name the object before, with or after its holder. */
void name_own(struct worker *worker) {
    weir_pool *pool = worker->rig->pool;
    struct entry entry = ask(worker, 1);
    weir_handle last = 0;
    for (size_t turns = 64; turns && take(worker, entry); turns--) {
        struct object *object = worker->hand[0];
        show(worker, object);
        weir_handle handle = weir_handle_of(pool, object);
        CHECK(handle && handle != last, "two uses got the same handle, or one got none");
        delay_stores(worker);
        CHECK(weir_handle_of(pool, object) == handle && weir_resolve(pool, handle) == object,
              "the handle of %p changed while it was held", (void *)object);
        give(worker, 1);
        CHECK(!weir_resolve(pool, last = handle), "a handle resolves after its release");
    }
    ledger_settle(&worker->rig->objects, entry.amount);
}

void name_shown(struct worker *worker) {
    weir_pool *pool = worker->rig->pool;
    for (size_t turns = 256; turns; turns--) {
        void *object = some_shown(worker);
        weir_handle handle = object ? weir_handle_of(pool, object) : 0;
        CHECK(!object || handle || errno == EALREADY, "weir_handle_of does not know %p", object);
        void *found = weir_resolve(pool, handle);
        CHECK(!found || found == object, "a handle for %p resolves to %p", object, found);
    }
}

/* Objects that nobody holds, and that any worker may release by a handle, as a game's entities are.
 * The winner settles the ledger, so two winners or none would show there. */
static void kill_entity(struct worker *worker, weir_handle handle, bool own) {
    int error = weir_release_handle(worker->rig->pool, handle);
    CHECK(!error || error == EALREADY, "weir_release_handle gave %d", error);
    CHECK(!weir_resolve(worker->rig->pool, handle), "a handle resolves after its release");
    if (!error)
        ledger_settle(&worker->rig->objects, 1);
    worker->counts[STOLEN] += !error && !own;
}

static _Atomic weir_handle *some_seat(struct worker *worker) {
    return &worker->rig->handles[below(&worker->random, LENGTH(worker->rig->handles))];
}

void spawn_entity(struct worker *worker) {
    struct entry entry = ask(worker, 1);
    if (!take(worker, entry)) {
        ledger_settle(&worker->rig->objects, entry.amount);
        return;
    }
    disown(worker, worker->hand, 1);
    weir_handle handle = weir_handle_of(worker->rig->pool, worker->hand[0]);
    /* Release: pairs with the acquire in kill_entities(), which passes our writes on to the pool.
     */
    atomic_store_explicit(some_seat(worker), handle, memory_order_release);
    if (one_in(&worker->random, 16))
        yield();
    kill_entity(worker, handle, true);
}

void kill_entities(struct worker *worker) {
    for (size_t turns = 16; turns; turns--)
        /* Acquire: pairs with the release in spawn_entity(). */
        kill_entity(worker, atomic_load_explicit(some_seat(worker), memory_order_acquire), false);
}

/* Grows the pool and trims it to nothing. Until a handle is asked for, that decommits its pages. */
void flood_unnamed(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, rig->scenario->burst);
    size_t n = take(worker, entry);
    for (size_t i = 0; i < n; i += 16)
        show(worker, worker->hand[i]);
    give(worker, n);
    relaxed_add(&rig->arrivals, 1);
    weir_trim(rig->pool, 0);
    ledger_settle(&rig->objects, entry.amount);
}

/* Only walks, until the second trim is under way. */
void name_late(struct worker *worker) {
    weir_iter iter = weir_iterate(worker->rig->pool, 0, 1);
    for (size_t found = 1; weir_next(&iter); found++)
        CHECK(found <= stats_of(worker->rig).peak_built, "a walk found more than were ever built");
    if (relaxed_load(&worker->rig->arrivals) >= 2)
        name_shown(worker);
}
