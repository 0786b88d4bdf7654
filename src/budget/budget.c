/* An acquire that found no free block in its class, from top to bottom: the budget's room, other
 * classes' free blocks, a drain, a smaller class, a wait. Then the release and the notify. */
#include "room.h"
#include "trim.h"

#include <errno.h>

/* The pool is not made under the budget's lock, because that takes the registry's. */
bool weir__class_open(struct size_class *cls) {
    struct budget *budget = cls->budget;
    budget_lock(budget);
    size_t limit = budget->limit;
    lock_drop(&budget->monitor.lock); /* nothing has changed */
    int saved = errno; /* a caller that can do without the class goes on to succeed */
    weir_pool *pool = budget->hooks->create_pool(cls, limit);
    errno = saved;
    if (!pool)
        return false;
    pool->depot.gauged = budget->max_idle_ns;
    budget_lock(budget);
    bool first = !class_pool(cls);
    if (first)
        /* Release: pairs with the acquire in class_pool(). */
        store_release(&cls->pool, pool);
    lock_drop(&budget->monitor.lock);
    if (!first)
        weir_destroy(pool);
    return true;
}

/* Small blocks then lie beside their thread's others, and that seldom needs the lock. A class that
 * is little used builds few. */
static void build_ahead(struct size_class *cls) {
    struct budget *budget = cls->budget;
    weir_pool *pool = class_pool(cls);
    if (!cls->batch || budget_is_short(budget) || budget->making_room || pool_is_kept_drained(pool))
        return;
    void *blocks[WEIR_BUDGET_STEP];
    size_t most = clamp_size(cls->built, 4 * CACHE_LINE / cls->cost, cls->batch), n = 0;
    most = min_size(min_size(most, WEIR_BUDGET_STEP), budget_room(budget) / cls->cost);
    while (n < most && (blocks[n] = weir__class_build(cls)))
        n++;
    weir_release_many(pool, blocks, n);
}

static int take_with_lock(struct size_class *cls, void **block) {
    struct budget *budget = cls->budget;
    weir_pool *pool = class_pool(cls);
    /* A class stays drained after the need has passed, until its next release. */
    if (pool && pool_is_kept_drained(pool) && !budget->shut_down &&
        (*block = weir__room_find_free(cls)))
        return 0;
    if (cls->batch)
        weir__room_glean(cls);
    int error = weir__room_make(budget, cls, cls->cost);
    if (error)
        return error;
    if (!(*block = weir__room_use(cls, cls->cost)))
        return ENOMEM;
    build_ahead(cls);
    return 0;
}

/* A blocked thread was cancelled after it had been given a block. */
static void release_unwanted(struct monitor *monitor, void *block) {
    struct budget *budget = container_of(monitor, struct budget, monitor);
    struct size_class *cls = budget->smallest;
    while (cls <= budget->largest && !(class_pool(cls) && weir_owns(class_pool(cls), block)))
        cls++;
    if (cls <= budget->largest)
        weir__class_finish_release(cls, block, PUSH_NOT_TRIED);
    else
        budget->hooks->release_large(budget, block);
}

/* Unlocks. ENOBUFS means that the thread left the queue to run callbacks. */
static int wait_for_block(struct size_class *cls, struct waiter *waiter, int64_t deadline,
                          void **block) {
    struct budget *budget = cls->budget;
    if (!(cls = weir__room_expect_waiter(cls))) {
        weir__waiter_stay_away(&budget->monitor, waiter);
        budget_unlock_and_serve(budget);
        return ENOMEM;
    }
    int error = weir__queue_block(&cls->threads, waiter, deadline, release_unwanted);
    if (!error) {
        *block = waiter->object;
        budget_lock(budget);
        weir__budget_give_back_excess(budget);
        budget_unlock_and_serve(budget);
    }
    return error;
}

/* After ENOBUFS: the largest class below `cls` that the room holds, or else `least`. */
static struct size_class *smaller_class(struct size_class *cls, const struct size_class *least) {
    size_t room = weir__room_free(cls->budget);
    while (cls > least && cls->cost > room)
        cls--;
    return cls;
}

int weir__class_acquire(struct size_class *cls, struct size_class *least, int64_t timeout_ns,
                        void **block) {
    struct budget *budget = cls->budget;
    struct waiter waiter = {.comes_back = true};
    for (int64_t deadline = 0;;) {
        if (!class_pool(cls) && !cls->large_alignment && !weir__class_open(cls))
            return ENOMEM;
        budget_lock(budget);
        int error = take_with_lock(cls, block);
        if (error == ENOBUFS && cls > least) {
            cls = smaller_class(cls, least);
            budget_unlock_and_serve(budget);
            continue;
        }
        error = error == EMSGSIZE && timeout_ns <= 0 ? ENOBUFS : error;
        budget->exhausted += error == ENOBUFS && !deadline;
        if (error != ENOBUFS || timeout_ns <= 0) {
            weir__waiter_stay_away(&budget->monitor, &waiter);
            weir__budget_give_back_excess(budget);
            budget_unlock_and_serve(budget);
            return error;
        }

        deadline = deadline ? deadline : weir__deadline(timeout_ns);
        if ((error = wait_for_block(cls, &waiter, deadline, block)) != ENOBUFS)
            return error;
    }
}

void weir__class_tell_release(struct size_class *cls) {
    budget_lock(cls->budget);
    size_t surplus = budget_surplus(cls->budget);
    weir__room_note_release(cls);
    weir__budget_end_release(cls->budget, surplus);
}

/* While the budget is short the block is to become room, so it need not pass through its pool. */
static void finish_push_with_lock(struct size_class *cls) {
    void *block;
    budget_lock(cls->budget);
    size_t surplus = budget_surplus(cls->budget);
    if (!budget_is_short(cls->budget))
        weir__pool_finish_push(class_pool(cls), NULL, PUSH_REFUSED, &(bool){false});
    else if ((block = weir__pool_take_back(class_pool(cls))))
        weir__class_unbuild(cls, block);
    weir__room_note_release(cls);
    weir__budget_end_release(cls->budget, surplus);
}

int weir__class_finish_release(struct size_class *cls, void *block, enum push push) {
    if (push == PUSH_REFUSED && pool_is_kept_drained(class_pool(cls))) {
        finish_push_with_lock(cls);
        return 0;
    }
    bool kept_drained;
    int error = weir__pool_finish_push(class_pool(cls), block, push, &kept_drained);
    if (!error && kept_drained)
        weir__class_tell_release(cls);
    return error;
}

void weir__budget_uncharge_large(struct budget *budget, size_t bytes) {
    size_t surplus = budget_surplus(budget);
    weir__budget_forget_large(budget, bytes);
    weir__budget_end_release(budget, surplus);
}

int weir__class_notify(struct size_class *cls, weir_waiter *waiter) {
    struct budget *budget = cls->budget;
    int error = weir__waiter_begin(&budget->monitor, waiter);
    if (error)
        return error;
    budget_lock(budget);
    error = weir__room_make(budget, cls, cls->cost);
    if (error == ENOBUFS && !(cls = weir__room_expect_waiter(cls)))
        error = ENOMEM;
    if (error == ENOBUFS)
        weir__queue_add(&cls->callbacks, waiter_of(waiter));
    budget_unlock_and_serve(budget);
    return error != ENOBUFS && weir__waiter_end(waiter, NULL, error) ? error : EINPROGRESS;
}
