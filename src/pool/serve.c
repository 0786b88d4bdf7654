/* Waiters exist only in a scarce pool. After each critical section, one of these holds:
 *  - nobody waits, or weir_release_all() is running and will come here when it ends;
 *  - the loose stack is marked and there is no room, so whatever frees an object comes here;
 *  - the oldest waiter is a thread that has been woken, and will come here itself. */
#include "serve.h"

#include "object.h"
#include "stock.h"
#include <errno.h>

/* Handing each object to a sleeping thread costs a context switch per release. So for this long
 * at the front of the queue, a thread is only woken, to compete with those that are running. */
enum { OVERTAKE_NS = 1000000 };

static bool may_be_overtaken(const struct waiters *waiters, const struct waiter *waiter) {
    return !waiters->callbacks && !waiter->awake &&
           weir__os_now() - waiters->first_since < OVERTAKE_NS;
}

static void grant(weir_pool *pool, struct waiter *waiter, struct slot slot) {
    pool_draw(pool, NULL, 1);
    weir__object_hand_out(pool, slot.object);
    weir__waiters_answer(&pool->waiters, waiter, slot.object, 0);
}

static void grant_free_object(weir_pool *pool, struct waiter *waiter) {
    uint32_t index = stack_pop_one(&pool->depot.strays, &pool->slots.links);
    if (index == NO_INDEX)
        index = stack_pop_one(&pool->depot.loose, &pool->slots.links);
    if (index != NO_INDEX)
        grant(pool, waiter, slots_at(&pool->slots, index));
}

/* No hook runs here: `construct` is left to the waiter's own thread, and `grow` is not asked. */
static void grant_room(weir_pool *pool, struct waiter *waiter) {
    if (pool->settings.config.construct)
        weir__waiters_keep(&pool->waiters, waiter);
    else if (pool->unplaced || weir__stock_add(pool, 1))
        grant(pool, waiter, weir__stock_place(pool, true));
    else
        weir__waiters_answer(&pool->waiters, waiter, NULL, ENOMEM);
}

/* Returns whether the loose stack is to stay marked. */
static bool serve_queue(weir_pool *pool) {
    if (pool->releasing_all)
        return false;
    for (struct waiter *oldest; (oldest = pool->waiters.queue.first);) {
        if (pool->shut_down) {
            weir__waiters_answer(&pool->waiters, oldest, NULL, ECANCELED);
        } else if (stack_is_empty(&pool->depot.strays) &&
                   stack_set_mark(&pool->depot.loose, true)) {
            if (!pool->unplaced && !stock_room_to_grow(pool))
                return true;
            grant_room(pool, oldest);
        } else if (may_be_overtaken(&pool->waiters, oldest)) {
            sync_signal(oldest->sleeper);
            break;
        } else {
            grant_free_object(pool, oldest);
        }
    }
    return false;
}

void weir__serve(struct waiters *waiters) {
    weir_pool *pool = container_of(waiters, weir_pool, waiters);
    if (!serve_queue(pool)) {
        struct chain strays;
        stack_set_mark(&pool->depot.loose, false);
        if (stack_pop(&pool->depot.strays, &pool->slots.links, 1, SIZE_MAX, &strays))
            weir__depot_put_chain(&pool->depot, strays);
    }
    weir__stock_publish(pool);
}
