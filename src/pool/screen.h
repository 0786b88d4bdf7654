/* Keeps unfit objects from being used again. They are caught on release where that can be, and
 * always on acquire, so no race between a release and a change of mind lets one through.
 *
 * The caller holds the object, and no lock. */
#ifndef WEIR_SCREEN_H
#define WEIR_SCREEN_H

#include "pool.h"

enum verdict { FIT, SPOILED, RETIRED, INVALID, SURPLUS };

/* How far an acquire goes for an object. */
enum reach {
    REACH_ALL,
    REACH_DEPOT,     /* it neither grows nor drains the pool, since a budget does that */
    REACH_REAL_TIME, /* nor does it lock, allocate or make a system call */
};

/* Who is acquiring. An object that was built for it is fit however soon it would expire, and is not
 * validated; so a `validate` that always fails cannot keep an acquire going for ever. */
struct asker {
    const void *site;
    enum reach reach;
    bool building;  /* it may have had objects built: */
    uint32_t since; /* those after this serial number */
};

static inline void asker_may_build(const weir_pool *pool, struct asker *asker) {
    if (!asker->building)
        asker->since = load_relaxed(&pool->serial);
    asker->building = true;
}

/* Whether the mode says that some objects are unfit. No cache has hits while that lasts. */
static inline bool pool_has_unfit(const weir_pool *pool) {
    /* Acquire: pairs with the release in weir__ledger_publish(). We read the retired bits next. */
    return load_acquire(&pool->depot.mode) & (MODE_RETIRING | MODE_SURPLUS);
}

static inline bool needs_screening(const weir_pool *pool) {
    return pool->settings.observed || pool_has_unfit(pool);
}

static inline struct slot slot_of(const weir_pool *pool, void *object) {
    struct slot slot = {0, object};
    slots_find(&pool->slots, object, &slot);
    return slot;
}

/* For a free object. */
enum verdict weir__judge_released(const weir_pool *pool, struct slot slot);
/* Gets rid of a free object that still counts as the caller's. Takes the lock. */
void weir__dispose(weir_pool *pool, struct slot slot, enum verdict verdict);

/* With the lock, which it may drop: gathers a free object that the call holds, or destructs it if
 * it is unfit, by the verdict or by what has happened since. */
void weir__keep_if_fit(weir_pool *pool, struct call *call, struct slot slot, enum verdict verdict);

/* The rest are for an object that is marked in use, but that the user has not seen. */

/* It may run `validate`. */
enum verdict weir__judge_acquired(weir_pool *pool, struct slot slot, const struct asker *asker);
void weir__accept(weir_pool *pool, struct slot slot, const struct asker *asker);
/* Gets rid of it, or if it is FIT after all, makes it free again. Takes the lock. */
void weir__reject(weir_pool *pool, struct slot slot, enum verdict verdict);
/* The same, but it returns with the lock, in a call that the caller ends. */
void weir__begin_rejecting(weir_pool *pool, struct call *call, struct slot slot,
                           enum verdict verdict);

#endif
