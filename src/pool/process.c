/* A fork happens with every pool locked and every owner out of its cache, so the child finds each
 * cache whole. Its threads inherit them with the ids. No callback runs in these handlers. */
#include "process.h"

#include "drain.h"

static void forget_vanished_threads(weir_pool *pool) {
    weir__waiters_forget(&pool->waiters);
    for_each_cache (cache, &pool->depot) {
        /* Without the heavy fence we could not wait for the owner, who may have been halfway. */
        if (pool->lapsed && weir__cache_busy(cache))
            cache_set_count(cache, 0);
        weir_leave_(&cache->front);
    }
    pool->waiters.serve(&pool->waiters); /* only tidies up, since nobody waits */
}

static void resume_after_fork(weir_pool *pool) {
    if (pool->open_again)
        weir__drain_reopen(pool);
    sync_unlock(&pool->waiters.lock);
}

void weir__process_event(struct member *member, enum process_event event) {
    weir_pool *pool = container_of(member, weir_pool, member);
    switch (event) {
    case BEFORE_FORK:
        pool_lock(pool);
        pool->open_again = pool->gates != GATES_SCARCE;
        weir__drain_quiesce(pool);
        break;
    case AFTER_FORK_IN_CHILD:
        forget_vanished_threads(pool);
        resume_after_fork(pool);
        break;
    case AFTER_FORK_IN_PARENT:
        resume_after_fork(pool);
        break;
    case PROCESS_EXIT:
        weir__slots_reveal(&pool->slots);
        break;
    }
}
