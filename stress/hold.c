/* Holding objects, and the checks that go with it: none is shared, no more are in use than the
 * capacity allows, and no refusal is false. */
#include "stress.h"

#include <string.h>

void succeeds(int error, const char *call) {
    CHECK(!error, "%s failed: %s", call, strerror(error));
}

/* Enters up to `n` objects in the ledger. */
struct entry ask(struct worker *worker, size_t n) {
    struct rig *rig = worker->rig;
    bool greedy = rig->traits & GREEDY && one_in(&worker->random, 2);
    struct entry entry = ledger_enter(&rig->objects, n, greedy);
    if (!entry.amount)
        yield();
    return entry;
}

/* Checks that an acquire had a reason for failing. EINPROGRESS, too, claims that nothing is free.
 */
void refused(struct worker *worker, struct ledger *ledger, struct entry entry, int error) {
    struct rig *rig = worker->rig;
    bool overloaded = ledger_overloaded(ledger, entry);
    if (error == ENOBUFS || error == ETIMEDOUT || error == EINPROGRESS || error == EBUSY) {
        /* Exactness may lapse when membarrier is taken away. */
        CHECK(overloaded || relaxed_load(&rig->sandboxed),
              "false refusal (%s) of %zu: demand never passed the limit of %zu", strerror(error),
              entry.amount, ledger->limit);
    } else {
        CHECK((error == ECANCELED && relaxed_load(&rig->closing)) ||
                  (error == CONSTRUCT_FAILED && rig->traits & HOOKS),
              "an acquire failed for no reason: %s", strerror(error));
    }
    worker->counts[REFUSED]++;
}

/* The last word repeats `holder`, which shows an overlap or a page that was wrongly given back. */
static volatile uint32_t *last_word(struct rig *rig, struct object *object) {
    return (uint32_t *)((char *)object + rig->config.object_size) - 1;
}

void mark(struct worker *worker, struct object *object) {
    const weir_config *config = &worker->rig->config;
    uint32_t holder = object->holder;
    CHECK((holder & 0xffff0000) != MARK, "object %p is shared: given to %#x while %#x holds it",
          (void *)object, worker->mark, holder);
    object->holder = worker->mark;
    *last_word(worker->rig, object) = worker->mark;

    CHECK(!config->construct || object->constructed, "object %p is not constructed",
          (void *)object);
    if (config->prototype || config->reset || config->flags & WEIR_WIPE)
        CHECK(object->residue == (config->prototype ? PROTOTYPE : 0),
              "object %p missed its reset, wipe or prototype", (void *)object);
    object->residue = DIRTY;
}

void remark(struct rig *rig, struct object *object, uint32_t from, uint32_t to) {
    uint32_t first = object->holder, last = *last_word(rig, object);
    CHECK(first == from && last == from, "object %p is shared: %#x holds it, but finds %#x and %#x",
          (void *)object, from, first, last);
    object->holder = to;
    *last_word(rig, object) = to;
}

void unmark(struct worker *worker, struct object *object) {
    remark(worker->rig, object, worker->mark, 0);
}

void count_held(struct ledger *ledger, size_t amount) {
    size_t held = relaxed_add(&ledger->held, amount) + amount;
    CHECK(held <= ledger->limit, "%zu are in use, above the limit of %zu", held, ledger->limit);
}

/* Follows an acquire. */
void own(struct worker *worker, void **objects, size_t n) {
    for (size_t i = 0; i < n; i++)
        mark(worker, objects[i]);
    count_held(&worker->rig->objects, n);
    worker->counts[ACQUIRED] += n;
}

/* Precedes a release. */
void disown(struct worker *worker, void **objects, size_t n) {
    relaxed_sub(&worker->rig->objects.held, n);
    for (size_t i = 0; i < n; i++)
        unmark(worker, objects[i]);
}

static void *acquire_one(struct worker *worker) {
    if (!worker->cache)
        return weir_acquire(worker->rig->pool);
    void *object = one_in(&worker->random, 4) ? weir_cache_try_acquire(worker->cache) : NULL;
    return object ? object : weir_cache_acquire(worker->cache);
}

/* Fills the hand with what was entered, one object at a time, until it is refused. */
size_t take(struct worker *worker, struct entry entry) {
    size_t n = 0;
    while (n < entry.amount && (worker->hand[n] = acquire_one(worker)))
        n++;
    if (n < entry.amount)
        refused(worker, &worker->rig->objects, entry, errno);
    own(worker, worker->hand, n);
    return n;
}

/* Releases the first `n` in the hand. */
void give(struct worker *worker, size_t n) {
    disown(worker, worker->hand, n);
    for (size_t i = 0; i < n; i++)
        succeeds(worker->cache ? weir_cache_release(worker->cache, worker->hand[i])
                               : weir_release(worker->rig->pool, worker->hand[i]),
                 "a release");
}

/* Leaves an item for another thread, if the slot is empty. */
bool post(void *_Atomic *slot, void *item) {
    void *empty = NULL;
    /* Release: pairs with collect(). Nothing orders the way back, which is the pool's job. */
    return atomic_compare_exchange_strong_explicit(slot, &empty, item, memory_order_release,
                                                   memory_order_relaxed);
}

void *collect(void *_Atomic *slot) {
    /* Acquire: pairs with post(). */
    return relaxed_load(slot) ? atomic_exchange_explicit(slot, NULL, memory_order_acquire) : NULL;
}
