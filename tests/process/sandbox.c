/* Pools under a seccomp filter: one that refuses membarrier(2), and one that forbids every system
 * call where the headers promise none. */
#include "cases.h"
#include "pools.h"
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <weir/buf.h>
#include <weir/heap.h>

static void install(struct sock_filter *code, unsigned short length) {
    struct sock_fprog program = {length, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program))
        skip("this system has no seccomp filters");
}

/* Gives one system call one verdict and all others another, on every thread. */
static void filter(unsigned call, unsigned verdict, unsigned otherwise) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, otherwise),
    };
    install(code, LENGTH(code));
}

/* Only where it would take all access away, since pools and threads need the rest. */
static void refuse_mprotect(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PROT_NONE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    install(code, LENGTH(code));
}

static void refuse_membarrier(void) {
    filter(SYS_membarrier, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    CHECK(syscall(SYS_membarrier, 0, 0, 0) == -1 && errno == EPERM);
}

enum { CAPACITY = 256, THREADS = 4 };

static atomic_bool stop;
static atomic_size_t rounds;

static void *compete(void *pool) {
    for (size_t round = 0; !stop; round++, rounds++) {
        void *objects[CAPACITY / 2];
        size_t count = 0, wanted = round % 64 ? 2 : LENGTH(objects);
        for (; count < wanted && (objects[count] = weir_acquire(pool)); count++)
            *(void **)objects[count] = &objects[count];
        while (count--) {
            CHECK(*(void **)objects[count] == &objects[count]);
            release(pool, objects[count]);
        }
    }
    return NULL;
}

/* Threads compete for the pool while trims force drains. `midway` runs in the middle of that. */
static void run_competition(weir_pool *pool, void (*midway)(void)) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = thread_start(compete, pool);
    for (size_t i = 0; i < 20; i++) {
        size_t until = rounds + 10000;
        AWAIT(rounds > until);
        if (i == 10 && midway)
            midway();
        weir_trim(pool, CAPACITY);
        weir_trim(pool, 0);
    }
    stop = true;
    for (size_t i = 0; i < THREADS; i++)
        thread_join(threads[i]);
}

static void check_exact(weir_pool *pool) {
    struct worker worker;
    worker_start(&worker);
    worker_call(&worker, use_once, pool);
    check_room(pool, CAPACITY);
    worker_stop(&worker);
    run_competition(pool, NULL);
    check_room(pool, CAPACITY);
    destroy(pool);
}

static void loaded_in_the_sandbox(void) {
    check_exact(CREATE(.capacity = CAPACITY));
}

static void refused_from_the_start(void) {
    refuse_membarrier();
    CHECK(execl("/proc/self/exe", "sandbox", "loaded_in_the_sandbox", (char *)NULL) == 0);
}

static void refused_before_the_first_pool(void) {
    refuse_membarrier();
    check_exact(CREATE(.capacity = CAPACITY));
}

static void *use_for_a_while(void *pool) {
    for (int i = 0; i < 20000; i++) /* long enough for caches to reopen */
        use_once(pool);
    void *cached = acquire(pool);
    release(pool, cached);
    return cached;
}

static void need_membarrier(void) {
    /* This works only if the library has registered for it. */
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))
        skip("pools here never use membarrier");
}

static weir_heap *heap;
static weir_bufpool *buffers;

/* Each of the three has room for just CAPACITY. */
static void *use_all_of_each(void *pool) {
    void *blocks[CAPACITY];
    weir_buf bufs[CAPACITY];
    check_room(pool, CAPACITY);
    for (size_t i = 0; i < CAPACITY; i++)
        CHECK((blocks[i] = weir_alloc(heap, KIB)) && !weir_buf_acquire(buffers, KIB, &bufs[i]));
    for (size_t i = 0; i < CAPACITY; i++) {
        CHECK_EQ(weir_free(heap, blocks[i]), 0);
        weir_buf_release(&bufs[i]);
    }
    return NULL;
}

static void *fill_caches(void *pool) {
    weir_buf buf;
    CHECK(!weir_free(heap, weir_alloc(heap, KIB)) && !weir_buf_acquire(buffers, KIB, &buf));
    weir_buf_release(&buf);
    return use_for_a_while(pool);
}

/* The owner of the caches sleeps throughout. */
static void check_nothing_is_lost_after(void (*refuse)(void)) {
    weir_pool *pool = CREATE(.capacity = CAPACITY);
    CHECK((heap = weir_heap_create(&(weir_heap_config){.budget = CAPACITY * KIB})));
    CHECK((buffers = weir_bufpool_create(&(weir_bufpool_config){.budget = CAPACITY * KIB})));
    need_membarrier();
    struct worker owner;
    worker_start(&owner);
    worker_call(&owner, fill_caches, pool);
    cpu_set_t before, after;
    CHECK_EQ(sched_getaffinity(0, sizeof before, &before), 0);
    refuse();
    use_all_of_each(pool);
    CHECK(!sched_getaffinity(0, sizeof after, &after) && CPU_EQUAL(&before, &after));
    worker_stop(&owner);
    check_exact(pool);
}

