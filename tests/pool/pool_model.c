/* The trivial model: a pool is a list of the objects in use, a limit, and a queue of waiters. */
#include "pool_model.h"
#include "input.h"
#include "pools.h"

enum { MOST_HELD = 400, MOST_AT_ONCE = 70, WAITERS = 4, CACHES = 2, MOST_BYTES = 300 };

struct held {
    unsigned char *object;
    weir_handle handle;
    unsigned char stamp; /* in every byte */
};

static struct model {
    struct input input;
    weir_config config;
    weir_pool *pool;
    weir_cache *caches[CACHES];
    size_t capacity, most; /* what the caller's memory holds; 0 for no limit in either */
    struct held held[MOST_HELD + WAITERS];
    size_t in_use;
    struct request requests[WAITERS]; /* a ring */
    size_t oldest, waiting;
    size_t alive;      /* constructed and not destructed */
    size_t misuses;    /* reported, less those expected */
    weir_handle stale; /* the last to become void */
    bool discard_next, shut_down;
} m;

static const unsigned char prototype[MOST_BYTES] = {1, 2, 3, [60] = 4, [MOST_BYTES - 1] = 5};

static size_t below(size_t bound) {
    return input_below(&m.input, bound);
}

static bool checked(void) {
    return !(m.config.flags & WEIR_UNCHECKED);
}

static size_t built(void) {
    return stats_of(m.pool).built;
}

/* How many more objects must be available. */
static size_t room(void) {
    size_t limit = m.config.growth == WEIR_GROW_NEVER ? built() : m.capacity;
    if (m.shut_down)
        return 0;
    return limit || m.config.growth == WEIR_GROW_NEVER ? limit - m.in_use : SIZE_MAX;
}

static int error_for(size_t wanted) {
    return m.shut_down ? ECANCELED : wanted > room() ? ENOBUFS : 0;
}

static int count_construct(void *object, void *context) {
    (void)object, (void)context;
    m.alive++;
    return 0;
}

static void count_destruct(void *object, void *context) {
    (void)context;
    for (size_t i = 0; i < m.in_use; i++)
        CHECK(m.held[i].object != object);
    m.alive--;
}

static int reset_or_discard(void *object, void *context) {
    (void)object, (void)context;
    return m.discard_next;
}

static void count_misuse(const weir_misuse *misuse, void *context) {
    (void)context;
    m.misuses += misuse->count;
}

static size_t grow_unevenly(size_t count, void *context) {
    (void)context;
    return count % 7;
}

static void hold(unsigned char *object) {
    size_t size = m.config.object_size;
    CHECK(object && weir_owns(m.pool, object));
    CHECK_EQ((uintptr_t)object % weir_alignment(m.pool), 0);
    for (size_t i = 0; i < m.in_use; i++)
        CHECK(m.held[i].object != object);
    if (m.config.prototype)
        CHECK(!memcmp(object, prototype, size));
    else if (m.config.flags & WEIR_WIPE)
        CHECK(all_bytes_are(object, size, 0));
    struct held held = {object, weir_handle_of(m.pool, object), (unsigned char)below(256)};
    CHECK_EQ(held.handle != 0, checked());
    memset(object, held.stamp, size);
    m.held[m.in_use++] = held;
}

/* Takes any object off the list, or NULL if it is empty. */
static void *let_go(void) {
    if (!m.in_use)
        return NULL;
    struct held *held = &m.held[below(m.in_use)];
    void *object = held->object;
    CHECK(all_bytes_are(object, m.config.object_size, held->stamp));
    CHECK(!checked() || weir_resolve(m.pool, held->handle) == object);
    m.stale = held->handle;
    *held = m.held[--m.in_use];
    return object;
}

static void acquire_one(void) {
    int expected = error_for(1);
    void *object;
    size_t way = below(4), before = built();
    if (way == 0)
        errno = weir_acquire_timed(m.pool, 0, &object);
    else if (way == 1)
        object = weir_acquire(m.pool);
    else if (way == 2)
        object = weir_cache_acquire(m.caches[below(CACHES)]);
    else if (!(object = weir_cache_try_acquire(m.caches[below(CACHES)])))
        return;
    CHECK_EQ(object ? 0 : errno, expected);
    CHECK(built() == before || (way != 3 && m.config.growth != WEIR_GROW_NEVER));
    if (object)
        hold(object);
}

static void acquire_several(void) {
    void *objects[MOST_AT_ONCE];
    size_t wanted = 1 + below(MOST_AT_ONCE), available = room(), got;
    int expected = error_for(wanted);
    if (below(2)) {
        CHECK_EQ(weir_acquire_many(m.pool, objects, wanted), expected);
        got = expected ? 0 : wanted;
    } else {
        got = weir_acquire_some(m.pool, objects, wanted);
        CHECK_EQ(got < wanted ? errno : 0, expected);
        CHECK_EQ(got, expected ? available : wanted);
    }
    for (size_t i = 0; i < got; i++)
        hold(objects[i]);
}

