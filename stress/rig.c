/* A rig's life: choosing a config, the hooks, and the audit that shows that nothing was lost. */
#include "stress.h"

#include <inttypes.h>
#include <stdlib.h>

#define PICK(random, ...)                                                                          \
    ((const size_t[]){__VA_ARGS__}[below(random, LENGTH(((const size_t[]){__VA_ARGS__})))])

enum { LARGEST_OBJECT = 2048 };

static const union {
    struct object object;
    char bytes[LARGEST_OBJECT];
} prototype = {{.residue = PROTOTYPE}};

/* Real hooks take time, during which their object is neither free nor room. */
static void dawdle(struct rig *rig) {
    if (relaxed_add(&rig->dawdles, 1) % 32 == 0)
        yield();
}

/* Fails every third time. It uses another pool, as a hook may. */
static int construct(void *memory, void *context) {
    struct rig *rig = context;
    dawdle(rig);
    if (relaxed_add(&rig->constructs, 1) % 3 == 2)
        return CONSTRUCT_FAILED;
    size_t alive = relaxed_add(&rig->alive, 1) + 1;
    CHECK(alive <= rig->objects.limit, "%zu objects exist, above the capacity of %zu", alive,
          rig->objects.limit);
    struct object *object = memory;
    *object = (struct object){.constructed = true, .part = weir_acquire(rig->parts)};
    succeeds(object->part ? 0 : errno, "weir_acquire in construct");
    return 0;
}

/* Discards every fifth. */
static int reset(void *memory, void *context) {
    struct rig *rig = context;
    struct object *object = memory;
    CHECK(!object->holder, "object %p was reset while in use", memory);
    object->residue = 0;
    return relaxed_add(&rig->resets, 1) % 5 == 4;
}

static void destruct(void *memory, void *context) {
    struct rig *rig = context;
    struct object *object = memory;
    CHECK(object->constructed, "object %p was destructed twice", memory);
    CHECK(!object->holder, "object %p was destructed while in use", memory);
    object->constructed = false;
    dawdle(rig);
    succeeds(weir_release(rig->parts, object->part), "weir_release in destruct");
    relaxed_sub(&rig->alive, 1);
}

static void on_misuse(const weir_misuse *misuse, void *context) {
    (void)context;
    fail("correct use was reported as misuse: %s", misuse->message);
}

static size_t grow_by_a_quarter(size_t built, void *context) {
    (void)context;
    return built / 4;
}

static void choose_config(struct rig *rig) {
    uint64_t *random = &rig->random;
    rig->config = (weir_config){
        .name = rig->scenario->name,
        .object_size = PICK(random, 48, 64, 200, LARGEST_OBJECT),
        .alignment = PICK(random, 0, 0, 8, 256),
        .capacity = rig->scenario->capacity / (rig->traits & RESIZED ? 2 : 1),
        .cache_size = PICK(random, 0, 2, 8, 64),
        .growth = (weir_growth)PICK(random, WEIR_GROW_DEFAULT, WEIR_GROW_GEOMETRIC, WEIR_GROW_STEP,
                                    WEIR_GROW_CUSTOM),
        .on_misuse = on_misuse,
        .context = rig,
    };
    weir_config *config = &rig->config;
    if (!(rig->traits & CHECKED) && one_in(random, 4))
        config->flags |= WEIR_UNCHECKED;
    if (!(rig->traits & PLAIN) && one_in(random, 8))
        config->cache_size = WEIR_NO_CACHE;
    if (rig->scenario->configure)
        rig->scenario->configure(rig);

    if (config->growth == WEIR_GROW_STEP)
        config->grow_step = 1 + below(random, 64);
    if (config->growth == WEIR_GROW_CUSTOM)
        config->grow = grow_by_a_quarter;
    if (rig->traits & HOOKS) {
        config->construct = construct;
        config->reset = reset;
        config->destruct = destruct;
        if (!(rig->traits & BUFFERS) && !one_in(random, 4))
            config->flags |= WEIR_UNMETERED; /* which leaves its acquires inline */
    } else if (!(rig->traits & PLAIN) && one_in(random, 8)) {
        config->flags |= WEIR_WIPE;
    } else if (!(rig->traits & PLAIN) && one_in(random, 8)) {
        config->prototype = &prototype;
    }
    /* The buffer pool gets the same flags, and cannot have this one. */
    bool may_be_compact = !(rig->traits & (CHECKED | HOOKS | BUFFERS));
    if (may_be_compact && !(config->flags & WEIR_UNCHECKED) && one_in(random, 3))
        config->flags |= WEIR_COMPACT;
}

static weir_pool *create_pool(const weir_config *config) {
    CHECK(!weir_config_error(config), "a config was refused: %s", weir_config_error(config));
    weir_pool *pool = weir_create(config);
    succeeds(pool ? 0 : errno, "weir_create");
    return pool;
}