static void refused_midway(void) {
    check_nothing_is_lost_after(refuse_membarrier);
}

static void refuse_both(void) {
    refuse_membarrier();
    refuse_mprotect();
}

static void refused_midway_with_protection_too(void) {
    check_nothing_is_lost_after(refuse_both);
}

/* Without any fence nobody can tell whether an owner is using its cache, so that must be left alone
 * until the owner calls. From then on the pool must be exact again, and stay so. */
static void refused_midway_with_every_other_way(void) {
    weir_pool *pool = CREATE(.initial = CAPACITY, .capacity = CAPACITY);
    need_membarrier();
    struct worker owner;
    worker_start(&owner);
    void *cached = worker_call(&owner, use_for_a_while, pool), *objects[CAPACITY];
    refuse_both();
    filter(SYS_sched_setaffinity, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    for (int i = 0; i < 3; i++) {
        size_t count = weir_acquire_some(pool, objects, CAPACITY);
        CHECK(count >= CAPACITY / 2);
        for (size_t j = 0; j < count; j++)
            CHECK(objects[j] != cached);
        CHECK_EQ(weir_release_many(pool, objects, count), 0);
        use_for_a_while(pool);
    }
    worker_call(&owner, use_once, pool);
    check_room(pool, CAPACITY);
    for (int i = 0; i < 3; i++) {
        worker_call(&owner, use_for_a_while, pool);
        check_room(pool, CAPACITY);
    }
    worker_stop(&owner);
    check_exact(pool);
}

static void refused_while_threads_compete(void) {
    weir_pool *pool = CREATE(.capacity = CAPACITY);
    run_competition(pool, refuse_membarrier);
    check_room(pool, CAPACITY);
    destroy(pool);
}

static void refused_after_an_owner_exited(void) {
    weir_pool *pool = CREATE(.initial = CAPACITY, .capacity = CAPACITY);
    use_once(pool); /* or this thread would simply inherit the other's cache */
    on_new_thread(use_once, pool);
    refuse_membarrier();
    check_room(pool, CAPACITY);
    destroy(pool);
}

static void loaded_under_a_kill_filter(void) {
    weir_pool *pool = CREATE(.capacity = CAPACITY, .flags = WEIR_NO_MEMBARRIER);
    use_for_a_while(pool);
    pid_t child = fork();
    CHECK(child >= 0);
    check_room(pool, CAPACITY);
    if (!child)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    check_exact(pool);

    pool = CREATE(.flags = WEIR_NO_MEMBARRIER);
    use_for_a_while(pool);
    weir_shutdown(pool);
    destroy(pool);
}

/* The filter outlives the exec, and so is there while the library loads. */
static void no_membarrier_flag(void) {
    filter(SYS_membarrier, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    CHECK(execl("/proc/self/exe", "sandbox", "loaded_under_a_kill_filter", (char *)NULL) == 0);
}

static void fast_paths_make_no_system_call(void) {
    weir_pool *ample = CREATE(.initial = 5000), *spent = CREATE(.capacity = 32);
    weir_cache *cache = weir_cache_open(ample);
    use_once(ample);
    free(acquire_each(spent, 32));
    CHECK_FAILS(weir_acquire(spent), ENOBUFS);

    filter(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    static void *objects[5000];
    for (int round = 0; round < 20; round++) {
        size_t count = 0;
        while ((objects[count] = weir_cache_try_acquire(cache)))
            count++;
        CHECK(count > 4000);
        while (count--)
            CHECK_EQ(weir_cache_release(cache, objects[count]), 0);
        for (int i = 0; i < 1000; i++) {
            use_once(ample);
            CHECK_FAILS(weir_acquire(spent), ENOBUFS);
        }
    }
    _exit(0);
}

static volatile sig_atomic_t yields;

static void count_yield(int signal) {
    (void)signal;
    yields++;
}

/* Spinning cannot help while the holder of the object is not running. */
static void one_processor_yields(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    weir_pool *pool = CREATE(.capacity = 1);
    void *object = acquire(pool);
    sigaction(SIGSYS, &(struct sigaction){.sa_handler = count_yield}, NULL);
    filter(SYS_sched_yield, SECCOMP_RET_TRAP, SECCOMP_RET_ALLOW);
    CHECK_EQ(weir_acquire_timed(pool, 2 * MILLISECOND, &object), ETIMEDOUT);
    CHECK_EQ(yields, 1);
}

MAIN(CASE(one_processor_yields), CASE(refused_midway_with_protection_too),
     CASE(refused_midway_with_every_other_way), CASE(loaded_in_the_sandbox),
     CASE(refused_from_the_start), CASE(refused_before_the_first_pool), CASE(refused_midway),
     CASE(refused_while_threads_compete), CASE(loaded_under_a_kill_filter),
     CASE(refused_after_an_owner_exited), CASE(no_membarrier_flag),
     CASE(fast_paths_make_no_system_call))