static void acquire_async(void) {
    if (m.waiting == WAITERS)
        return;
    struct request *request = &m.requests[(m.oldest + m.waiting) % WAITERS];
    request_init(request);
    int expected = error_for(1) == ENOBUFS ? EINPROGRESS : error_for(1);
    void *object;
    CHECK_EQ(weir_acquire_async(m.pool, &request->waiter, &object), expected);
    m.waiting += expected == EINPROGRESS;
    if (!expected)
        hold(object);
}

static void cancel_newest(void) {
    if (m.waiting)
        CHECK(weir_waiter_cancel(&m.requests[(m.oldest + --m.waiting) % WAITERS].waiter));
}

static int give_back(void *object) {
    size_t way = below(8);
    if (way == 0)
        return weir_discard(m.pool, object);
    return way < 4 ? weir_release(m.pool, object)
                   : weir_cache_release(m.caches[below(CACHES)], object);
}

static void release_one(void) {
    void *object = let_go();
    m.discard_next = !below(6);
    CHECK_EQ(give_back(object), 0);
    m.discard_next = false;
    /* With a waiter, the object may rightly be in use again. */
    if (object && checked() && !m.waiting && !below(8)) {
        int error = give_back(object);
        CHECK(error == EALREADY || (error == EINVAL && !weir_owns(m.pool, object)));
        m.misuses--;
    }
}

static void release_several(void) {
    void *objects[MOST_AT_ONCE];
    size_t count = below(MOST_AT_ONCE);
    for (size_t i = 0; i < count; i++)
        objects[i] = let_go();
    CHECK_EQ(weir_release_many(m.pool, objects, count), 0);
}

static void release_a_wild_pointer(void) {
    uintptr_t near = m.in_use ? (uintptr_t)m.held[0].object : 0;
    void *wild = (void *)(near + input_hostile_size(&m.input));
    if (checked() && wild && !weir_owns(m.pool, wild)) {
        int error = give_back(wild);
        CHECK(error == EINVAL || error == EALREADY);
        m.misuses--;
    }
}

static void reserve(void) {
    size_t total = below(MOST_HELD), before = built();
    int error = weir_reserve(m.pool, total);
    if (m.shut_down) {
        CHECK_EQ(built(), before);
        return;
    }
    CHECK_EQ(error, m.capacity && total > m.capacity ? ENOBUFS : 0);
    CHECK_EQ(built(), error || total < before ? before : total);
}

static void trim(void) {
    size_t keep = below(2) ? below(20) : input_hostile_size(&m.input), spare = built() - m.in_use;
    CHECK_EQ(weir_trim(m.pool, keep), spare > keep ? spare - keep : 0);
    CHECK_EQ(built() - m.in_use, spare > keep ? keep : spare);
}

static void set_capacity(void) {
    size_t capacity = below(4) ? below(MOST_HELD) : input_hostile_size(&m.input);
    size_t most = m.most ? m.most : WEIR_MAX_OBJECTS;
    int expected = capacity > most ? EINVAL : capacity && capacity < m.in_use ? EBUSY : 0;
    CHECK_EQ(weir_set_capacity(m.pool, capacity), expected);
    if (!expected)
        m.capacity = capacity ? capacity : m.most;
}

static void claim(void) {
    if (m.in_use && checked()) {
        struct held *held = &m.held[below(m.in_use)];
        CHECK(weir_claim(m.pool, held->handle) == held->object);
        m.stale = held->handle;
        held->handle = weir_handle_of(m.pool, held->object);
    }
}

static void walk(void) {
    size_t parts = 1 + below(5), count = 0;
    uintptr_t sum = 0;
    for (size_t part = 0; part < parts; part++) {
        weir_iter iter = weir_iterate(m.pool, part, parts);
        for (void *object; (object = weir_next(&iter)); count++)
            sum += (uintptr_t)object;
    }
    for (size_t i = 0; i < m.in_use && checked(); i++, count--)
        sum -= (uintptr_t)m.held[i].object;
    CHECK(!count && !sum);
}

static void rare_event(void) {
    size_t which = below(40);
    if (which == 39) {
        weir_shutdown(m.pool);
        m.shut_down = true;
    } else if (which < 8 && checked()) {
        size_t count = m.in_use;
        m.in_use = 0;
        CHECK_EQ(weir_release_all(m.pool), count);
    } else if (which < 12 && room() && built() > m.in_use) {
        for (int i = 0; i < 5000; i++) /* a calm spell, in which caches reopen */
            use_once(m.pool);
    } else {
        weir_cache_close(m.caches[which % CACHES]);
        CHECK((m.caches[which % CACHES] = weir_cache_open(m.pool)));
    }
}

