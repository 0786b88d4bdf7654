/* The trivial model: a pool is a list of the objects in use, a limit, and a queue of waiters. */
#include "pool_model.h"
#include "input.h"
#include "pools.h"

enum { MOST_HELD = 400, MOST_AT_ONCE = 70, WAITERS = 4, CACHES = 2, MOST_BYTES = 300 };

enum { CONSTRUCT_FAILED = EDOM };

struct held {
    unsigned char *object;
    weir_handle handle;
    unsigned char stamp; /* in every byte */
};

struct model_waiter {
    weir_waiter waiter;

    /* HAS_ROOM: `ready` got EAGAIN, and the waiter is yet to ask again or cancel. */
    enum waiter_state { IDLE, QUEUED, HAS_ROOM } state;

    size_t ticket;       /* rises with each request */
    bool cancelled_late; /* so any room that its answer speaks of has been given up */
};

static struct model {
    struct input input;
    size_t scale, at_once; /* bounds on a count of objects, and on a bulk call */
    void (*in_hook)(void);
    weir_config config;
    weir_pool *pool;
    weir_cache *caches[CACHES];
    size_t capacity, most; /* what the caller's memory holds; 0 for no limit in either */
    struct held held[2 * MOST_HELD];
    size_t in_use;
    struct model_waiter waiters[WAITERS];
    size_t tickets, newest_answered;
    size_t alive;      /* constructed and not destructed */
    size_t misuses;    /* reported, less those expected */
    weir_handle stale; /* the last to become void */
    bool discard_next, shut_down;

    /* Of the step in progress. */
    const char *call;
    size_t may_use;       /* objects that its calls may count as using */
    size_t next_capacity; /* if it sets one */
    size_t fail_in;       /* constructs until one fails; 0: none will */
    bool failed;
    size_t asking;      /* a bit for each waiter whose weir_acquire_async() is running */
    bool diverted;      /* a cancel met one of those, so its answer may come through `ready` */
    size_t may_reenter; /* how many more hooks and callbacks call the pool */
    bool reentered;     /* so `built` is no longer known exactly */

    bool in_child;
    void (*after_step)(void);
} m;

static const unsigned char prototype[MOST_BYTES] = {1, 2, 3, [60] = 4, [MOST_BYTES - 1] = 5};

static size_t below(size_t bound) {
    return input_below(&m.input, bound);
}

static bool checked(void) {
    return !(m.config.flags & WEIR_UNCHECKED);
}

/* Also walks, and weir_release_all(). */
static bool has_handles(void) {
    return !(m.config.flags & (WEIR_UNCHECKED | WEIR_COMPACT));
}

static bool never_grows(void) {
    return m.config.growth == WEIR_GROW_NEVER;
}

static size_t built(void) {
    return stats_of(m.pool).built;
}

static size_t waiters_in(enum waiter_state state) {
    size_t count = 0;
    for (size_t i = 0; i < WAITERS; i++)
        count += m.waiters[i].state == state;
    return count;
}

/* How many more objects must be available. */
static size_t room(void) {
    size_t limit = never_grows() ? built() : m.capacity;
    if (m.shut_down)
        return 0;
    return limit || never_grows() ? limit - m.in_use - waiters_in(HAS_ROOM) : SIZE_MAX;
}

static int error_for(size_t wanted) {
    return m.shut_down ? ECANCELED : wanted > room() ? ENOBUFS : 0;
}

static void check_error(int error, int expected) {
    bool excused = (m.failed && error == CONSTRUCT_FAILED) || (m.diverted && error == EINPROGRESS);
    CHECK_EQ(error, excused ? error : expected);
}

/* These bracket each call under test. Calls nest, in hooks and callbacks. */
struct call {
    const char *outer;
    size_t may_use;
};

static struct call begin_call(const char *name, size_t may_use) {
    struct call call = {m.call, may_use};
    m.call = name;
    m.may_use += may_use;
    return call;
}

static void end_call(struct call call) {
    m.call = call.outer;
    m.may_use -= call.may_use;
}

