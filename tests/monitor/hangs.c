/* A hook that hangs on a maintenance thread. These go by the real clock, which those threads sleep
 * on, but wait only for conditions. tests/pool/maintaining.c has the counts for one pool. */
#include "cases.h"
#include "hang.h"
#include <dlfcn.h>
#include <weir/monitor.h>

static size_t count_threads(void) {
    return proc_bytes("/proc/self/status", "Threads:") / KIB;
}

static void check_child(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
}

/* Returns once a maintenance thread is stuck in that hook. */
static weir_pool *get_stuck(struct hang *hang) {
    weir_pool *pool = create_hanging(hang, MILLISECOND);
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(hang->stuck);
    return pool;
}

static void check_that_a_new_pool_ages(void) {
    struct hang healthy = {.hook = IN_DESTRUCT};
    weir_pool *pool = create_hanging(&healthy, MILLISECOND);
    AWAIT(stats_of(pool).built == 0);
    destroy(pool);
}

static void other_pools_are_maintained_meanwhile(void) {
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        struct hang hang = {.hook = hook, .hangs = INT_MAX};
        weir_pool *pool = get_stuck(&hang);
        check_that_a_new_pool_ages();
        CHECK(hang.stuck <= 8);
        hang.over = true;
        AWAIT(count_threads() == 3);
        CHECK_EQ(weir_stop_maintenance(), 0);
        AWAIT(count_threads() == 1);
        destroy_hanging(pool, &hang);
    }
}

enum { POOLS_IN_A_ROW = 11 };

static atomic_int stuck_by_then;

static int note_how_many_are_stuck(void *object, void *hang) {
    (void)object;
    stuck_by_then = 1 + ((struct hang *)hang)->stuck;
    return 0;
}

static void a_pool_behind_many_stuck_ones_waits_once_for_each(void) {
    struct hang hang = {.hook = IN_CONSTRUCT, .hangs = INT_MAX};
    weir_pool *pools[POOLS_IN_A_ROW];
    for (size_t i = 0; i < 10; i++)
        pools[i] = create_hanging(&hang, MILLISECOND);
    pools[10] = create((weir_config){
        .object_size = 8, .construct = note_how_many_are_stuck, .context = &hang, .min_idle = 1});
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(stuck_by_then && hang.stuck == 10 * 8);
    CHECK(stuck_by_then < 10 * 7);
    hang.over = true;
    CHECK_EQ(weir_stop_maintenance(), 0);
    for (size_t i = 0; i < POOLS_IN_A_ROW; i++)
        destroy(pools[i]);
}

static int fail_slowly(void *object, void *context) {
    (void)object, (void)context;
    usleep(20000);
    return ECONNREFUSED;
}

/* Every round is held up in one of them, so each begins as a relief. */
static void slow_pools_do_not_keep_the_threads_from_a_stuck_one(void) {
    struct hang hang = {.hook = IN_CONSTRUCT, .hangs = 1};
    weir_pool *pools[POOLS_IN_A_ROW] = {create_hanging(&hang, MILLISECOND)};
    for (size_t i = 1; i < POOLS_IN_A_ROW; i++)
        pools[i] = create((weir_config){.object_size = 8, .construct = fail_slowly, .min_idle = 1});
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(hang.calls >= HANG_OBJECTS);
    hang.over = true;
    CHECK_EQ(weir_stop_maintenance(), 0);
    for (size_t i = 0; i < POOLS_IN_A_ROW; i++)
        destroy(pools[i]);
}

static pthread_key_t own_pool;
static weir_pool *first_pool;
static atomic_bool own_pool_is_gone;

/* It first gives another thread the time to begin a round. */
static void destroy_own_pool(void *pool) {
    usleep(50000);
    destroy(pool);
    own_pool_is_gone = true;
}

static int hang_with_own_pool(void *object, void *hang) {
    CHECK(!pthread_setspecific(own_pool, first_pool));
    return hanging_construct(object, hang);
}

