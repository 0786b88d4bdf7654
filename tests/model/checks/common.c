/* See common.h. */
#include "common.h"

enum { MOST_HELD = 32 };

weir_pool *pool;
int failing_constructs, turn;

static weir_cache *caches[MODEL_THREADS + 1];
static bool hooked, abandoned;
static int existing, most_existing;

int between(int least, int most) {
    return least + (int)model_random((unsigned)(most - least + 1));
}

bool one_in(int n) {
    return model_random((unsigned)n) == 0;
}

static void misused(const weir_misuse *misuse, void *context) {
    (void)context;
    if (!abandoned || misuse->kind != WEIR_MISUSE_LEAKED)
        model_fail("the pool reported a misuse", NULL);
}

void create_as_given(weir_config config) {
    /* A few to a page, or one. */
    if (!config.object_size)
        config.object_size = one_in(2) ? sizeof(struct object) : 64;
    if (one_in(16))
        config.alignment = 256; /* which moves the marks to a table */
    config.on_misuse = misused;
    pool = weir_create(&config);
    REQUIRE(pool);
    for (int i = 0; i < MODEL_THREADS; i++)
        if (one_in(3))
            REQUIRE((caches[i] = weir_cache_open(pool)));
    /* Leaves objects in the cache of a thread that never comes back for them. */
    if (one_in(2))
        cycle(between(0, (int)config.initial));
}

void create_checked(weir_config config) {
    /* Without a capacity, the automatic size is far more than a check can fill. */
    if (!config.cache_size && !(config.capacity && one_in(4)))
        config.cache_size = one_in(8) ? WEIR_NO_CACHE : (size_t)between(1, 4);
    if (one_in(4))
        config.flags |= WEIR_NO_MEMBARRIER;
    create_as_given(config);
}

weir_cache *cache_of(int thread) {
    return caches[thread];
}

void create(weir_config config) {
    if (one_in(4))
        config.flags |= WEIR_UNCHECKED;
    else if (!config.construct && !config.start_construct && one_in(3))
        config.flags |= WEIR_COMPACT;
    create_checked(config);
}

static int construct(void *memory, void *context) {
    (void)context;
    struct object *object = memory;
    REQUIRE(!object->constructed);
    REQUIRE(model_tally(&existing, 1) <= most_existing);
    model_step();
    if (model_tally(&failing_constructs, -1) >= 0) {
        model_tally(&existing, -1);
        return EDOM;
    }
    object->constructed = true;
    return 0;
}

static void destruct(void *memory, void *context) {
    (void)context;
    use(memory)->constructed = false;
    model_tally(&existing, -1);
}

weir_config with_hooks(weir_config config) {
    hooked = true;
    most_existing = config.capacity ? (int)config.capacity : MOST_HELD;
    config.flags |= one_in(4) ? 0 : WEIR_UNMETERED; /* which leaves its hits inline */
    config.construct = construct;
    config.destruct = destruct;
    return config;
}

struct object *try_take(void) {
    weir_cache *cache = caches[model_thread()];
    return cache ? weir_cache_acquire(cache) : weir_acquire(pool);
}

struct object *take(void) {
    struct object *object = try_take();
    if (!object)
        model_fail("an acquire failed though there was enough for everyone", NULL);
    return use(object);
}

void give(struct object *object) {
    weir_cache *cache = caches[model_thread()];
    use(object);
    REQUIRE((cache ? weir_cache_release(cache, object) : weir_release(pool, object)) == 0);
}

struct object *use(struct object *object) {
    REQUIRE(object && object->constructed == hooked);
    model_in_hook();
    object->user = model_thread();
    model_step();
    REQUIRE(object->user == model_thread());
    return object;
}

void cycle(int n) {
    struct object *held[MOST_HELD];
    for (int i = 0; i < n; i++)
        held[i] = take();
    /* In either order, so that a stack gets its old top back above a different link. */
    bool forwards = one_in(2);
    for (int i = 0; i < n; i++)
        give(held[forwards ? i : n - 1 - i]);
}

void use_and_release(void **objects, size_t n) {
    for (size_t i = 0; i < n; i++)
        use(objects[i]);
    REQUIRE(weir_release_many(pool, objects, n) == 0);
}

void force_a_drain(void) {
    void *objects[MOST_HELD];
    REQUIRE(weir_acquire_many(pool, objects, stats().capacity) == ENOBUFS);
}

weir_stats stats(void) {
    weir_stats now;
    weir_get_stats(pool, &now);
    return now;
}

void nothing_is_lost(void) {
    REQUIRE(weir_in_use(pool) == 0 && stats().waiters == 0);
    failing_constructs = 0;
    size_t capacity = stats().capacity;
    size_t n = capacity ? capacity : stats().built;
    REQUIRE(n <= MOST_HELD);
    void *held[MOST_HELD];
    for (size_t i = 0; i < n; i++) {
        held[i] = take();
        for (size_t j = 0; j < i; j++)
            REQUIRE(held[j] != held[i]);
    }
    REQUIRE(!capacity || (!try_take() && errno == ENOBUFS));
    REQUIRE(weir_release_many(pool, held, n) == 0);
    destroy();
}

void destroy(void) {
    REQUIRE(weir_destroy(pool) == 0);
    REQUIRE(existing == 0);
}

void abandon(void) {
    abandoned = true;
    weir_destroy(pool);
}

void post(mailbox *box, void *message) {
    /* Release: pairs with the acquire in collect(). */
    store_release(box, message);
}

void *collect(mailbox *box) {
    void *message;
    /* Acquire: pairs with the release in post(). */
    while (!(message = load_acquire(box)))
        model_spin();
    return message;
}

static void note_answer(weir_waiter *waiter, void *object, int error) {
    struct asking *asking = waiter->context;
    REQUIRE(!load_relaxed(&asking->answered));
    asking->object = object ? use(object) : NULL;
    asking->error = error;
    post(&asking->answered, asking);
}

void asking_init(struct asking *asking) {
    *asking = (struct asking){.waiter = {.ready = note_answer, .context = asking}};
}

int acquire_by_callback(weir_pool *from, bool impatient, bool may_give_room, void **out) {
    struct asking asking;
    asking_init(&asking);
    int error;
    while ((error = weir_acquire_async(from, &asking.waiter, out)) == EINPROGRESS) {
        if (impatient && (model_stall(), weir_waiter_cancel(&asking.waiter))) {
            error = ETIMEDOUT;
            break;
        }
        collect(&asking.answered);
        store_relaxed(&asking.answered, NULL);
        *out = asking.object;
        REQUIRE(asking.error != EAGAIN || may_give_room);
        /* The cancel has given up any room, so it need not ask again. */
        error = asking.error == EAGAIN && impatient && one_in(2) ? ETIMEDOUT : asking.error;
        if (error != EAGAIN)
            break;
    }
    memset(&asking, 0, sizeof asking); /* this races with the pool, if it still looks */
    return error;
}

/* Not model_spin(), after which no load is stale. */
void await_turn(int awaited) {
    for (; model_tally(&turn, 0) < awaited; model_step())
        model_stall();
}
