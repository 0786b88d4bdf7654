/* Decides, under a buffer pool's lock, who gets a block and who waits. budget.h has the theory. */
#include "budget.h"

#include "../base/tuning.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include <errno.h>

/* Idle storage may stay resident above the budget by one part in this many. With no such slack, a
 * full pool would make system calls whenever one block changed class. */
#define IDLE_SLACK 32

static bool is_tight(const weir_bufpool *pool) {
    return load_relaxed(&pool->mode) & BUFPOOL_TIGHT;
}

static bool is_shut(const weir_bufpool *pool) {
    return load_relaxed(&pool->mode) & BUFPOOL_SHUT;
}

static void change_mode(weir_bufpool *pool, uint32_t add, uint32_t remove) {
    uint32_t mode = (load_relaxed(&pool->mode) | add) & ~remove;
    store_relaxed(&pool->mode, mode);
    store_relaxed(&pool->quick_below,
                  mode ? 0 : min_size(pool->largest->size, SIZE_TABLE_LAST) + 1);
}

/* What blocks in use leave of the budget. An underestimate unless the pool is swept. */
static size_t budget_room(const weir_bufpool *pool) {
    return pool->budget - (pool->tally.built - pool->tally.spare);
}

static void restart_calm(weir_bufpool *pool) {
    /* A sweep also moves every free block. */
    pool->calm_left = WEIR_CALM_ACQUIRES + pool->budget / pool->classes->cost / 4;
}

static void sweep_classes(weir_bufpool *pool) {
    for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++)
        weir__class_sweep(cls);
}

static void tighten(weir_bufpool *pool) {
    change_mode(pool, BUFPOOL_TIGHT, 0);
    restart_calm(pool);
    /* Both fences pair with those in budget_cache(). If a sandbox has begun to refuse the heavy
     * one, a sweep can miss blocks, so from then on every shortage sweeps again. */
    full_fence();
    pool->swept = (load_relaxed(&pool->mode) & BUFPOOL_FENCED) || weir__os_heavy_fence();
    sweep_classes(pool);
}

static void count_calm(weir_bufpool *pool) {
    if (!is_tight(pool) || pool->waiters.first || --pool->calm_left)
        return;
    for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++)
        weir__class_cache_spares(cls);
    pool->swept = false;
    change_mode(pool, 0, BUFPOOL_TIGHT);
}

/* Exact: false leaves the pool tight. */
static bool has_room_for(weir_bufpool *pool, const struct size_class *cls) {
    if (cls->cost > budget_room(pool) && !pool->swept)
        tighten(pool);
    if (cls->cost <= budget_room(pool))
        return true;
    restart_calm(pool);
    return false;
}

/* Turns room that other classes hold into room to build one block of `wanted`. */
static void clear_room_for(weir_bufpool *pool, const struct size_class *wanted) {
    struct tally *tally = &pool->tally;
    size_t most_built = pool->budget - wanted->cost;
    for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++)
        while (cls->spares && tally->built > most_built)
            weir__class_evict(cls);
    if (!wanted->idle && excess(tally->built + tally->idle, most_built) > pool->budget / IDLE_SLACK)
        for (struct size_class *cls = pool->classes; cls <= pool->largest; cls++)
            weir__class_give_back(cls);
}

/* The budget has room for it. */
static int take_block(weir_bufpool *pool, struct size_class *cls, struct block **out) {
    if (!cls->spares)
        clear_room_for(pool, cls);
    *out = weir__class_take(cls, pool);
    return *out ? 0 : ENOMEM;
}

/* Answers those of one kind of waiter that can be answered, oldest first. */
static void serve_kind(weir_bufpool *pool, bool blocked) {
    for (struct waiter *waiter = pool->waiters.first, *next; waiter; waiter = next) {
        next = waiter->next;
        if (!waiter->sleeper == blocked)
            continue;
        if (!is_shut(pool) && waiter->wanted > budget_room(pool)) {
            pool->least_wanted = min_size(pool->least_wanted, waiter->wanted);
            continue;
        }
        struct block *block = NULL;
        int error = is_shut(pool) ? ECANCELED : 0;
        if (blocked && !error) {
            size_t headroom = pool->classes->cost - pool->classes->size;
            error = take_block(pool, class_holding(pool, waiter->wanted - headroom), &block);
        }
        weir__waiter_answer(waiter, block, error, NULL);
    }
}

/* A blocked thread is given its block. Every callback that has room is told, since nothing says
 * that the first will use it. They go last: any call on a class's pools would run those that have
 * been answered, under our lock. */
