/* The screen stands between a pool and its user, wherever an object may be unfit or must be seen.
 *
 * An unfit object is caught on release where that can be, and always on acquire. So no race between
 * a release and a change of mind lets one through. */
#include "upkeep.h"

#include "../pool/object.h"
#include "../pool/release.h"

/* Whether weir_retire_all() or weir_shrink() has made an object unfit. */
static ALWAYS_INLINE enum verdict judge_by_mode(const weir_pool *pool, struct slot slot) {
    if (!pool_has_unfit(pool))
        return FIT;
    if (slots_is_retired(&pool->slots, slot.index))
        return RETIRED;
    return load_relaxed(&pool->depot.mode) & MODE_SURPLUS ? SURPLUS : FIT;
}

/* 1. Acquires. The caller holds objects that are marked in use, but that the user has not seen. */

static ALWAYS_INLINE enum verdict judge(weir_pool *pool, struct slot slot,
                                        const struct caller *caller) {
    const weir_config *config = &pool->settings.config;
    enum verdict verdict = judge_by_mode(pool, slot);
    return verdict == FIT && (config->validate || config->max_lifetime_ns)
               ? weir__judge_by_record(pool, slot, caller)
               : verdict;
}

static void accept_slot(weir_pool *pool, struct slot slot, const struct caller *caller) {
    if (pool->settings.observed)
        weir__note_acquired(pool, slot, caller);
}

/* One that is FIT after all is made free again. Returns as weir__begin_disposing(). */
static void begin_rejecting(weir_pool *pool, struct call *call, struct slot slot,
                            enum verdict verdict) {
    object_end_use(pool, slot);
    object_put_away(pool, slot.object, false);
    weir__begin_disposing(pool, call, slot, verdict);
}

static void reject(weir_pool *pool, struct slot slot, enum verdict verdict) {
    struct call call;
    begin_rejecting(pool, &call, slot, verdict);
    end_call(pool, &call);
}

/* Takes `n` objects in the place of unfit ones. */
static int take_others(weir_pool *pool, struct caller *caller, void **out, size_t n) {
    if (caller_is_late(caller)) {
        pool_lock(pool);
        pool->arbiter.timeouts++;
        lock_drop(&pool->arbiter.lock);
        return ETIMEDOUT;
    }
    weir_cache *cache = caller->reach == REACH_ALL ? thread_cache(pool) : NULL;
    return weir__take(
        pool,
        &(struct request){.out = out, .least = n, .most = n, .cache = cache, .caller = caller});
}

/* `first` is the verdict on the first object, or FIT if that has yet to be judged. None is accepted
 * until there are enough, since a request for all or none of several may yet fail. */
static NOINLINE int screen_several(weir_pool *pool, struct request *request, enum verdict first) {
    void **out = request->out;
    size_t fit = 0, least = request->least;
    for (size_t taken = request->taken;; taken = least) {
        for (size_t i = fit; i < taken; i++, first = FIT) {
            struct slot slot = slot_of(pool, out[i]);
            enum verdict verdict = first != FIT ? first : judge(pool, slot, request->caller);
            if (verdict == FIT) {
                out[fit++] = slot.object;
            } else {
                caller_start(pool, request->caller);
                reject(pool, slot, verdict);
            }
        }
        if (fit >= least)
            break;
        int error = take_others(pool, request->caller, out + fit, least - fit);
        if (error) {
            while (fit--)
                reject(pool, slot_of(pool, out[fit]), FIT);
            return error;
        }
    }
    for (size_t i = 0; i < fit; i++)
        accept_slot(pool, slot_of(pool, out[i]), request->caller);
    request->taken = fit;
    return 0;
}

/* Nearly always there is one object, and it is fit. */
static int screen_acquired(weir_pool *pool, struct request *request) {
    if (!likely(request->taken == 1))
        return screen_several(pool, request, FIT);
    struct slot slot = slot_of(pool, *request->out);
    enum verdict verdict = judge(pool, slot, request->caller);
    if (!likely(verdict == FIT))
        return screen_several(pool, request, verdict);
    accept_slot(pool, slot, request->caller);
    return 0;
}

