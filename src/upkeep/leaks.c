/* Reads the records that record.c keeps of who holds what, and words them. */
#include "upkeep.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include "../runtime/misuse.h"
#include <inttypes.h>
#include <stdio.h>

static int64_t held_since(const struct record *record) {
    /* Acquire: pairs with the release in record_acquire(), which has said who holds it. */
    return load_acquire(&record->held_since);
}

/* False if the object has been released meanwhile. */
static bool report_leak(weir_pool *pool, uint32_t index, int64_t since, int64_t now) {
    const weir_config *config = &pool->settings.config;
    const struct record *record = record_of(pool, index);
    char name[256], site[512], message[sizeof name + sizeof site + 160];
    /* Acquire: both pair with the releases in record_acquire(), for the check that follows. */
    weir_leak leak = {.pool = pool,
                      .name = config->name,
                      .object = slots_at(&pool->slots, index).object,
                      .site = load_acquire(&record->site),
                      .thread = load_acquire(&record->thread),
                      .held_ns = later(now - since, 0),
                      .message = message};
    if (load_relaxed(&record->held_since) != since)
        return false;
    struct os_caller caller = weir__os_enter_hook();
    weir__quote_name(name, sizeof name, config->name);
    weir__os_describe_call(leak.site, site, sizeof site);
    snprintf(message, sizeof message,
             "weir: pool \"%s\": %p has been held for %" PRId64 " ms by thread %" PRIu64
             ", which acquired it at %s",
             name, leak.object, leak.held_ns / 1000000, leak.thread, site);
    weir__annotate_written(&leak, sizeof leak);
    weir__annotate_arguments();
    if (config->on_leak)
        config->on_leak(&leak, config->context);
    else
        fprintf(stderr, "%s\n", message);
    weir__os_leave_hook(caller);
    return true;
}

size_t weir_report_leaks(weir_pool *pool, int64_t held_ns) {
    size_t reported = 0;
    if (!pool->settings.config.leak_sample)
        return 0;
    int64_t now = weir__os_now();
    for (uint32_t index = 0; slots_has(&pool->slots, index);
         index = slots_after(&pool->slots, index)) {
        int64_t since = held_since(record_of(pool, index));
        if (since && now - since >= held_ns)
            reported += report_leak(pool, index, since, now);
    }
    return reported;
}

int64_t weir__report_new_leaks(weir_pool *pool, int64_t now) {
    int64_t after = pool->settings.config.leak_after_ns, next = now + after;
    for (uint32_t index = 0; slots_has(&pool->slots, index);
         index = slots_after(&pool->slots, index)) {
        struct record *record = record_of(pool, index);
        int64_t since = held_since(record);
        if (!since || load_relaxed(&record->reported) == (uint32_t)since)
            continue;
        if (now - since < after)
            next = earlier(next, since + after);
        else if (report_leak(pool, index, since, now))
            store_relaxed(&record->reported, (uint32_t)since);
    }
    return next;
}
