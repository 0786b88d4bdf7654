/* An acquire that found no free block in its class, from top to bottom: the budget's room, other
 * classes' free blocks, a drain, a smaller class, a wait. Then the release and the notify. */
#include "room.h"
#include "trim.h"

#include <errno.h>

/* Not under the budget's lock, because a new pool takes the registry's. */
static bool open_class(struct size_class *cls) {
    weir_pool *pool = cls->budget->hooks->create_pool(cls);
    if (!pool)
        return false;
    budget_lock(cls->budget);
    bool first = !class_pool(cls);
    if (first)
        /* Release: pairs with the acquire in class_pool(). */
        store_release(&cls->pool, pool);
    budget_unlock_and_serve(cls->budget);
    if (!first)
        weir_destroy(pool);
    return true;
}

static int take_with_lock(struct size_class *cls, void **block) {
    struct budget *budget = cls->budget;
    weir_pool *pool = class_pool(cls);
    /* Where the heavy fence was refused, our miss may have emptied a cache that no drain could. */
    if (budget->waited_on)
        weir__room_collect(cls);
    /* A class stays drained after the need has passed, until its next release. */
    else if (pool_is_kept_drained(pool) && !budget->shut_down &&
             (*block = weir__pool_reclaim(pool)))
        return 0;
    int error = weir__room_make(cls);
    if (error || (*block = weir__room_use(cls)))
        return error;
    /* The system has no more, but other threads' caches may. */
    return weir_acquire_timed(pool, 0, block) ? ENOMEM : 0;
}

/* A blocked thread was cancelled after it had been given a block. */
static void release_unwanted(struct monitor *monitor, void *block) {
    for_each_class (cls, container_of(monitor, struct budget, monitor))
        if (class_pool(cls) && weir_owns(class_pool(cls), block))
            weir__class_finish_release(cls, block, PUSH_NOT_TRIED);
}

/* Unlocks. ENOBUFS means that the thread left the queue to run callbacks. */
static int wait_for_block(struct size_class *cls, int64_t deadline, void **block) {
    struct waiter waiter = {0};
    weir__room_expect_waiter(cls);
    int error = weir__queue_block(&cls->threads, &waiter, deadline, release_unwanted);
    if (!error) {
        *block = waiter.object;
        budget_lock(cls->budget);
        weir__budget_give_back_excess(cls->budget);
        budget_unlock_and_serve(cls->budget);
    }
    return error;
}

/* After ENOBUFS: the largest class below `cls` that the room holds, or else `least`. */
static struct size_class *smaller_class(struct size_class *cls, const struct size_class *least) {
    size_t room = weir__room_is_kept(cls->budget) ? 0 : cls->budget->room;
    while (cls > least && cls->cost > room)
        cls--;
    return cls;
}

int weir__class_acquire(struct size_class *cls, struct size_class *least, int64_t timeout_ns,
                        void **block) {
    struct budget *budget = cls->budget;
    for (int64_t deadline = 0;;) {
        if (!class_pool(cls) && !open_class(cls))
            return ENOMEM;
        budget_lock(budget);
        int error = take_with_lock(cls, block);
        if (error == ENOBUFS && cls > least) {
            cls = smaller_class(cls, least);
            budget_unlock_and_serve(budget);
            continue;
        }
        budget->exhausted += error == ENOBUFS && !deadline;
        if (error != ENOBUFS || timeout_ns <= 0) {
            weir__budget_give_back_excess(budget);
            budget_unlock_and_serve(budget);
            return error;
        }

        deadline = deadline ? deadline : weir__deadline(timeout_ns);
        if ((error = wait_for_block(cls, deadline, block)) != ENOBUFS)
            return error;
    }
}

void weir__class_finish_release(struct size_class *cls, void *block, enum push push) {
    if (!weir__pool_finish_push(class_pool(cls), block, push))
        return;
    budget_lock(cls->budget);
    weir__room_note_release(cls);
    budget_unlock_and_serve(cls->budget);
}

int weir__class_notify(struct size_class *cls, weir_waiter *waiter) {
    struct budget *budget = cls->budget;
    int error = weir__waiter_begin(&budget->monitor, waiter);
    if (error)
        return error;
    budget_lock(budget);
    error = weir__room_make(cls);
    if (error == ENOBUFS) {
        weir__room_expect_waiter(cls);
        weir__queue_add(&cls->callbacks, waiter_of(waiter));
    }
    budget_unlock_and_serve(budget);
    return error != ENOBUFS && weir__waiter_end(waiter, NULL, error) ? error : EINPROGRESS;
}
