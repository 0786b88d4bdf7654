/* Steps that acquire and release without waiting: singly, in bulk, through explicit caches, and
 * from one thread to another. */
#include "stress.h"

static struct entry ask_for_some(struct worker *worker) {
    return ask(worker, 1 + below(&worker->random, worker->rig->scenario->burst));
}

void burst(struct worker *worker) {
    struct entry entry = ask_for_some(worker);
    for (size_t turns = 1 + below(&worker->random, 8); turns; turns--)
        give(worker, take(worker, entry));
    ledger_settle(&worker->rig->objects, entry.amount);
}

/* Stores that miss the CPU's cache. The pool's next stores queue behind them, for long enough that
 * another thread can overtake wherever a fence is missing. */
void delay_stores(struct worker *worker) {
    enum { LINES = 1 << 16, LINE = 64 };

    static _Atomic char clutter[LINES][LINE];
    for (size_t i = below(&worker->random, 16); i; i--)
        relaxed_store(&clutter[below(&worker->random, LINES)][0], 0);
}

/* Cache hits with no locked instruction between them, which would stand in for a missing fence. */
void hammer(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 1);
    for (size_t turn = 0; entry.amount && turn < 1000; turn++) {
        delay_stores(worker);
        void *object = weir_acquire(rig->pool);
        if (!object) {
            refused(worker, &rig->objects, entry, errno);
            break;
        }
        mark(worker, object);
        unmark(worker, object);
        succeeds(weir_release(rig->pool, object), "weir_release");
        worker->counts[ACQUIRED]++;
    }
    ledger_settle(&rig->objects, entry.amount);
}

/* Forces drains as fast as the caches reopen: by running the pool dry, and by trimming it. */
void squeeze(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->objects, rig->objects.limit, true);
    give(worker, take(worker, entry));
    ledger_settle(&rig->objects, entry.amount);
    for (size_t turns = 4; turns; turns--)
        hammer(worker);
    for (size_t turns = 64; turns; turns--)
        trim(worker);
}

/* Many caches come and go, and the drain that follows each change resizes the batches. */
void swarm(struct worker *worker) {
    enum { SWARM = 64 };

    struct rig *rig = worker->rig;
    weir_cache *caches[SWARM];
    size_t count = one_in(&worker->random, 2) ? SWARM : 0;
    for (size_t i = 0; i < count; i++)
        succeeds((caches[i] = weir_cache_open(rig->pool)) ? 0 : errno, "weir_cache_open");
    struct entry entry = ledger_enter(&rig->objects, rig->objects.limit + 1, true);
    give(worker, take(worker, entry));
    ledger_settle(&rig->objects, entry.amount);
    while (count)
        weir_cache_close(caches[--count]);
    for (size_t turns = 3; turns; turns--)
        hammer(worker); /* until the caches have reopened */
    burst(worker);
}

void bulk(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask_for_some(worker);
    size_t n = entry.amount;
    int error;
    if (one_in(&worker->random, 2)) {
        error = weir_acquire_many(rig->pool, worker->hand, n);
        n = error ? 0 : n;
    } else {
        n = weir_acquire_some(rig->pool, worker->hand, n);
        error = errno;
    }
    if (n < entry.amount)
        refused(worker, &rig->objects, entry, error);
    own(worker, worker->hand, n);
    disown(worker, worker->hand, n);
    succeeds(weir_release_many(rig->pool, worker->hand, n), "weir_release_many");
    ledger_settle(&rig->objects, entry.amount);
}

/* Holds one object and asks for the whole capacity. That request is not in the ledger, so if it
 * makes anyone else fail, their refusal is false. */
void overreach(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ask(worker, 1);
    if (take(worker, entry)) {
        int error = weir_acquire_many(rig->pool, worker->hand + 1, rig->objects.limit);
        CHECK(error, "weir_acquire_many went above the capacity");
        if (error != ENOBUFS)
            refused(worker, &rig->objects, entry, error);
        give(worker, 1);
    }
    ledger_settle(&rig->objects, entry.amount);
}

/* The mailbox never holds so much of a pool that waiters could wait for ever. */
static size_t mailbox_slots(struct rig *rig) {
    return rig->objects.limit / 4 < MAILBOX_SIZE ? rig->objects.limit / 4 : MAILBOX_SIZE;
}

void produce(struct worker *worker) {
    struct rig *rig = worker->rig;
    for (size_t slot = 0; slot < mailbox_slots(rig); slot++) {
        if (relaxed_load(&rig->mailbox[slot]))
            continue;
        struct entry entry = ask(worker, 1);
        if (take(worker, entry)) {
            remark(rig, worker->hand[0], worker->mark, IN_TRANSIT);
            if (post(&rig->mailbox[slot], worker->hand[0]))
                continue; /* whoever collects it settles */
            remark(rig, worker->hand[0], IN_TRANSIT, worker->mark);
            give(worker, 1);
        }
        ledger_settle(&rig->objects, entry.amount);
    }
    yield();
}

void consume(struct worker *worker) {
    struct rig *rig = worker->rig;
    size_t n = 0;
    for (size_t slot = 0; slot < mailbox_slots(rig); slot++)
        if ((worker->hand[n] = collect(&rig->mailbox[slot])))
            remark(rig, worker->hand[n++], IN_TRANSIT, worker->mark);
    give(worker, n);
    ledger_settle(&rig->objects, n);
    worker->counts[HANDOFFS] += n;
    if (!n)
        yield();
}

/* Works through an explicit cache that some other thread left, and leaves it in turn. */
void borrow_cache(struct worker *worker) {
    struct rig *rig = worker->rig;
    worker->cache = collect(&rig->caches[below(&worker->random, LENGTH(rig->caches))]);
    if (worker->cache)
        worker->counts[HANDOFFS]++;
    else
        worker->cache = weir_cache_open(rig->pool);
    succeeds(worker->cache ? 0 : errno, "weir_cache_open");
    burst(worker);
    if (!post(&rig->caches[below(&worker->random, LENGTH(rig->caches))], worker->cache))
        weir_cache_close(worker->cache);
    worker->cache = NULL;
}

void discard(struct worker *worker) {
    struct entry entry = ask(worker, 1);
    if (take(worker, entry)) {
        disown(worker, worker->hand, 1);
        relaxed_add(&worker->rig->destructors, 1);
        succeeds(weir_discard(worker->rig->pool, worker->hand[0]), "weir_discard");
        relaxed_sub(&worker->rig->destructors, 1);
    }
    ledger_settle(&worker->rig->objects, entry.amount);
}