static bool serve_budget(struct monitor *monitor) {
    weir_bufpool *pool = container_of(monitor, weir_bufpool, monitor);
    if (!pool->waiters.first || (budget_room(pool) < pool->least_wanted && !is_shut(pool)))
        return false;
    pool->least_wanted = SIZE_MAX;
    serve_kind(pool, true);
    serve_kind(pool, false);
    return false;
}

static void want_room(weir_bufpool *pool, struct waiter *waiter, size_t room) {
    waiter->wanted = room;
    pool->least_wanted = min_size(pool->least_wanted, room);
}

static void give_unwanted_block(struct monitor *monitor, void *block) {
    weir__budget_give(container_of(monitor, weir_bufpool, monitor), (struct block *)block);
}

/* Unlocks. */
static int wait_for_block(weir_bufpool *pool, const struct size_class *cls, int64_t deadline,
                          struct block **out) {
    struct waiter waiter = {0};
    want_room(pool, &waiter, cls->cost);
    int error = weir__queue_block(&pool->waiters, &waiter, deadline, give_unwanted_block);
    *out = (struct block *)waiter.object;
    return error;
}

/* A deadline of 0 means not to wait. */
static int take_or_wait(weir_bufpool *pool, struct size_class *cls, struct size_class *least,
                        int64_t deadline, struct block **out) {
    weir__lock_take(&pool->monitor.lock);
    int error;
    if (is_shut(pool)) {
        error = ECANCELED;
    } else if (has_room_for(pool, least)) {
        while (cls > least && !has_room_for(pool, cls))
            cls--;
        error = take_block(pool, cls, out);
        count_calm(pool);
    } else {
        pool->exhausted++;
        if (deadline)
            return wait_for_block(pool, least, deadline, out);
        error = ENOBUFS;
    }
    weir__unlock_and_serve(&pool->monitor, pool->monitor.serve);
    return error;
}

int weir__budget_take(weir_bufpool *pool, struct size_class *cls, struct size_class *least,
                      int64_t timeout_ns, struct block **out) {
    int64_t deadline = timeout_ns > 0 ? weir__deadline(timeout_ns) : 0;
    int error;
    do
        error = take_or_wait(pool, cls, least, deadline, out);
    while (error == ENOBUFS && deadline);
    return error;
}

void weir__budget_give(weir_bufpool *pool, struct block *block) {
    weir__lock_take(&pool->monitor.lock);
    if (is_tight(pool))
        weir__class_keep(block->cls, block);
    else
        weir_release(block->cls->blocks, block);
    weir__unlock_and_serve(&pool->monitor, pool->monitor.serve);
}

void weir__budget_resweep(weir_bufpool *pool) {
    weir__lock_take(&pool->monitor.lock);
    if (is_tight(pool))
        sweep_classes(pool);
    weir__unlock_and_serve(&pool->monitor, pool->monitor.serve);
}

int weir_bufpool_notify(weir_bufpool *pool, size_t size, weir_waiter *waiter) {
    if (size > pool->largest->size)
        return EMSGSIZE;
    const struct size_class *cls = class_holding(pool, size);
    int error = weir__waiter_begin(&pool->monitor, waiter);
    if (error)
        return error;
    weir__lock_take(&pool->monitor.lock);
    if (is_shut(pool)) {
        error = ECANCELED;
    } else if (!has_room_for(pool, cls)) {
        want_room(pool, waiter_of(waiter), max_size(cls->cost, pool->resume_bytes));
        weir__queue_add(&pool->waiters, waiter_of(waiter));
        error = EINPROGRESS;
    }
    weir__unlock_and_serve(&pool->monitor, pool->monitor.serve);
    return error == EINPROGRESS || weir__waiter_end(waiter, NULL, error) ? error : EINPROGRESS;
}

void weir__budget_init(weir_bufpool *pool, const weir_bufpool_config *config) {
    weir__monitor_init(&pool->monitor, serve_budget);
    pool->waiters.monitor = &pool->monitor;
    pool->budget = config->budget ? config->budget : SIZE_MAX;
    pool->resume_bytes = config->resume_bytes;
    uint32_t mode = config->flags & WEIR_WIPE ? BUFPOOL_WIPE : 0;
    if (weir__annotate_checks_memory() || weir__annotate_checks_races())
        mode |= BUFPOOL_WATCHED;
    if (config->budget && (config->flags & WEIR_NO_MEMBARRIER || !weir__os_has_heavy_fence()))
        mode |= BUFPOOL_FENCED;
    change_mode(pool, mode, 0);
}

void weir_bufpool_shutdown(weir_bufpool *pool) {
    weir__lock_take(&pool->monitor.lock);
    change_mode(pool, BUFPOOL_SHUT, 0);
    weir__unlock_and_serve(&pool->monitor, pool->monitor.serve);
}