static void a_thread_that_was_relieved_may_destroy_a_pool_as_it_exits(void) {
    struct hang hang = {.hook = IN_CONSTRUCT, .hangs = 1};
    CHECK(!pthread_key_create(&own_pool, destroy_own_pool));
    first_pool = create((weir_config){.object_size = 8, .max_idle_ns = MILLISECOND});
    weir_pool *pool = create((weir_config){
        .object_size = 8, .construct = hang_with_own_pool, .context = &hang, .min_idle = 1});
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(hang.stuck && count_threads() >= 4);
    hang.over = true;
    usleep(100000);
    CHECK_EQ(weir_stop_maintenance(), 0);
    CHECK(own_pool_is_gone);
    destroy(pool);
}

static atomic_bool returned;

static void *stop(void *unused) {
    CHECK_EQ(weir_stop_maintenance(), 0);
    returned = true;
    return unused;
}

static void *destroy_pool(void *pool) {
    weir_destroy(pool);
    returned = true;
    return NULL;
}

static void *unload(void *plugin) {
    CHECK(!dlclose(plugin));
    returned = true;
    return NULL;
}

/* A pause can only show a wrong return, so a slow machine fails nothing. */
static void check_waits_for_hook(void *(*call)(void *), void *argument, struct hang *hang) {
    returned = false;
    pthread_t thread = thread_start(call, argument);
    usleep(call == unload ? 300000 : 30000); /* an unloading must outlast the patience of an exit */
    CHECK(!returned);
    hang->over = true;
    thread_join(thread);
}

static void a_stop_and_a_destroy_wait_for_the_hook(void) {
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        struct hang first = {.hook = hook, .hangs = 1}, second = {.hook = hook, .hangs = 1};
        weir_pool *pool = get_stuck(&first);
        check_waits_for_hook(stop, NULL, &first);
        destroy_hanging(pool, &first);
        check_waits_for_hook(destroy_pool, get_stuck(&second), &second);
        CHECK_EQ(weir_stop_maintenance(), 0);
    }
}

static void a_start_during_such_a_stop_has_a_thread(void) {
    struct hang hang = {.hook = IN_DESTRUCT, .hangs = 1};
    weir_pool *pool = get_stuck(&hang);
    pthread_t stopper = thread_start(stop, NULL);
    AWAIT(count_threads() == 3); /* this one, that one and the stuck one */
    CHECK_EQ(weir_start_maintenance(), 0);
    thread_join(stopper);
    check_that_a_new_pool_ages();
    check_waits_for_hook(stop, NULL, &hang);
    destroy_hanging(pool, &hang);
}

static void a_child_is_rid_of_the_hook(void) {
    for (enum hook hook = 0; hook < HOOKS; hook++) {
        struct hang hang = {.hook = hook, .hangs = 1};
        weir_pool *pool = get_stuck(&hang);
        pid_t child = fork();
        if (!child) {
            hang.over = true;
            CHECK_EQ(weir_start_maintenance(), 0);
            check_that_a_new_pool_ages();
            destroy_hanging(pool, &hang);
            CHECK_EQ(weir_stop_maintenance(), 0);
            exit(0);
        }
        check_child(child);
        hang.over = true;
        CHECK_EQ(weir_stop_maintenance(), 0);
        destroy_hanging(pool, &hang);
    }
}

/* $PLUGIN has a copy of the library, whose thread it starts. */
static void *get_stuck_in_plugin(struct hang *hang) {
    void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
    CHECK(plugin);
    weir_pool *(*create_there)(const weir_config *);
    *(void **)&create_there = dlsym(plugin, "create_in_plugin");
    weir_config config = hanging_config(hang, MILLISECOND);
    CHECK(create_there && create_there(&config));
    AWAIT(hang->stuck);
    return plugin;
}

