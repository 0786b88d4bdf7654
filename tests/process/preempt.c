/* A drain, a trim or a fork beside a thread that is stopped, at each point of its call in turn. */
#include "cases.h"
#include "meter.h"
#include "pools.h"
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <weir/buf.h>
#include <weir/heap.h>

enum { CAPACITY = 256, CACHE_SIZE = 8 };

static weir_pool *pool;
static void *taken[CAPACITY];
static size_t taken_count;

static void *take_all(void *unused) {
    taken_count = weir_acquire_some(pool, taken, CAPACITY);
    return unused;
}

static void check_not_taken(const void *object) {
    for (size_t i = 0; i < taken_count; i++)
        CHECK(taken[i] != object);
}

static void give_all_back_and_destroy(void) {
    CHECK_EQ(weir_release_many(pool, taken, taken_count), 0);
    taken_count = 0;
    check_room(pool, CAPACITY);
    destroy(pool);
}

#ifdef __x86_64__
static struct worker drainer;
static volatile long steps_left;

enum { TRAP_FLAG = 0x100 };

/* With the trap flag set, this runs after every instruction. */
static void on_step(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    if (--steps_left)
        return;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    worker_call(&drainer, take_all, NULL); /* hangs if a drain waits for us */
}

/* It steps over the red zone, which a push would overwrite. */
#define CHANGE_FLAGS(operation, mask)                                                              \
    __asm__ volatile("lea -128(%%rsp), %%rsp; pushfq; " operation " %0, (%%rsp); popfq;"           \
                     "lea 128(%%rsp), %%rsp" ::"i"(mask)                                           \
                     : "memory", "cc")

/* Returns whether the hit was long enough to be stopped after that many instructions. */
static bool stop_in_a_hit(unsigned flags, bool explicit, bool releasing, long steps) {
    pool =
        CREATE(.capacity = CAPACITY, .initial = CAPACITY, .cache_size = CACHE_SIZE, .flags = flags);
    weir_cache *cache = weir_cache_open(pool);
    void *object = NULL;
    for (int i = 0; i < 3; i++) { /* so that the cache is neither empty nor full */
        CHECK_EQ(explicit ? weir_cache_release(cache, object) : weir_release(pool, object), 0);
        object = explicit ? weir_cache_acquire(cache) : weir_acquire(pool);
    }
    void *second = NULL;
    int error = 0;
    steps_left = steps;
    CHANGE_FLAGS("orq", TRAP_FLAG);
    if (releasing)
        error = explicit ? weir_cache_release(cache, object) : weir_release(pool, object);
    else
        second = explicit ? weir_cache_acquire(cache) : weir_acquire(pool);
    CHANGE_FLAGS("andq", ~TRAP_FLAG);
    bool stopped = !steps_left;

    CHECK_EQ(error, 0);
    CHECK(!stopped || taken_count >= CAPACITY - (releasing ? 1u : 2u));
    if (!releasing) {
        /* It may fail only if the drainer has all the rest. */
        CHECK(second || taken_count == CAPACITY - 1);
        check_not_taken(object);
        check_not_taken(second);
        release(pool, object);
        release(pool, second);
    }
    give_all_back_and_destroy();
    return stopped;
}

static void a_drain_does_not_wait_for_a_thread_in_a_hit(void) {
    static const unsigned flags[] = {0, WEIR_UNCHECKED, WEIR_COMPACT};
    alarm(60);
    worker_start(&drainer);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    for (size_t i = 0; i < 4 * LENGTH(flags); i++) {
        long steps = 1;
        while (stop_in_a_hit(flags[i / 4], i & 1, i & 2, steps))
            steps++;
        CHECK(steps > 8);
    }
    worker_stop(&drainer);
}
#else
static void a_drain_does_not_wait_for_a_thread_in_a_hit(void) {
    skip("a thread can single-step itself only on x86-64");
}
#endif

static sem_t wake_up, finished;
static size_t preempt_at;

/* On the owner's CPU, and at a higher priority: the owner runs only if this thread sleeps. */
static void *drain_in_real_time(void *unused) {
    for (;;) {
        AWAIT(!sem_wait(&wake_up));
        /* Spinning until the kernel steps in would take millions. */
        CHECK(METERED(take_all(NULL)).blocks < 1000000);
        sem_post(&finished);
    }
    return unused;
}

static void preempt(void) {
    if (meter.blocks == preempt_at)
        sem_post(&wake_up);
}

/* The owner refills and spills. A drain must wait for those, and so must let it run. */
static bool preempt_a_burst(void) {
    pool = CREATE(.capacity = CAPACITY, .initial = CAPACITY, .cache_size = CACHE_SIZE);
    use_once(pool);
    void *objects[2 * CACHE_SIZE];
    meter = (struct meter){.on_block = preempt};
    for (size_t i = 0; i < LENGTH(objects); i++)
        objects[i] = weir_acquire(pool);
    for (size_t i = 0; i < LENGTH(objects); i++)
        release(pool, objects[i]);
    meter.on_block = NULL;
    bool preempted = meter.blocks >= preempt_at;
    if (preempted) {
        AWAIT(!sem_wait(&finished));
        CHECK(taken_count >= CAPACITY - LENGTH(objects));
    }
    give_all_back_and_destroy();
    return preempted;
}

