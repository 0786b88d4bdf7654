/* A free object is hidden from the memory checker, except while a hook works on it. */
#include "object.h"

#include "../os/annotate.h"
#include "misuse.h"
#include <errno.h>

static void uncover(weir_pool *pool, void *object) {
    if (pool->settings.watched) {
        weir__annotate_happens_after(object);
        weir__annotate_reveal(object, pool->settings.layout.size);
    }
}

static void cover(weir_pool *pool, void *object) {
    if (pool->settings.watched) {
        weir__annotate_hide(object, pool->settings.layout.size);
        weir__annotate_happens_before(object);
    }
}

static void wipe_if_wanted(weir_pool *pool, void *object) {
    if (pool->settings.config.flags & WEIR_WIPE)
        memset(object, 0, pool->settings.layout.size);
}

int weir__object_construct(weir_pool *pool, void *object) {
    const weir_config *config = &pool->settings.config;
    int held = weir__os_hold_cancel();
    uncover(pool, object);
    int error = config->construct(object, config->context);
    cover(pool, object);
    weir__os_restore_cancel(held);
    /* From an acquire, these would say something about the pool. */
    bool ours = error == EINPROGRESS || error == EAGAIN || error == ENOBUFS || error == ECANCELED;
    return ours ? EIO : error;
}

void weir__object_destruct(weir_pool *pool, struct slot slot) {
    void *object = slot.object;
    const weir_config *config = &pool->settings.config;
    if (!config->destruct)
        return;
    slots_set_in_hook(&pool->slots, slot.index, true);
    int held = weir__os_hold_cancel();
    uncover(pool, object);
    config->destruct(object, config->context);
    wipe_if_wanted(pool, object);
    cover(pool, object);
    weir__os_restore_cancel(held);
}

/* Our own pages are not read first, since that would fault them in twice. */
static void touch(const weir_pool *pool, volatile unsigned char *byte) {
    *byte = pool->settings.config.memory ? *byte : 0;
}

void weir__object_page_in(weir_pool *pool, void *object) {
    enum { SMALLEST_PAGE = 4096 };
    const struct layout *layout = &pool->settings.layout;
    unsigned char *bytes = object;
    uncover(pool, object);
    for (size_t offset = 0; offset < layout->size; offset += SMALLEST_PAGE)
        touch(pool, bytes + offset);
    touch(pool, bytes + layout->size - 1);
    cover(pool, object);
}

void weir__object_hand_out(weir_pool *pool, void *object) {
    const struct settings *settings = &pool->settings;
    struct slot slot;
    if (settings->layout.trailer) {
        weir_mark_in_use_(object, settings->layout.trailer);
    } else if (settings->layout.checked && slots_find(&pool->slots, object, &slot)) {
        _Atomic uint32_t *generation = slots_generation(&pool->slots, slot);
        store_relaxed(generation, load_relaxed(generation) + 1);
    }
    if (settings->watched) {
        weir__annotate_happens_after(object);
        weir__annotate_acquired(pool, object, settings->layout.size);
    }
    if (settings->config.prototype)
        memcpy(object, settings->config.prototype, settings->layout.size);
}

int weir__object_end_use(weir_pool *pool, void *object, struct slot *slot,
                         const struct extent **extent) {
    *extent = slots_find(&pool->slots, object, slot);
    if (!*extent)
        return weir__misuse_pointer(pool, WEIR_MISUSE_FOREIGN, object);
    if (pool->settings.layout.checked) {
        _Atomic uint32_t *generation = slots_generation(&pool->slots, *slot);
        uint32_t value = load_relaxed(generation);
        if (value % 2 == 0)
            return weir__misuse_pointer(pool, WEIR_MISUSE_NOT_IN_USE, object);
        store_relaxed(generation, value + 1);
    }
    return 0;
}

void weir__object_put_away(weir_pool *pool, void *object) {
    wipe_if_wanted(pool, object);
    if (pool->settings.watched) {
        weir__annotate_released(pool, object, pool->settings.layout.size);
        weir__annotate_happens_before(object);
    }
}
