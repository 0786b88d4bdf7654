/* A free object is hidden from the memory checker, except while a hook works on it. */
#include "object.h"

#include "../runtime/misuse.h"
#include <errno.h>
#include <stdio.h>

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

void weir__object_scrub(weir_pool *pool, void *object) {
    weir__object_uncover(pool, object);
    wipe_and_mark(pool, object);
    weir__object_cover(pool, object);
}

/* Our own pages are not read first, since that would fault them in twice. */
static void touch(const weir_pool *pool, volatile unsigned char *byte) {
    *byte = pool->settings.config.memory ? *byte : 0;
}

void weir__object_page_in(weir_pool *pool, void *object) {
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
    if (layout->marks == MARKS_IN_SLOT)
        store_relaxed(mark_in_slot(object, layout->mark_at), layout->used_mark);
    else if (layout->marks == MARKS_IN_TABLE)
        store_relaxed(slots_mark(&pool->slots, slot_of(pool, object)), layout->used_mark);
    if (!likely(!settings->watched)) {
        weir__annotate_happens_after(object);
        weir__annotate_acquired(pool, object, layout->size);
        /* A program must not come to rely on those bytes while a tool is watching. */
        if (settings->config.flags & WEIR_COMPACT)
            memset(object, 0, min_size(layout->size, sizeof(weir_mark_)));
    }
    if (settings->config.prototype)
        memcpy(object, settings->config.prototype, layout->size);
    if (is_tracked(pool))
        object_track(pool, slot_of(pool, object), true);
}

int weir_check_slow_(weir_pool *pool, const void *object) {
    const struct extent *extent;
    struct slot slot;
    return object ? object_check(pool, object, &slot, &extent) : 0;
}

int weir_check(weir_pool *pool, const void *object) {
    return weir_check_slow_(pool, object);
}

/* The owner of a part words its own reports. */
static void report_misuse(weir_pool *pool, weir_misuse misuse, const char *what) {
    const weir_config *config = &pool->settings.config;
    misuse.pool = pool;
    if (!pool->is_part)
        weir__report_misuse(
            (struct reporter){config->name, config->on_misuse, config->context, &pool->misuses},
            misuse, what);
}

int weir__misuse_pointer(weir_pool *pool, weir_misuse_kind kind, const void *pointer) {
    bool foreign = kind == WEIR_MISUSE_FOREIGN;
    char what[96];
    snprintf(what, sizeof what, "%p is %s", pointer,
             foreign ? "not one of its objects" : "not in use; was it released twice?");
    report_misuse(pool, (weir_misuse){.kind = kind, .pointer = pointer, .count = 1}, what);
    return foreign ? EINVAL : EALREADY;
}

void weir__misuse_leak(weir_pool *pool, size_t count) {
    char what[96];
    snprintf(what, sizeof what, "destroyed with %zu object%s still in use", count,
             count == 1 ? "" : "s");
    report_misuse(pool, (weir_misuse){.kind = WEIR_MISUSE_LEAKED, .count = count}, what);
}