#define CALL(may_use, statement)                                                                   \
    do {                                                                                           \
        struct call call_ = begin_call(#statement, may_use);                                       \
        statement;                                                                                 \
        end_call(call_);                                                                           \
    } while (0)

static bool reenter(void) {
    if (!m.may_reenter || m.in_child)
        return false;
    m.may_reenter--;
    return m.reentered = true;
}

static void hold(void *object);

static void *let_go_of(struct held *held) {
    void *object = held->object;
    CHECK(all_bytes_are(object, m.config.object_size, held->stamp));
    CHECK(!has_handles() || weir_resolve(m.pool, held->handle) == object);
    CHECK_EQ(weir_check(m.pool, object), 0);
    m.stale = held->handle;
    *held = m.held[--m.in_use];
    return object;
}

static void borrow_one(void) {
    void *object;
    CALL(1, object = weir_acquire(m.pool));
    if (object) {
        hold(object);
        let_go_of(&m.held[m.in_use - 1]);
        CALL(1, release(m.pool, object));
    }
}

/* What every hook does: it offers a moment to fork, and may call its own pool. */
static void inside_hook(void) {
    if (m.in_hook && pool_model_call())
        m.in_hook();
    if (!reenter())
        return;
    if (below(3) || never_grows())
        borrow_one();
    else
        CALL(1, weir_trim(m.pool, below(3)));
}

/* Not 0 from `construct` to `destruct`. No stamp is 0 either. */
static unsigned char *last_byte(void *object) {
    return (unsigned char *)object + m.config.object_size - 1;
}

static int count_construct(void *object, void *context) {
    (void)context;
    *last_byte(object) = 0;
    inside_hook();
    if (m.fail_in && !--m.fail_in) {
        m.failed = true;
        return CONSTRUCT_FAILED;
    }
    *last_byte(object) = 1;
    m.alive++;
    return 0;
}

static void count_destruct(void *object, void *context) {
    (void)context;
    for (size_t i = 0; i < m.in_use; i++)
        CHECK(m.held[i].object != object);
    if (m.config.construct) {
        CHECK(*last_byte(object));
        *last_byte(object) = 0;
        m.alive--;
    }
    inside_hook();
}

static int reset_or_discard(void *object, void *context) {
    (void)object, (void)context;
    inside_hook();
    return m.discard_next;
}

static void count_misuse(const weir_misuse *misuse, void *context) {
    (void)context;
    m.misuses += misuse->count;
}

static size_t grow_unevenly(size_t count, void *context) {
    (void)context;
    inside_hook();
    return count % 7;
}

static void hold(void *object) {
    size_t size = m.config.object_size;
    CHECK(object && weir_owns(m.pool, object));
    CHECK_EQ((uintptr_t)object % weir_alignment(m.pool), 0);
    for (size_t i = 0; i < m.in_use; i++)
        CHECK(m.held[i].object != object);
    if (m.config.prototype)
        CHECK(!memcmp(object, prototype, size));
    else if (m.config.flags & WEIR_WIPE)
        CHECK(all_bytes_are(object, size, 0));
    CHECK(!m.config.construct || *last_byte(object));
    struct held held = {object, weir_handle_of(m.pool, object), (unsigned char)(1 + below(255))};
    CHECK_EQ(held.handle != 0, has_handles());
    CHECK(m.in_use < LENGTH(m.held));
    memset(object, held.stamp, size);
    m.held[m.in_use++] = held;
}

/* Takes any object off the list, or NULL if it is empty. */
static void *let_go(void) {
    return m.in_use ? let_go_of(&m.held[below(m.in_use)]) : NULL;
}

static void acquire_one(void) {
    int expected = error_for(1);
    void *object;
    size_t way = below(4), before = built();
    weir_cache *cache = m.caches[below(CACHES)];
    if (way == 0)
        CALL(1, errno = weir_acquire_timed(m.pool, 0, &object));
    else if (way == 1)
        CALL(1, object = weir_acquire(m.pool));
    else if (way == 2)
        CALL(1, object = weir_cache_acquire(cache));
    else if (!(object = weir_cache_try_acquire(cache)))
        return;
    check_error(object ? 0 : errno, expected);
    CHECK(built() == before || (way != 3 && !never_grows()));
    if (object)
        hold(object);
}

static void acquire_several(void) {
    void *objects[MOST_AT_ONCE];
    size_t wanted = 1 + below(m.at_once), available = room(), got;
    int expected = error_for(wanted), error;
    if (below(2)) {
        CALL(wanted, error = weir_acquire_many(m.pool, objects, wanted));
        got = error ? 0 : wanted;
    } else {
        CALL(wanted, got = weir_acquire_some(m.pool, objects, wanted));
        error = got < wanted ? errno : 0;
        CHECK(error == CONSTRUCT_FAILED || got == (expected ? available : wanted));
    }
    check_error(error, expected);
    for (size_t i = 0; i < got; i++)
        hold(objects[i]);
}

/* Returns what weir_acquire_async() did. */
static int ask(struct model_waiter *waiter) {
    bool has_room = waiter->state == HAS_ROOM;
    void *object;
    int error;
    waiter->state = QUEUED;
    waiter->ticket = ++m.tickets;
    waiter->cancelled_late = false;
    size_t asking = m.asking;
    m.asking |= 1u << (waiter - m.waiters);
    CALL(1, error = weir_acquire_async(m.pool, &waiter->waiter, &object));
    m.asking = asking;
    if (has_room)
        check_error(error, m.shut_down ? ECANCELED : 0);
    if (error != EINPROGRESS)
        waiter->state = IDLE;
    if (!error)
        hold(object);
    return error;
}

/* Inside a callback, a waiter may have been answered with its `ready` yet to run. */
static void cancel(struct model_waiter *waiter) {
    enum waiter_state before = waiter->state;
    bool cancelled, nested = m.call;
    if (before == HAS_ROOM)
        waiter->state = IDLE;
    waiter->cancelled_late = true;
    m.diverted |= m.asking >> (waiter - m.waiters) & 1;
    CALL(1, cancelled = weir_waiter_cancel(&waiter->waiter));
    CHECK(before == QUEUED ? cancelled || nested : !cancelled);
    if (cancelled)
        waiter->state = IDLE;
}

static struct model_waiter *some_waiter(enum waiter_state state) {
    for (size_t i = 0, first = below(WAITERS); i < WAITERS; i++)
        if (m.waiters[(first + i) % WAITERS].state == state)
            return &m.waiters[(first + i) % WAITERS];
    return NULL;
}

static void acquire_async(void) {
    struct model_waiter *waiter = some_waiter(IDLE);
    int expected = error_for(1);
    if (waiter)
        check_error(ask(waiter), expected == ENOBUFS ? EINPROGRESS : expected);
}

static void cancel_one(void) {
    struct model_waiter *waiter = some_waiter(QUEUED);
    if (waiter)
        cancel(waiter);
}

static void use_or_give_up_room(void) {
    struct model_waiter *waiter = some_waiter(HAS_ROOM);
    if (waiter && below(3))
        ask(waiter);
    else if (waiter)
        cancel(waiter);
}

static int give_back(void *object) {
    size_t way = below(8);
    weir_cache *cache = m.caches[below(CACHES)];
    int error;
    if (way == 0)
        CALL(1, error = weir_discard(m.pool, object));
    else if (way < 4)
        CALL(1, error = weir_release(m.pool, object));
    else
        CALL(1, error = weir_cache_release(cache, object));
    return error;
}

static void ready(weir_waiter *public, void *object, int error) {
    struct model_waiter *waiter = public->context;
    CHECK_EQ(waiter->state, QUEUED);
    CHECK(!error || (error == ECANCELED && m.shut_down) ||
          (error == EAGAIN && m.config.construct) || (error == CONSTRUCT_FAILED && m.diverted));
    waiter->state = error == EAGAIN && !waiter->cancelled_late ? HAS_ROOM : IDLE;
    if (waiter->ticket > m.newest_answered && !m.diverted)
        m.newest_answered = waiter->ticket;
    if (!error)
        hold(object);
    if (m.in_hook && pool_model_call())
        m.in_hook();
    if (error == ECANCELED || !reenter())
        return;
    if (below(2))
        CHECK_EQ(give_back(let_go()), 0);
    if (below(4))
        ask(waiter);
    if (!below(3))
        cancel_one();
}

static void release_one(void) {
    void *object = let_go();
    bool waited_for = waiters_in(QUEUED);
    m.discard_next = !below(6);
    CHECK_EQ(give_back(object), 0);
    m.discard_next = false;
    /* With a waiter, the object may rightly be in use again. */
    if (object && checked() && !waited_for && !below(8)) {
        int error = give_back(object);
        CHECK(error == EALREADY || (error == EINVAL && !weir_owns(m.pool, object)));
        m.misuses--;
    }
}

static void release_several(void) {
    void *objects[MOST_AT_ONCE];
    size_t count = below(m.at_once);
    for (size_t i = 0; i < count; i++)
        objects[i] = let_go();
    m.discard_next = !below(6);
    CALL(count, CHECK_EQ(weir_release_many(m.pool, objects, count), 0));
    m.discard_next = false;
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

/* A call that makes room serves waiters, and what it gives them is in use. */
static size_t one_and_waiters(void) {
    return 1 + waiters_in(QUEUED);
}

static void reserve(void) {
    size_t total = below(m.scale), before = built();
    size_t kept = waiters_in(HAS_ROOM);
    int error;
    CALL(one_and_waiters(), error = weir_reserve(m.pool, total));
    if (m.shut_down) {
        CHECK_EQ(built(), before);
        return;
    }
    bool too_many = m.capacity && total > m.capacity;
    check_error(error, too_many ? ENOBUFS : m.capacity && total > m.capacity - kept ? EBUSY : 0);
    if (error == CONSTRUCT_FAILED || error == EBUSY)
        CHECK(m.reentered || (built() >= before && built() < total));
    else if (!m.reentered)
        CHECK_EQ(built(), error || total < before ? before : total);
}

static void trim(void) {
    size_t keep = below(2) ? below(m.scale / 20 + 2) : input_hostile_size(&m.input), trimmed;
    size_t spare = built() - m.in_use;
    CALL(1, trimmed = weir_trim(m.pool, keep));
    if (m.reentered)
        return;
    CHECK_EQ(trimmed, spare > keep ? spare - keep : 0);
    CHECK_EQ(built() - m.in_use, spare > keep ? keep : spare);
}

static void set_capacity(void) {
    size_t capacity = below(4) ? below(m.scale) : input_hostile_size(&m.input);
    size_t most = m.most ? m.most : WEIR_MAX_OBJECTS, used = m.in_use + waiters_in(HAS_ROOM);
    int expected = capacity > most ? EINVAL : capacity && capacity < used ? EBUSY : 0;
    if (!expected)
        m.next_capacity = capacity ? capacity : m.most;
    CALL(one_and_waiters(), CHECK_EQ(weir_set_capacity(m.pool, capacity), expected));
    m.capacity = m.next_capacity;
}

static void claim(void) {
    if (m.in_use && has_handles()) {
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
    for (size_t i = 0; i < m.in_use && has_handles(); i++, count--)
        sum -= (uintptr_t)m.held[i].object;
    CHECK(!count && !sum);
}

static void release_all(void) {
    size_t count = has_handles() ? m.in_use : 0;
    m.in_use -= count;
    m.may_reenter = 0; /* nobody else may be using the pool */
    m.discard_next = !below(6);
    CALL(count, CHECK_EQ(weir_release_all(m.pool), count));
    m.discard_next = false;
}

static void rare_event(void) {
    size_t which = below(40);
    weir_cache **cache = &m.caches[which % CACHES];
    if (which == 39) {
        m.shut_down = true;
        CALL(0, weir_shutdown(m.pool));
    } else if (which < 8) {
        release_all();
    } else if (which < 12 && room() && built() > m.in_use) {
        m.fail_in = m.may_reenter = 0;
        for (size_t i = 0; i < 13 * m.scale; i++) /* a calm spell, in which caches reopen */
            use_once(m.pool);
    } else {
        CALL(0, weir_cache_close(*cache));
        CALL(0, CHECK((*cache = weir_cache_open(m.pool))));
    }
}

/* Waiters are answered oldest first, and for as long as there is room. */
static void check_waiters(void) {
    for (size_t i = 0; i < WAITERS; i++)
        CHECK(m.waiters[i].state != QUEUED || m.waiters[i].ticket > m.newest_answered);
    CHECK(!waiters_in(QUEUED) || error_for(1) == ENOBUFS);
}

static void check_counts(void) {
    weir_stats stats = stats_of(m.pool);
    CHECK(stats.in_use >= m.in_use && stats.in_use <= m.in_use + waiters_in(HAS_ROOM));
    CHECK_EQ(stats.waiters, waiters_in(QUEUED));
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
    config->capacity = below(3) ? below(m.scale / 2) : 0;
    config->initial = below(2) ? below(config->capacity ? config->capacity + 1 : m.scale / 4) : 0;
    config->cache_size = cache_sizes[below(LENGTH(cache_sizes))];
    config->flags = (below(4) ? 0 : WEIR_UNCHECKED) | (below(6) ? 0 : WEIR_NO_MEMBARRIER);
    config->growth = (weir_growth)below(WEIR_GROW_CUSTOM + 1);
    config->grow_step = config->growth == WEIR_GROW_STEP ? 1 + below(m.scale / 4) : 0;
    config->grow = config->growth == WEIR_GROW_CUSTOM ? grow_unevenly : NULL;
    config->on_misuse = count_misuse;
    size_t contents = below(8);
    config->prototype = contents == 1 ? prototype : NULL;
    config->flags |= contents == 2 ? WEIR_WIPE : 0;
    config->construct = contents > 5 ? count_construct : NULL;
    config->destruct = contents > 5 || !below(4) ? count_destruct : NULL;
    if (!config->construct && !(config->flags & WEIR_UNCHECKED) && !below(3))
        config->flags |= WEIR_COMPACT;
    config->reset = below(4) ? NULL : reset_or_discard;
    if (config->capacity && !below(4)) {
        config->memory_size = weir_memory_needed(config);
        CHECK((config->memory = malloc(config->memory_size)));
        memset(config->memory, 0xff, config->memory_size);
    }
}

static void set_up(void) {
    for (size_t i = 0; i < WAITERS; i++)
        m.waiters[i].waiter = (weir_waiter){.ready = ready, .context = &m.waiters[i]};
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

static void take_a_step(void) {
    static void (*const steps[])(void) = {
        acquire_one,   acquire_one,   acquire_one, acquire_one,         acquire_several,
        acquire_async, acquire_async, cancel_one,  use_or_give_up_room, use_or_give_up_room,
        release_one,   release_one,   release_one, release_one,         release_several,
        reserve,       trim,          claim,       set_capacity,        release_a_wild_pointer,
        walk,          rare_event,
    };
    m.next_capacity = m.capacity;
    m.failed = m.reentered = m.diverted = false;
    m.fail_in = below(6) ? 0 : 1 + below(4);
    m.may_reenter = below(3) ? 0 : 1 + below(3);
    (m.in_use + m.at_once > m.scale ? release_several : steps[below(LENGTH(steps))])();
    m.fail_in = m.may_reenter = 0;
}

static void tear_down(void) {
    size_t leaked = m.in_use;
    m.in_use = 0;
    m.shut_down = true;
    CHECK_EQ(weir_destroy(m.pool), leaked);
    CHECK_EQ(m.misuses, leaked);
    CHECK_EQ(m.alive, 0);
    CHECK_EQ(waiters_in(QUEUED), 0);
    free(m.config.memory);
}

static void run(void) {
    set_up();
    while (m.input.left) {
        take_a_step();
        if (m.in_child) {
            CHECK(!m.config.construct || built() == m.alive);
            m.after_step();
        }
        check_waiters();
        check_counts();
    }
    tear_down();
}

void pool_model_run(const uint8_t *data, size_t size) {
    m = (struct model){.input = {data, size}, .scale = MOST_HELD, .at_once = MOST_AT_ONCE};
    run();
}

void pool_model_run_small(const uint8_t *data, size_t size, void (*in_hook)(void)) {
    m = (struct model){.input = {data, size}, .scale = 20, .at_once = 7, .in_hook = in_hook};
    run();
}

const char *pool_model_call(void) {
    return m.in_child ? NULL : m.call;
}

bool pool_model_can_finish_step(void) {
    return !waiters_in(HAS_ROOM);
}

void pool_model_finish_step(void (*then)(void)) {
    m.in_child = true;
    m.after_step = then;
}

struct pool_model_remains pool_model_abandon(void) {
    m.in_child = true;
    m.discard_next = false;
    m.fail_in = 0;
    return (struct pool_model_remains){
        .pool = m.pool,
        .config = &m.config,
        .in_use = m.in_use,
        .may_lose = m.may_use,
        .capacity = m.capacity,
        .next_capacity = m.next_capacity,
        .most = m.most,
        .shut_down = m.shut_down,
        .hold = hold,
        .let_go = let_go,
    };
}
