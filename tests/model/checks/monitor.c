/* Visits against destruction, and the maintenance thread against its starts and stops. */
#include "common.h"
#include "os/os.h"
#include <weir/buf.h>
#include <weir/monitor.h>

/* The model's threads are fixed, so the check's stand in for those that the library starts. One
 * that finds them all busy is merely slow to begin. */
static struct {
    sync_mutex lock;
    struct os_thread *threads[256];
    uintptr_t started, begun, joined;
    bool ended[256];
    bool no_more;
} spawned;

static bool PER_THREAD(stands_in);

bool weir__os_is_own_thread(void) {
    return this_thread(stands_in);
}

bool weir__os_is_exiting(void) {
    return true;
}

int weir__os_start_thread(struct os_thread *thread) {
    sync_lock(&spawned.lock);
    thread->handle = ++spawned.started;
    REQUIRE(thread->handle < sizeof spawned.ended);
    spawned.threads[thread->handle] = thread;
    sync_unlock(&spawned.lock);
    return 0;
}

void weir__os_join_thread(struct os_thread *thread, int64_t deadline) {
    (void)deadline;
    for (bool ended = false; !ended; model_spin()) {
        sync_lock(&spawned.lock);
        ended = spawned.ended[thread->handle];
        spawned.joined += ended;
        sync_unlock(&spawned.lock);
    }
}

static void stand_in_for_threads(void) {
    this_thread(stands_in) = true;
    for (bool done = false; !done; model_spin()) {
        sync_lock(&spawned.lock);
        uintptr_t handle = spawned.begun < spawned.started ? ++spawned.begun : 0;
        struct os_thread *thread = spawned.threads[handle];
        done = !thread && spawned.no_more;
        sync_unlock(&spawned.lock);
        if (thread) {
            thread->run(thread);
            sync_lock(&spawned.lock);
            spawned.ended[handle] = true;
            sync_unlock(&spawned.lock);
        }
    }
}

static weir_pool *pools[3];
static weir_bufpool *buffers;

static void three_pools_and_buffers(void) {
    for (int i = 0; i < 3; i++)
        REQUIRE(pools[i] = weir_create(&(weir_config){.object_size = 8, .initial = 1}));
    REQUIRE(buffers = weir_bufpool_create(
                &(weir_bufpool_config){.sizes = (size_t[]){64}, .size_count = 1}));
}

struct tour {
    uint64_t last_id;
    bool destroys_the_second, saw_the_third;
};

/* Using a pool that has been freed, or is being, is a failure by itself. */
static int look_at(const weir_listing *listing, void *context) {
    struct tour *tour = context;
    REQUIRE(listing->id > tour->last_id);
    tour->last_id = listing->id;
    tour->saw_the_third |= listing->id == 3;
    if (listing->kind == WEIR_KIND_BUFPOOL) {
        weir_buf buffer;
        REQUIRE(!weir_buf_acquire(listing->pool, 1, &buffer));
        weir_buf_release(&buffer);
    } else if (listing->id == 2 && tour->destroys_the_second) {
        REQUIRE(!weir_destroy(listing->pool));
    } else {
        void *object = weir_acquire(listing->pool);
        REQUIRE(object && !weir_release(listing->pool, object));
    }
    return 0;
}

static int drop_text(const char *text, size_t size, void *context) {
    (void)text, (void)size, (void)context;
    return EPIPE;
}

static void visit_or_destroy(int index) {
    if (!index) {
        REQUIRE(!weir_destroy(pools[0]));
        REQUIRE(!weir_bufpool_destroy(buffers));
        REQUIRE(!weir_destroy(weir_create(&(weir_config){.object_size = 8})));
    } else if (index == 2 && one_in(3)) {
        REQUIRE(weir_write_metrics(WEIR_FORMAT_JSON, drop_text, NULL) == EPIPE);
    } else {
        struct tour tour = {.destroys_the_second = index == 1};
        REQUIRE(!weir_each_pool(look_at, &tour) && tour.saw_the_third);
    }
}

static void only_the_third_is_left(void) {
    REQUIRE(!weir_destroy(pools[2]));
    struct tour tour = {0};
    REQUIRE(!weir_each_pool(look_at, &tour) && !tour.last_id);
}

CHECK(a_visited_pool_outlives_its_visit, 3, three_pools_and_buffers, visit_or_destroy,
      only_the_third_is_left)