static void exit_does_not_wait(void) {
    for (enum hook hook = 0; hook <= HOOKS; hook++) {
        pid_t child = fork();
        if (!child) {
            static struct hang hang = {.hangs = INT_MAX};
            hang.hook = hook % HOOKS;
            if (hook == HOOKS)
                get_stuck_in_plugin(&hang);
            else
                get_stuck(&hang);
            exit(0);
        }
        check_child(child);
    }
}

static pthread_key_t exit_key;
static atomic_bool has_exit_value;

static void never_return(void *unused) {
    (void)unused;
    for (;;)
        pause();
}

static int set_exit_value(void *object, void *context) {
    (void)object, (void)context;
    CHECK(!pthread_setspecific(exit_key, &exit_key));
    has_exit_value = true;
    return 0;
}

static void nor_does_it_wait_for_a_thread_local_destructor(void) {
    CHECK(!pthread_key_create(&exit_key, never_return));
    create((weir_config){.object_size = 8, .construct = set_exit_value, .min_idle = 1});
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(has_exit_value);
}

/* The plugin's constructor then starts maintenance before main(). */
static void nor_does_it_in_a_library_that_came_with_the_program(void) {
    static struct hang hang = {.hook = IN_CONSTRUCT, .hangs = INT_MAX};
    const char *plugin = getenv("PLUGIN");
    CHECK(plugin);
    if (!dlopen(plugin, RTLD_NOW | RTLD_NOLOAD)) {
        CHECK(!setenv("LD_PRELOAD", plugin, 1));
        CHECK(!execl("/proc/self/exe", "hangs", __func__, (char *)NULL));
    }
    get_stuck_in_plugin(&hang);
}

/* The plugin's constructor fails if it runs again. Any dlopen() of it would hide that. */
static void exit_does_not_construct_such_a_library_again(void) {
    const char *plugin = getenv("PLUGIN");
    if (plugin) {
        CHECK(!setenv("LD_PRELOAD", plugin, 1) && !unsetenv("PLUGIN"));
        CHECK(!execl("/proc/self/exe", "hangs", __func__, (char *)NULL));
    }
    CHECK(dlsym(RTLD_DEFAULT, "create_in_plugin"));
}

/* The exit that follows must find no handler of the plugin's. */
static void an_unloading_waits_for_the_hook(void) {
    struct hang hang = {.hook = IN_CONSTRUCT, .hangs = INT_MAX};
    check_waits_for_hook(unload, get_stuck_in_plugin(&hang), &hang);
    CHECK(!dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_NOLOAD));
    AWAIT(count_threads() == 1);
}

static void *stuck_plugin;
static struct hang hang_at_exit = {.hook = IN_CONSTRUCT, .hangs = 1};

/* If the plugin has gone, the hook has nowhere to return to. */
static void unload_and_let_the_hook_return(void) {
    CHECK(!dlclose(stuck_plugin));
    hang_at_exit.over = true;
    AWAIT(count_threads() == 3);
}

static void an_exit_handler_may_unload_the_plugin(void) {
    CHECK(!atexit(unload_and_let_the_hook_return));
    stuck_plugin = get_stuck_in_plugin(&hang_at_exit);
    AWAIT(hang_at_exit.calls == HANG_OBJECTS);
}

MAIN(CASE(other_pools_are_maintained_meanwhile),
     CASE(a_pool_behind_many_stuck_ones_waits_once_for_each),
     CASE(slow_pools_do_not_keep_the_threads_from_a_stuck_one),
     CASE(a_thread_that_was_relieved_may_destroy_a_pool_as_it_exits),
     CASE(a_stop_and_a_destroy_wait_for_the_hook), CASE(a_start_during_such_a_stop_has_a_thread),
     CASE(a_child_is_rid_of_the_hook), CASE(exit_does_not_wait),
     CASE(nor_does_it_wait_for_a_thread_local_destructor),
     CASE(nor_does_it_in_a_library_that_came_with_the_program),
     CASE(exit_does_not_construct_such_a_library_again), CASE(an_unloading_waits_for_the_hook),
     CASE(an_exit_handler_may_unload_the_plugin))