static void a_real_time_drain_lets_the_owner_run(void) {
    alarm(60);
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET((size_t)sched_getcpu(), &one_cpu);
    CHECK_EQ(sched_setaffinity(0, sizeof one_cpu, &one_cpu), 0);
    sem_init(&wake_up, 0, 0);
    sem_init(&finished, 0, 0);
    pthread_t thread = thread_start(drain_in_real_time, NULL);
    if (pthread_setschedparam(thread, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}))
        skip("this process may not use SCHED_FIFO");
    for (preempt_at = 1; preempt_a_burst();)
        preempt_at++;
    CHECK(preempt_at > 20);
}

static struct worker rival;
static weir_handle contested;
static bool rival_won;

static void *claim_and_trim(void *unused) {
    void *object = weir_claim(pool, contested);
    rival_won = object;
    release(pool, object);
    weir_trim(pool, 0);
    return unused;
}

static void lose_the_object_meanwhile(void) {
    if (meter.blocks == preempt_at)
        worker_call(&rival, claim_and_trim, NULL);
}

/* Returns whether the call was long enough to be stopped. */
static bool read_a_slot_as_its_page_goes(bool claiming) {
    enum { COUNT = 300 };

    pool = CREATE(.object_size = 2000);
    void **objects = acquire_each(pool, COUNT), *object = objects[COUNT - 1], *found;
    contested = weir_handle_of(pool, object);
    release_each(pool, objects, COUNT - 1);
    weir_iter iter = weir_iterate(pool, 0, 1);
    weir_trim(pool, 0);
    rival_won = false;
    /* The library's own, since the meter cannot stop inline code. The model checks cover that. */
    void *(*volatile claim)(weir_pool *, weir_handle) = weir_claim;
    meter = (struct meter){.on_block = lose_the_object_meanwhile};
    if (claiming)
        found = claim(pool, contested);
    else
        found = weir_resolve(pool, weir_handle_of(pool, weir_next(&iter)));
    meter.on_block = NULL;
    bool stopped = meter.blocks >= preempt_at;
    CHECK(found ? found == object : rival_won);
    CHECK(!claiming || !found || !rival_won);
    release(pool, rival_won ? NULL : object);
    destroy(pool);
    return stopped;
}

/* Even a claim that loses writes to its slot, which faults once the page is decommitted. */
static void a_trim_may_come_in_the_middle_of_a_claim_or_a_walk(void) {
    worker_start(&rival);
    for (int claiming = 0; claiming < 2; claiming++) {
        for (preempt_at = 1; read_a_slot_as_its_page_goes(claiming);)
            preempt_at++;
        CHECK(preempt_at > 5);
    }
    worker_stop(&rival);
}

enum { BLOCK = 64 << 10, BLOCKS = 96 }; /* three chunks */

static weir_heap *heap;
static void *blocks[BLOCKS];

static void *fill_and_free(void *unused) {
    for (size_t i = 0; i < BLOCKS; i++)
        CHECK((blocks[i] = weir_alloc(heap, BLOCK)));
    for (size_t i = 0; i < BLOCKS; i++)
        CHECK_EQ(weir_free(heap, blocks[i]), 0);
    return unused;
}

static void *trim_the_heap(void *unused) {
    weir_heap_trim(heap, 0);
    return unused;
}

static void trim_meanwhile(void) {
    if (meter.blocks == preempt_at && !meter.locks_held)
        worker_call(&rival, trim_the_heap, NULL);
}

/* Returns whether the call was long enough to be stopped. */
static bool measure_a_block_as_its_chunk_goes(unsigned flags, bool has_cache) {
    CHECK((heap = weir_heap_create(&(weir_heap_config){.flags = flags})));
    if (has_cache)
        fill_and_free(NULL);
    else
        worker_call(&rival, fill_and_free, NULL);
    meter = (struct meter){.on_block = trim_meanwhile};
    CHECK_EQ(weir_usable_size(heap, blocks[BLOCKS / 2]), 0);
    meter.on_block = NULL;
    bool stopped = meter.blocks >= preempt_at;
    /* The reader holds up no other chunk. 32-bit systems make no holes. */
    if (stopped && has_cache && !(flags & WEIR_NO_MEMBARRIER) && sizeof(void *) == 8)
        CHECK(msync(blocks[BLOCKS / 6], BLOCK, MS_ASYNC) && errno == ENOMEM);
    CHECK_EQ(weir_heap_destroy(heap), 0);
    return stopped;
}