static int users_done;

static void nothing_yet(void) {
    REQUIRE(weir_stop_maintenance() == EALREADY);
}

static void start_and_stop(int index) {
    if (!index) {
        stand_in_for_threads();
        return;
    }
    for (int turns = between(1, 2); turns--;) {
        REQUIRE(!weir_start_maintenance());
        weir_pool *wanting = weir_create(&(weir_config){.object_size = 8, .min_idle = 1});
        if (one_in(2))
            model_stall();
        REQUIRE(wanting && !weir_destroy(wanting));
        REQUIRE(!weir_stop_maintenance());
    }
    sync_lock(&spawned.lock);
    spawned.no_more = ++users_done == 3;
    sync_unlock(&spawned.lock);
}

static void every_thread_was_joined(void) {
    REQUIRE(spawned.started && spawned.joined == spawned.started);
    nothing_yet();
}

CHECK(starts_and_stops_may_race, 4, nothing_yet, start_and_stop, every_thread_was_joined)

static struct {
    _Atomic int hanging, built, let_go;
} outage;

static int construct_unless_first(void *object, void *context) {
    (void)object, (void)context;
    if (!add_relaxed(&outage.hanging, 1))
        while (!load_relaxed(&outage.let_go))
            model_spin();
    add_relaxed(&outage.built, 1);
    return 0;
}

/* The pool that is created during the hang is the one that needs a round by another thread. */
static void outlast_a_hook(int index) {
    if (index < 3) {
        stand_in_for_threads();
        return;
    }
    weir_config config = {.object_size = 8, .min_idle = 1, .construct = construct_unless_first};
    REQUIRE(!weir_start_maintenance() && (pools[0] = weir_create(&config)));
    while (!load_relaxed(&outage.hanging))
        model_spin();
    REQUIRE(pools[1] = weir_create(&config));
    while (!load_relaxed(&outage.built))
        model_spin();
    REQUIRE(!weir_destroy(pools[1]));
    store_relaxed(&outage.let_go, 1);
    bool destroys_first = one_in(2);
    REQUIRE(!destroys_first || !weir_destroy(pools[0]));
    REQUIRE(!weir_stop_maintenance() && load_relaxed(&outage.built) == 2);
    REQUIRE(destroys_first || !weir_destroy(pools[0]));
    sync_lock(&spawned.lock);
    spawned.no_more = true;
    sync_unlock(&spawned.lock);
}

CHECK(a_thread_whose_hook_hangs_is_relieved, 4, nothing_yet, outlast_a_hook,
      every_thread_was_joined)

static void fill_the_budget(void) {
    weir_buf all[4];
    for (int i = 0; i < 4; i++)
        REQUIRE(!weir_buf_acquire(buffers, 8, &all[i]));
    weir_buf extra;
    REQUIRE(weir_buf_acquire(buffers, 8, &extra) == ENOBUFS);
    for (int i = 0; i < 4; i++)
        weir_buf_release(&all[i]);
}

static void buffers_that_age(void) {
    buffers = weir_bufpool_create(&(weir_bufpool_config){
        .sizes = (size_t[]){8, 16}, .size_count = 2, .budget = 32, .max_idle_ns = 1});
    REQUIRE(buffers);
    fill_the_budget();
    weir_maintain(NULL);
}

/* The two users together never ask for more than the budget, so neither may be refused. */
static void age_or_use(int index) {
    for (int turns = 0; turns < 2; turns++) {
        if (index < 2) {
            weir_maintain(NULL);
        } else {
            weir_buf buffer;
            REQUIRE(!weir_buf_acquire(buffers, one_in(2) ? 8 : 16, &buffer));
            *buffer.data = (unsigned char)index;
            weir_buf_release(&buffer);
        }
    }
}

static void all_ages_away_and_comes_back(void) {
    for (int i = 0; i < 3; i++)
        weir_maintain(NULL);
    weir_bufpool_stats stats;
    weir_bufpool_get_stats(buffers, &stats);
    REQUIRE(stats.bytes_built == 0);
    fill_the_budget();
    REQUIRE(!weir_bufpool_destroy(buffers));
}

CHECK(ageing_keeps_a_budget_exact, 4, buffers_that_age, age_or_use, all_ages_away_and_comes_back)
