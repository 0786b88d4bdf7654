/* The model of tests/pool, with a fork at every point of a call where its thread holds no lock:
 * after each unlock, and inside each hook and callback. The linker sends the library's locking
 * here. This copy of the library has tiny steps, so that a dozen objects make a long call. */
#include "input.h"
#include "pool_model.h"
#include "pools.h"
#include <signal.h>
#include <sys/wait.h>

enum { SEEDS = 60, BYTES = 300, LARGEST_CAPACITY = 40 };

static struct worker forker;
static _Thread_local bool runs_the_model;
static _Thread_local int locks_held;
static char seed_line[32];
static size_t forks_at_unlocks, forks_in_hooks;

static struct pool_model_remains left;

/* Acquires all that is to be had, and returns by how much that falls short of the limit. */
static size_t exhaust(void) {
    bool fixed = left.config->growth == WEIR_GROW_NEVER;
    size_t limit = fixed ? stats_of(left.pool).built : left.capacity;
    for (void *object; (object = weir_acquire(left.pool)); left.in_use++)
        left.hold(object);
    CHECK_EQ(errno, ENOBUFS);
    CHECK(left.in_use <= limit);
    return limit - left.in_use;
}

static void release_everything(void) {
    for (; left.in_use; left.in_use--)
        release(left.pool, left.let_go());
}

static void change_capacity(size_t capacity) {
    left.capacity = left.most && capacity > left.most ? left.most : capacity;
    CHECK_EQ(weir_set_capacity(left.pool, left.capacity), 0);
    CHECK(stats_of(left.pool).built <= left.capacity);
}

static void check_waiting_works(void) {
    struct request request;
    CHECK_EQ(weir_acquire_timed(left.pool, 1, &request.object), ETIMEDOUT);
    if (!left.in_use)
        return;
    request_queue(&request, left.pool);
    release(left.pool, left.let_go());
    CHECK(request.answers == 1 && request.object);
    left.hold(request.object);
}

/* What the unfinished call had taken is in use for good. All the rest must be there. */
static _Noreturn void check_the_pool_is_whole(void) {
    left = pool_model_abandon();
    weir_stats stats = stats_of(left.pool);
    CHECK_EQ(stats.waiters, 0);
    CHECK(stats.capacity == left.capacity || stats.capacity == left.next_capacity);
    CHECK(stats.in_use >= left.in_use && stats.in_use <= left.in_use + left.may_lose);
    size_t lost = stats.in_use - left.in_use;
    left.capacity = stats.capacity;
    if (!left.shut_down) {
        if (!left.capacity || left.capacity > LARGEST_CAPACITY)
            change_capacity(LARGEST_CAPACITY);
        CHECK_EQ(exhaust(), lost);
        check_waiting_works();
        release_everything();
        change_capacity(left.capacity + 3);
        CHECK_EQ(weir_reserve(left.pool, left.capacity), 0);
        CHECK_EQ(stats_of(left.pool).built, left.capacity);
        CHECK_EQ(exhaust(), lost);
    }
    release_everything();
    change_capacity(lost + 1);
    weir_trim(left.pool, 0);
    CHECK_EQ(stats_of(left.pool).built, lost);
    CHECK_EQ(weir_destroy(left.pool), lost);
    _exit(0);
}

/* Returns true in the child. The parent waits for it to pass. */
static bool fork_and_wait(const char *how) {
    pid_t child = fork();
    CHECK(child >= 0);
    if (!child) {
        alarm(60); /* a hung child must not outlive the test */
        return true;
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (status) {
        fprintf(stderr, "in a child forked %s during: %s\n", how, pool_model_call());
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT)
            fprintf(stderr, "which ended with status %#x %s", (unsigned)status, seed_line);
        _exit(1);
    }
    return false;
}

static void *fork_beside_the_call(void *how) {
    if (fork_and_wait(how))
        check_the_pool_is_whole();
    return NULL;
}

/* The model's thread stands still meanwhile, and so does not exist in the child. */
static void have_another_thread_fork(const char *how) {
    int saved = errno;
    worker_call(&forker, fork_beside_the_call, (void *)how);
    errno = saved;
}

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
    locks_held++;
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex) {
    int error = __real_pthread_mutex_trylock(mutex);
    locks_held += !error;
    return error;
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) {
    int error = __real_pthread_mutex_unlock(mutex);
    if (!--locks_held && runs_the_model && pool_model_call()) {
        forks_at_unlocks++;
        have_another_thread_fork("after an unlock");
    }
    return error;
}

static void in_hook(void) {
    CHECK_EQ(locks_held, 0);
    forks_in_hooks++;
    have_another_thread_fork("beside a hook");
    runs_the_model = false; /* fork() locks too */
    if (pool_model_can_finish_step() && fork_and_wait("by a hook"))
        pool_model_finish_step(check_the_pool_is_whole);
    runs_the_model = true;
}

static void say_seed(int signal) {
    (void)signal;
    (void)!write(STDERR_FILENO, seed_line, strlen(seed_line));
}

/* Takes the first and the last seed, for a longer search. */
int main(int argc, char **argv) {
    unsigned last = argc > 1 ? (unsigned)atoi(argv[argc - 1]) : SEEDS;
    worker_start(&forker);
    runs_the_model = true;
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = say_seed}, NULL);
    for (unsigned seed = argc > 1 ? (unsigned)atoi(argv[1]) : 1; seed <= last; seed++) {
        uint8_t bytes[BYTES];
        snprintf(seed_line, sizeof seed_line, "with seed %u\n", seed);
        input_from_seed(bytes, sizeof bytes, seed);
        pool_model_run_small(bytes, sizeof bytes, in_hook);
    }
    worker_stop(&forker);
    printf("forked after %zu unlocks, and in %zu hooks\n", forks_at_unlocks, forks_in_hooks);
    CHECK(argc > 1 || (forks_at_unlocks && forks_in_hooks));
}
