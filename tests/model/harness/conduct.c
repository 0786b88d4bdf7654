/* Counts what each thread does that is costly, and holds every check to one rule: a thread never
 * locks, makes a system call or runs a hook while its cache is BUSY, since a drain waits for that.
 */
#include "harness.h"

#include "cache/cache.h"

static struct conduct {
    struct costs costs;
    const volatile void *busy; /* the state of its cache, while that is BUSY */
} threads[MODEL_THREADS + 1];

void conduct_reset(void) {
    memset(threads, 0, sizeof threads);
}

void conduct_note_write(const volatile void *at, uint64_t value, bool swapped) {
    struct conduct *own = &threads[model_thread()];
    if (swapped && (int32_t)value == CACHE_BUSY)
        own->busy = at;
    else if (at == own->busy)
        own->busy = NULL;
}

void conduct_pay(enum cost cost, const char *site) {
    struct conduct *own = &threads[model_thread()];
    if (own->busy && cost != COST_LOCKED_STEP)
        model_fail("a lock or a system call while a cache is BUSY", site);
    own->costs.locks += cost == COST_LOCK;
    own->costs.tried_locks += cost == COST_TRIED_LOCK;
    own->costs.system_calls += cost == COST_SYSTEM_CALL;
    own->costs.locked_steps += cost == COST_LOCKED_STEP;
}

void model_in_hook(void) {
    if (threads[model_thread()].busy)
        model_fail("a hook ran while a cache was BUSY", NULL);
}

struct costs model_costs(void) {
    return threads[model_thread()].costs;
}
