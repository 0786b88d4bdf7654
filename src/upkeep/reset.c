/* Resets that end later. From `start_reset` until weir_reset_done(), an object has been released,
 * but the pool still counts it as in use, and it lies in no list. So no other call meets it. */
#include "upkeep.h"

#include "../pool/object.h"

void weir__start_reset(weir_pool *pool, struct slot slot) {
    const weir_config *config = &pool->settings.config;
    /* Relaxed: it is the hook that hands the object to another thread, if any. */
    store_relaxed(&record_of(pool, slot.index)->free_since, BEING_RESET);
    struct os_caller caller = weir__os_enter_hook();
    weir__object_uncover(pool, slot.object);
    weir__annotate_arguments();
    int error = config->start_reset(pool, slot.object, config->context);
    if (error)
        weir_reset_done(pool, slot.object, error);
    weir__os_leave_hook(caller);
}

int weir_reset_done(weir_pool *pool, void *object, int error) {
    struct slot slot;
    if (!pool->settings.config.start_reset || !slots_find(&pool->slots, object, &slot))
        return EINVAL;
    _Atomic int64_t *since = &record_of(pool, slot.index)->free_since;
    for (int64_t was = BEING_RESET; !cas_relaxed(since, &was, weir__ageing_now(pool));)
        if (was != BEING_RESET)
            return EINVAL;
    weir__object_cover(pool, object);
    weir__dispose(pool, slot, error ? SPOILED : FIT);
    return 0;
}
