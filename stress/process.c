/* The process around a pool: threads that come and go, a sandbox, and high addresses. */
#include "stress.h"

/* A short thread borrows the worker that starts it, which leaves the pool alone until the join. */
static void live_briefly(void *worker) {
    burst(worker);
    produce(worker);
    at_thread_exit(burst, worker);
}

/* The thread leaves objects in its cache, and others in use for someone else to release. */
void short_thread(struct worker *worker) {
    join_thread(start_thread(live_briefly, worker));
}

void maybe_start_sandboxed(struct rig *rig) {
    if (one_in(&rig->random, 4))
        enter_sandbox(EPERM, true);
}

void refuse_membarrier(struct worker *worker) {
    struct rig *rig = worker->rig;
    if (!relaxed_load(&rig->sandboxed) && one_in(&worker->random, 2)) {
        relaxed_store(&rig->sandboxed, true);
        fence(); /* pairs with ledger_overloaded(), in refused() */
        enter_sandbox(EPERM, true);
        worker->counts[SANDBOXES]++;
    }
    squeeze(worker);
}

static void squeeze_in_a_sandbox(void *argument) {
    struct worker *worker = argument;
    enter_sandbox(one_in(&worker->random, 2) ? EPERM : ENOMEM, false);
    squeeze(worker);
}

/* A filter ends with its thread, so this drain's membarrier fails and the next one's may work. */
void sandboxed_thread(struct worker *worker) {
    relaxed_store(&worker->rig->sandboxed, true);
    fence(); /* pairs with ledger_overloaded(), in refused() */
    join_thread(start_thread(squeeze_in_a_sandbox, worker));
    worker->counts[SANDBOXES]++;
}

/* Tries for the top of the widest address space first, and works down from there. */
static void *map_highest(size_t size) {
    for (uintptr_t half = UINTPTR_MAX / 2 + 1; half > size; half /= 2)
        for (uintptr_t gap = size; gap < half; gap *= 2)
            if (map_at((void *)(2 * half - gap), size))
                return (void *)(2 * half - gap);
    fail("no memory could be mapped");
}

/* A pool that borrowed a pointer's upper bits, or took one for signed, would break here. */
void use_high_memory(struct rig *rig) {
    enum { SIZE = 1 << 20 };

    static char *memory;
    if (!memory) {
        memory = map_highest(SIZE);
        note("memory at %p", (void *)memory);
    }
    rig->config.memory = memory;
    rig->config.memory_size = SIZE;
}
