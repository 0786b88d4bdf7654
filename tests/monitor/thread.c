/* The maintenance thread. Its timed sleeps end only when it is signalled, so time plays no part. */
#include "cases.h"
#include "fake_clock.h"
#include "pools.h"
#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>
#include <weir/monitor.h>

static atomic_int started, joined, rounds_slept, asleep;
static atomic_bool refuse_threads;
static _Atomic int64_t wakes_at;
static pthread_cond_t *_Atomic sleeps_on;
static pthread_mutex_t *_Atomic sleeps_with;

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __real_pthread_join(pthread_t, void **);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument) {
    started += !refuse_threads;
    return refuse_threads ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}

int __wrap_pthread_join(pthread_t thread, void **result) {
    joined++;
    return __real_pthread_join(thread, result);
}

int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until) {
    sleeps_on = cond;
    sleeps_with = mutex;
    wakes_at = until->tv_sec * SECOND + until->tv_nsec;
    rounds_slept++;
    asleep++;
    int error = pthread_cond_wait(cond, mutex);
    asleep--;
    return error;
}

static void wake_after(int64_t ns) {
    pthread_mutex_lock(sleeps_with);
    advance_clock(ns);
    pthread_cond_broadcast(sleeps_on);
    pthread_mutex_unlock(sleeps_with);
}

/* Lets the thread's sleep run out, after checking its length. */
static void end_sleep(int64_t ns) {
    AWAIT(wakes_at == fake_now + ns);
    wake_after(ns);
}

static void (*in_hook)(void);
static atomic_int constructed;

static int construct(void *object, void *context) {
    (void)object, (void)context;
    if (in_hook)
        in_hook();
    constructed++;
    return 0;
}

/* Only maintenance builds its one object. */
static weir_pool *create_wanting_one(void) {
    return CREATE(.min_idle = 1, .construct = construct);
}

static void starts_are_counted(void) {
    destroy(create_wanting_one());
    CHECK_EQ(weir_stop_maintenance(), EALREADY);
    refuse_threads = true;
    CHECK_EQ(weir_start_maintenance(), EAGAIN);
    refuse_threads = false;
    CHECK_EQ(weir_stop_maintenance(), EALREADY);
    for (int i = 0; i < 3; i++) {
        errno = ERANGE;
        CHECK(!weir_start_maintenance() && !weir_start_maintenance() && !weir_stop_maintenance());
        CHECK(started == i + 1 && joined == i);
        CHECK(!weir_stop_maintenance() && joined == i + 1 && errno == ERANGE);
    }
}

static void it_sleeps_until_work_is_due_or_a_pool_is_created(void) {
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(wakes_at == fake_now + SECOND);
    weir_pool *pool = CREATE(.initial = 50, .max_idle_ns = 100 * MILLISECOND);
    end_sleep(100 * MILLISECOND);
    AWAIT(stats_of(pool).built == 0);
    CHECK_EQ(weir_stop_maintenance(), 0);
    CHECK(rounds_slept < 20);
    destroy(pool);
}

static bool blocks(int number) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, number);
}

static void check_mask(void) {
    CHECK(blocks(SIGTERM) && blocks(SIGPIPE) && blocks(SIGRTMIN) && !blocks(SIGSEGV));
}

static void run_in_hook(void (*hook)(void)) {
    in_hook = hook;
    weir_pool *pool = create_wanting_one();
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(constructed);
    destroy(pool);
}

static void it_blocks_signals(void) {
    run_in_hook(check_mask);
    CHECK(!blocks(SIGTERM));
}

static void stop_start_and_stop(void) {
    CHECK(!weir_stop_maintenance() && !weir_start_maintenance() && !weir_stop_maintenance());
}

static void its_hooks_may_stop_and_start_it(void) {
    run_in_hook(stop_start_and_stop);
    CHECK_EQ(weir_stop_maintenance(), EALREADY);
    AWAIT(proc_bytes("/proc/self/status", "Threads:") == KIB);
    CHECK_EQ(weir_stop_maintenance(), EALREADY);
    CHECK_EQ(joined, started);
}

static pthread_key_t exit_key;
static void (*in_destructor)(void);
static atomic_bool hook_began, hook_may_return, destructor_began, destructor_ended;

static void run_once_being_joined(void *unused) {
    (void)unused;
    destructor_began = true;
    AWAIT(joined);
    in_destructor();
    destructor_ended = true;
}

static void hang_with_a_destructor(void) {
    CHECK(!pthread_setspecific(exit_key, &exit_key));
    hook_began = true;
    AWAIT(hook_may_return);
}

/* A thread is relieved, finds two others resting, and exits. One of those then joins it. */
static void run_in_destructor_of_surplus_thread(void (*call)(void)) {
    CHECK(!pthread_key_create(&exit_key, run_once_being_joined));
    in_destructor = call;
    in_hook = hang_with_a_destructor;
    weir_pool *pool = create_wanting_one();
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(hook_began);
    end_sleep(5 * MILLISECOND);
    AWAIT(started == 3 && asleep == 2);
    hook_may_return = true;
    AWAIT(destructor_began);
    wake_after(SECOND);
    AWAIT(destructor_ended);
    CHECK_EQ(weir_stop_maintenance(), EALREADY);
    CHECK_EQ(joined, started);
    destroy(pool);
}

static void its_destructors_may_stop_and_start_it(void) {
    run_in_destructor_of_surplus_thread(stop_start_and_stop);
}

static void check_child(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
}

static void a_child_has_no_thread_until_it_starts_one(void) {
    CHECK_EQ(weir_start_maintenance(), 0);
    AWAIT(rounds_slept);
    pid_t child = fork();
    if (!child) {
        CHECK_EQ(weir_stop_maintenance(), EALREADY);
        run_in_hook(NULL);
        CHECK(!weir_stop_maintenance() && started == 3 && joined == 2);
        _exit(0);
    }
    check_child(child);
    CHECK_EQ(weir_stop_maintenance(), 0);
}

static void fork_and_return(void) {
    pid_t child = fork();
    if (child)
        check_child(child);
}

static void the_child_of_its_hook_does_not_go_on_maintaining(void) {
    run_in_hook(fork_and_return);
}

/* $PLUGIN starts a thread of its own copy of the library, and never stops it. */
static void unloading_stops_it(void) {
    size_t threads = proc_bytes("/proc/self/status", "Threads:");
    for (int i = 0; i < 20; i++) {
        void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
        CHECK(plugin && proc_bytes("/proc/self/status", "Threads:") > threads);
        CHECK(!dlclose(plugin) && !dlopen(getenv("PLUGIN"), RTLD_NOW | RTLD_NOLOAD));
        AWAIT(proc_bytes("/proc/self/status", "Threads:") == threads);
    }
}

MAIN(CASE(starts_are_counted), CASE(it_sleeps_until_work_is_due_or_a_pool_is_created),
     CASE(it_blocks_signals), CASE(its_hooks_may_stop_and_start_it),
     CASE(its_destructors_may_stop_and_start_it), CASE(a_child_has_no_thread_until_it_starts_one),
     CASE(the_child_of_its_hook_does_not_go_on_maintaining), CASE(unloading_stops_it))