/* 2. Waiters. */

/* The waiter gets its place back in the critical section that frees the room, so that is its own.
 */
static bool accept_or_lock(weir_pool *pool, void *object, const struct caller *caller) {
    struct slot slot = slot_of(pool, object);
    enum verdict verdict = judge(pool, slot, caller);
    if (verdict == FIT) {
        accept_slot(pool, slot, caller);
        return true;
    }
    struct call call;
    begin_rejecting(pool, &call, slot, verdict);
    drain_fully(pool, &call);
    weir__call_forget(pool, &call);
    return false;
}

bool weir__screen_answer(struct arbiter *arbiter, struct waiter *waiter) {
    weir_pool *pool = container_of(arbiter, weir_pool, arbiter);
    struct caller caller = caller_of(waiter);
    if (accept_or_lock(pool, waiter->object, &caller))
        return true;
    weir__queue_again(&pool->waiters, waiter);
    unlock_and_serve(pool);
    return false;
}

static void give_back_granted(struct arbiter *arbiter, void *object) {
    weir_pool *pool = container_of(arbiter, weir_pool, arbiter);
    reject(pool, slot_of(pool, object), FIT);
}

/* 3. Releases. */

static NOINLINE void keep_from_caches(weir_pool *pool, struct slot slot, bool expired) {
    const weir_config *config = &pool->settings.config;
    object_put_away(pool, slot.object, (expired || config->start_reset) && config->destruct);
    if (config->start_reset && !expired)
        weir__start_reset(pool, slot);
    else
        weir__dispose(pool, slot, expired ? RETIRED : FIT);
}

/* An object goes to no cache if it has expired, has a reset to come, or is to be kept in order. */
static bool takes_over(weir_pool *pool, struct slot slot) {
    const weir_config *config = &pool->settings.config;
    bool expired = config->max_lifetime_ns && expired_in_use(record_of(pool, slot.index));
    if (likely(!expired && !config->start_reset && !pool->settings.ordered))
        return false;
    keep_from_caches(pool, slot, expired);
    return true;
}

/* An unchecked pool may have been given a pointer that is not its own. */
static enum verdict judge_released(const weir_pool *pool, void *object, struct slot *slot) {
    return slots_find(&pool->slots, object, slot) ? judge_by_mode(pool, *slot) : FIT;
}

static void purge_for(weir_pool *pool, void *const *objects, size_t n) {
    struct slot slot;
    bool any = !objects;
    while (!any && n--)
        any = judge_released(pool, objects[n], &slot) != FIT;
    if (any)
        weir__purge(pool);
}

/* The move is taken back first, unless a drain has the objects. Those that are fit need no lock. */
static void screen_push(weir_pool *pool, weir_cache *cache, void *const *objects, size_t n) {
    if (cache && !weir__cache_take_back(cache, n)) {
        weir__finish_under_lock(pool, objects, n);
        return;
    }
    for (size_t i = 0; i < n; i++) {
        struct slot slot;
        enum verdict verdict = judge_released(pool, objects[i], &slot);
        if (verdict != FIT) {
            weir__dispose(pool, slot, verdict);
        } else if (put_back(pool, cache, 0, &objects[i], 1) ||
                   judge_released(pool, objects[i], &slot) != FIT) {
            weir__finish_under_lock(pool, &objects[i], 1);
        } else {
            tend_caches(pool, cache);
            continue;
        }
        cache = NULL; /* a fiber may have moved during `destruct` */
    }
}

const struct screen_ops weir__screen = {
    .acquired = screen_acquired,
    .accept_or_lock = accept_or_lock,
    .give_back = give_back_granted,
    .released = weir__note_released,
    .takes_over = takes_over,
    .finish_push = screen_push,
    .purge = purge_for,
};