static void a_trim_unmaps_no_block_that_is_being_measured(void) {
    /* A heap that wipes has no windows. The last round is for a thread with no cache. */
    static const unsigned flags[] = {0, WEIR_NO_MEMBARRIER, WEIR_WIPE, 0};
    worker_start(&rival);
    for (size_t i = 0; i < LENGTH(flags); i++) {
        for (preempt_at = 1; measure_a_block_as_its_chunk_goes(flags[i], i + 1 < LENGTH(flags));)
            preempt_at++;
        CHECK(preempt_at > 5);
    }
    worker_stop(&rival);
}

static void *measure_with_an_inherited_row(void *stopped) {
    use_once(pool); /* which gives it the id, and with that the row */
    meter = (struct meter){.on_block = trim_meanwhile};
    CHECK_EQ(weir_usable_size(heap, blocks[BLOCKS / 2]), 0);
    meter.on_block = NULL;
    *(bool *)stopped = meter.blocks >= preempt_at;
    return NULL;
}

/* A trim closes the cache of a thread that has exited. The next thread with its id finds a cell
 * that was once in use, but at which no trim looks. */
static void a_trim_unmaps_no_block_that_an_heir_is_measuring(void) {
    pool = CREATE(.capacity = CAPACITY);
    worker_start(&rival);
    bool stopped = true;
    for (preempt_at = 1; stopped; preempt_at++) {
        CHECK((heap = weir_heap_create(&(weir_heap_config){0})));
        worker_call(&rival, fill_and_free, NULL);
        on_threads(1, fill_and_free, NULL);
        weir_heap_trim(heap, 0);
        worker_call(&rival, fill_and_free, NULL);
        on_threads(1, measure_with_an_inherited_row, &stopped);
        CHECK_EQ(weir_heap_destroy(heap), 0);
    }
    CHECK(preempt_at > 5);
    worker_stop(&rival);
    destroy(pool);
}

static struct worker forker;

static void *fork_and_wait(void *unused) {
    pid_t child = fork();
    if (!child)
        _exit(0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
    return unused;
}

static void fork_meanwhile(void) {
    if (meter.blocks == preempt_at && !meter.locks_held)
        worker_call(&forker, fork_and_wait, NULL);
}

/* Nobody may call a pool that is being destroyed, but anybody may fork, which empties its caches.
 */
static void a_fork_does_not_make_a_destroy_find_a_leak(void) {
    worker_start(&forker);
    for (preempt_at = 1; preempt_at == 1 || meter.blocks >= preempt_at; preempt_at++) {
        use_once(pool = CREATE(.capacity = CAPACITY));
        meter = (struct meter){.on_block = fork_meanwhile};
        destroy(pool);
        meter.on_block = NULL;
    }
    for (preempt_at = 1; preempt_at == 1 || meter.blocks >= preempt_at; preempt_at++) {
        weir_bufpool *buffers = weir_bufpool_create(&(weir_bufpool_config){.budget = 64 * KIB});
        weir_buf buf;
        CHECK(buffers && !weir_buf_acquire(buffers, 1, &buf));
        weir_buf_release(&buf);
        meter = (struct meter){.on_block = fork_meanwhile};
        CHECK_EQ(weir_bufpool_destroy(buffers), 0);
        meter.on_block = NULL;
    }
    worker_stop(&forker);
}

static void *trim_in_a_child(void *unused) {
    pid_t child = fork();
    if (!child) {
        weir_heap_trim(heap, 0);
        /* 32-bit systems make no holes. */
        _exit(sizeof(void *) == 8 && !msync(blocks[BLOCKS / 6], BLOCK, MS_ASYNC));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    return unused;
}

static void fork_and_trim_meanwhile(void) {
    if (meter.blocks == preempt_at && !meter.locks_held)
        worker_call(&forker, trim_in_a_child, NULL);
}

/* This thread has no cache, and so counts itself as a reader of the whole class. */
static void a_child_does_not_keep_chunks_for_a_reader_that_it_lacks(void) {
    worker_start(&forker);
    CHECK((heap = weir_heap_create(&(weir_heap_config){0})));
    worker_call(&forker, fill_and_free, NULL);
    for (preempt_at = 1; preempt_at == 1 || meter.blocks >= preempt_at; preempt_at++) {
        meter = (struct meter){.on_block = fork_and_trim_meanwhile};
        CHECK_EQ(weir_usable_size(heap, blocks[BLOCKS / 2]), 0);
        meter.on_block = NULL;
    }
    CHECK(preempt_at > 5);
    CHECK_EQ(weir_heap_destroy(heap), 0);
    worker_stop(&forker);
}

MAIN(CASE(a_trim_unmaps_no_block_that_is_being_measured),
     CASE(a_child_does_not_keep_chunks_for_a_reader_that_it_lacks),
     CASE(a_trim_unmaps_no_block_that_an_heir_is_measuring),
     CASE(a_trim_may_come_in_the_middle_of_a_claim_or_a_walk),
     CASE(a_fork_does_not_make_a_destroy_find_a_leak),
     CASE(a_drain_does_not_wait_for_a_thread_in_a_hit), CASE(a_real_time_drain_lets_the_owner_run))