struct rig *rig_create(const struct scenario *scenario) {
    struct rig *rig = calloc(1, sizeof *rig);
    CHECK(rig, "out of memory");
    rig->scenario = scenario;
    rig->traits = scenario->traits;
    rig->threads = options.threads > scenario->threads ? options.threads : scenario->threads;
    rig->random = options.seed + (report->rounds << 32);
    choose_config(rig);

    rig->objects.limit = scenario->capacity ? scenario->capacity : NO_LIMIT;
    if (scenario->capacity) {
        bool fixed = rig->config.growth == WEIR_GROW_NEVER;
        rig->withheld = scenario->capacity - (fixed ? rig->config.initial : rig->config.capacity);
        ledger_enter(&rig->objects, rig->withheld, true);
    }
    if (rig->traits & HOOKS)
        rig->parts = create_pool(&(weir_config){.object_size = 8, .on_misuse = on_misuse});
    rig->pool = create_pool(&rig->config);
    if (rig->traits & BUFFERS)
        buffers_create(rig);
    if (rig->traits & HEAP)
        heap_create(rig);
    return rig;
}

weir_stats stats_of(struct rig *rig) {
    weir_stats stats;
    weir_get_stats(rig->pool, &stats);
    return stats;
}

/* Acquires until ENOBUFS, releases it all, and says how many there were. `alone` says that nothing
 * else is in use. */
size_t exhaust(struct worker *worker, bool alone) {
    struct rig *rig = worker->rig;
    struct object *list = NULL;
    size_t n = 0;
    for (;;) {
        struct object *object = weir_acquire(rig->pool);
        if (!object && errno == CONSTRUCT_FAILED)
            continue;
        if (!object)
            break;
        mark(worker, object);
        object->next = list;
        list = object;
        n++;
        CHECK(n <= rig->objects.limit, "the pool gave more than its capacity");
    }
    succeeds(errno == ENOBUFS ? 0 : errno, "weir_acquire");
    CHECK(!alone || weir_in_use(rig->pool) == n, "weir_in_use says %zu, not %zu",
          weir_in_use(rig->pool), n);

    bool at_once = alone && !(rig->config.flags & (WEIR_UNCHECKED | WEIR_COMPACT)) &&
                   one_in(&worker->random, 2);
    while (list) {
        struct object *object = list;
        list = object->next;
        unmark(worker, object);
        if (!at_once)
            succeeds(weir_release(rig->pool, object), "weir_release");
    }
    CHECK(!at_once || weir_release_all(rig->pool) == n, "weir_release_all miscounted %zu", n);
    return n;
}

/* Runs once the workers have gone. Their caches, and the explicit ones still open, are not empty.
 */
void rig_audit(struct worker *auditor) {
    struct rig *rig = auditor->rig;
    consume(auditor);
    if (rig->scenario->settle)
        rig->scenario->settle(rig);
    if (rig->bufpool)
        buffers_audit(auditor);
    if (rig->heap)
        heap_audit(auditor);

    weir_stats stats = stats_of(rig);
    CHECK(!stats.in_use && !stats.waiters, "%" PRIu64 " in use and %" PRIu64 " waiting at rest",
          stats.in_use, stats.waiters);
    CHECK(stats.peak_built <= rig->objects.limit, "%" PRIu64 " were built, above the capacity",
          stats.peak_built);
    CHECK(!(rig->traits & HOOKS) || stats.built == relaxed_load(&rig->alive),
          "%" PRIu64 " are built, but %zu constructed", stats.built, relaxed_load(&rig->alive));
    /* The bound in docs/design.md. In use: the mailbox, the consumer's hand, and one a thread. */
    size_t small = 2 * (2 * MAILBOX_SIZE + rig->threads * (1 + rig->config.cache_size));
    CHECK(!(rig->traits & ONE_WAY) || stats.peak_built <= small,
          "one-way flow built %" PRIu64 " objects, though %zu would do", stats.peak_built, small);
    if (relaxed_load(&rig->closing))
        return;

    size_t expected = rig->objects.limit - rig->withheld;
    if (rig->objects.limit == NO_LIMIT) {
        expected = stats.built ? (size_t)stats.built : 1;
        succeeds(weir_set_capacity(rig->pool, expected), "weir_set_capacity");
    }
    size_t found = exhaust(auditor, true);
    CHECK(found == expected, "objects were lost or gained: %zu of %zu can be acquired", found,
          expected);
}

void rig_destroy(struct rig *rig) {
    CHECK(!weir_destroy(rig->pool), "weir_destroy found objects in use");
    CHECK(!relaxed_load(&rig->alive), "%zu objects were never destructed",
          relaxed_load(&rig->alive));
    CHECK(!weir_destroy(rig->parts), "weir_destroy found parts in use");
    CHECK(!weir_bufpool_destroy(rig->bufpool), "weir_bufpool_destroy found blocks in use");
    CHECK(!weir_heap_destroy(rig->heap), "weir_heap_destroy found allocations");
    free(rig);
}
