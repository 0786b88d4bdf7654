/* A free object is hidden from the memory checker, except while a hook works on it. */
#include "object.h"

#include "../os/annotate.h"
#include "../os/os.h"

void weir__object_uncover(weir_pool *pool, void *object) {
    if (pool->settings.watched) {
        weir__annotate_happens_after(object);
        weir__annotate_reveal(object, pool->settings.layout.size);
    }
}

void weir__object_cover(weir_pool *pool, void *object) {
    if (pool->settings.watched) {
        weir__annotate_hide(object, pool->settings.layout.size);
        weir__annotate_happens_before(object);
    }
}

int weir__object_construct(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    if (!config->construct)
        return 0;
    struct os_caller caller = weir__os_enter_hook();
    weir__object_uncover(pool, object);
    weir__annotate_arguments();
    int error = config->construct(object, config->context);
    weir__object_cover(pool, object);
    weir__os_leave_hook(caller);
    /* From an acquire, these would say something about the pool. */
    bool ours = error == EINPROGRESS || error == EAGAIN || error == ENOBUFS || error == ECANCELED;
    return ours ? EIO : error;
}

void weir__object_scrub(weir_pool *pool, void *object) {
    weir__object_uncover(pool, object);
    wipe_and_mark(pool, object);
    weir__object_cover(pool, object);
}

static void run_destruct(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    struct os_caller caller = weir__os_enter_hook();
    weir__object_uncover(pool, object);
    if (pool->settings.layout.compact &&
        load_relaxed(mark_in_slot(object, 0)) == pool->settings.secret)
        store_relaxed(mark_in_slot(object, 0), 0);
    weir__annotate_arguments();
    config->destruct(object, config->context);
    weir__object_scrub(pool, object);
    weir__os_leave_hook(caller);
}

void weir__object_destruct(weir_pool *pool, struct call *call, struct slot slot,
                           enum holding kind) {
    if (pool->settings.config.destruct) {
        call->slot = slot;
        if (pool->settings.recorded)
            store_relaxed(&slots_record(&pool->slots, slot.index)->free_since, 0);
        weir__call_hold(pool, call, kind, 1);
        unlock_and_serve(pool);
        run_destruct(pool, slot.object);
        pool_lock(pool);
        weir__call_hold(pool, call, call->holds[SHEDDING] ? SHEDDING : DESTRUCTING, 0);
    }
    weir__ledger_remove(pool, slot);
    call->work++;
}

/* Our own pages are not read first, since that would fault them in twice. */
static void touch(const weir_pool *pool, volatile unsigned char *byte) {
    *byte = pool->settings.config.memory ? *byte : 0;
}

void weir__object_page_in(weir_pool *pool, void *object) {
    enum { SMALLEST_PAGE = 4096 };
    const struct layout *layout = &pool->settings.layout;
    unsigned char *bytes = object;
    weir__object_uncover(pool, object);
    size_t first = layout->compact ? sizeof(weir_mark_) : 0; /* its mark has been written */
    for (size_t offset = first; offset < layout->size; offset += SMALLEST_PAGE)
        touch(pool, bytes + offset);
    if (first < layout->size)
        touch(pool, bytes + layout->size - 1);
    weir__object_cover(pool, object);
}

void weir__object_begin_use(weir_pool *pool, void *object) {
    const struct settings *settings = &pool->settings;
    const struct layout *layout = &settings->layout;
    struct slot slot;
    if (layout->marks == MARKS_IN_SLOT)
        store_relaxed(mark_in_slot(object, layout->mark_at), layout->used_mark);
    else if (layout->marks == MARKS_IN_TABLE && slots_find(&pool->slots, object, &slot))
        store_relaxed(slots_mark(&pool->slots, slot), layout->used_mark);
    if (!likely(!settings->watched)) {
        weir__annotate_happens_after(object);
        weir__annotate_acquired(pool, object, layout->size);
        /* A program must not come to rely on those bytes while a tool is watching. */
        if (settings->config.flags & WEIR_COMPACT)
            memset(object, 0, min_size(layout->size, sizeof(weir_mark_)));
    }
    if (settings->config.prototype)
        memcpy(object, settings->config.prototype, layout->size);
}

bool weir__object_is_held(const weir_pool *pool, struct slot slot) {
    bool tracked = pool->settings.config.flags & WEIR_TRACK_LIVE;
    return (tracked || pool->settings.layout.marks != MARKS_NONE) && is_in_use(pool, slot);
}

int weir_check_slow_(weir_pool *pool, const void *object) {
    const struct extent *extent;
    struct slot slot;
    return object ? object_check(pool, object, &slot, &extent) : 0;
}

int weir_check(weir_pool *pool, const void *object) {
    return weir_check_slow_(pool, object);
}