/* Takes the waiters' answers, which must have come oldest first and for as long as there is room.
 */
static void collect_answers(void) {
    for (; m.waiting && m.requests[m.oldest].answers; m.oldest = (m.oldest + 1) % WAITERS) {
        struct request *request = &m.requests[m.oldest];
        m.waiting--;
        CHECK_EQ(request->answers, 1);
        if (request->error == EAGAIN && below(3)) {
            CHECK_EQ(weir_acquire_async(m.pool, &request->waiter, &request->object), 0);
            hold(request->object);
        } else if (request->error == EAGAIN) {
            CHECK(!weir_waiter_cancel(&request->waiter));
        } else {
            CHECK_EQ(request->error, m.shut_down ? ECANCELED : 0);
            if (!request->error)
                hold(request->object);
        }
    }
    CHECK(!m.waiting || error_for(1) == ENOBUFS);
}

static void check_counts(void) {
    weir_stats stats = stats_of(m.pool);
    CHECK_EQ(stats.in_use, m.in_use);
    CHECK_EQ(stats.waiters, m.waiting);
    CHECK_EQ(stats.capacity, m.capacity);
    CHECK(m.in_use <= stats.built && stats.built <= stats.peak_built);
    CHECK(!m.capacity || stats.built <= m.capacity);
    CHECK(!m.config.construct || stats.built == m.alive);
    CHECK_EQ(m.misuses, 0);
    CHECK(!weir_resolve(m.pool, m.stale));
}

static void choose_config(weir_config *config) {
    static const size_t cache_sizes[] = {0, 0, 1, 2, 7, 64, WEIR_NO_CACHE};
    config->object_size = 1 + below(MOST_BYTES);
    config->alignment = (size_t)1 << below(14) >> 1;
    config->capacity = below(3) ? below(200) : 0;
    config->initial = below(2) ? below(config->capacity ? config->capacity + 1 : 100) : 0;
    config->cache_size = cache_sizes[below(LENGTH(cache_sizes))];
    config->flags = (below(4) ? 0 : WEIR_UNCHECKED) | (below(6) ? 0 : WEIR_NO_MEMBARRIER);
    config->growth = (weir_growth)below(WEIR_GROW_CUSTOM + 1);
    config->grow_step = config->growth == WEIR_GROW_STEP ? 1 + below(50) : 0;
    config->grow = config->growth == WEIR_GROW_CUSTOM ? grow_unevenly : NULL;
    config->on_misuse = count_misuse;
    size_t contents = below(8);
    config->prototype = contents == 1 ? prototype : NULL;
    config->flags |= contents == 2 ? WEIR_WIPE : 0;
    config->construct = contents > 5 ? count_construct : NULL;
    config->destruct = contents > 5 ? count_destruct : NULL;
    config->reset = below(4) ? NULL : reset_or_discard;
    if (config->capacity && !below(4)) {
        config->memory_size = weir_memory_needed(config);
        CHECK((config->memory = malloc(config->memory_size)));
        memset(config->memory, 0xff, config->memory_size);
    }
}

static void set_up(void) {
    choose_config(&m.config);
    m.pool = create(m.config);
    m.capacity = m.config.capacity;
    CHECK_EQ(built(), m.config.initial);
    if (m.config.memory) {
        CHECK_EQ(weir_set_capacity(m.pool, 0), 0);
        m.capacity = m.most = stats_of(m.pool).capacity;
        CHECK(m.most >= m.config.capacity);
    }
    for (size_t i = 0; i < CACHES; i++)
        CHECK((m.caches[i] = weir_cache_open(m.pool)));
}

void pool_model_run(const uint8_t *data, size_t size) {
    static void (*const steps[])(void) = {
        acquire_one,
        acquire_one,
        acquire_one,
        acquire_one,
        acquire_several,
        acquire_async,
        acquire_async,
        cancel_newest,
        release_one,
        release_one,
        release_one,
        release_one,
        release_several,
        reserve,
        release_a_wild_pointer,
        trim,
        claim,
        walk,
        set_capacity,
        rare_event,
    };
    m = (struct model){.input = {data, size}};
    set_up();
    while (m.input.left) {
        (m.in_use + MOST_AT_ONCE > MOST_HELD ? release_several : steps[below(LENGTH(steps))])();
        collect_answers();
        check_counts();
    }
    size_t leaked = m.in_use;
    m.in_use = 0;
    CHECK_EQ(weir_destroy(m.pool), leaked);
    CHECK_EQ(m.misuses, leaked);
    CHECK_EQ(m.alive, 0);
    for (size_t i = 0; i < m.waiting; i++)
        CHECK_EQ(m.requests[(m.oldest + i) % WAITERS].error, ECANCELED);
    free(m.config.memory);
}
