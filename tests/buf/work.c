/* What a buffer pool's calls do under its lock and ask of the system, seen by wrapping calls in the
 * static library. */
#include "../../src/buf/bufpool.h"
#include "cases.h"
#include "metric.h"
#include "waiters.h"
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);
void __real_weir__pool_discard_aside(weir_pool *pool, struct slot_list *aside, size_t n);
size_t __real_weir__pool_set_aside_free(weir_pool *pool, struct slot_list *aside, size_t most);
void __real_weir__pool_set_aside(weir_pool *pool, struct slot_list *aside, void *object);
int __real_madvise(void *start, size_t size, int advice);
int __real_mprotect(void *start, size_t size, int protection);
void *__real_mmap64(void *start, size_t size, int protection, int flags, int file, int64_t offset);

static weir_bufpool *bufpool;
static struct worker neighbour;

/* Of the calling thread. */
static _Thread_local size_t unlocks, budget_unlocks, system_calls, work_in_a_step, longest_step;
static _Thread_local void *(*at_unlock)(void *), *(*at_give_back)(void *); /* for the neighbour */

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) {
    int error = __real_pthread_mutex_unlock(mutex);
    unlocks++;
    if (bufpool && mutex == &bufpool->budget.arbiter.lock.mutex) {
        budget_unlocks++;
        longest_step = max_size(longest_step, work_in_a_step);
        work_in_a_step = 0;
        if (at_unlock)
            worker_call(&neighbour, at_unlock, NULL);
    }
    return error;
}

void __wrap_weir__pool_discard_aside(weir_pool *pool, struct slot_list *aside, size_t n) {
    work_in_a_step += n;
    __real_weir__pool_discard_aside(pool, aside, n);
}

size_t __wrap_weir__pool_set_aside_free(weir_pool *pool, struct slot_list *aside, size_t most) {
    size_t n = __real_weir__pool_set_aside_free(pool, aside, most);
    work_in_a_step += n;
    return n;
}

void __wrap_weir__pool_set_aside(weir_pool *pool, struct slot_list *aside, void *object) {
    work_in_a_step++;
    __real_weir__pool_set_aside(pool, aside, object);
}

void *__real_weir__os_alloc(size_t size, size_t alignment);
void __real_weir__os_free(void *block);

static bool watches_allocator;
static size_t allocator_calls;

static void note_allocator_call(void) {
    if (!watches_allocator)
        return;
    allocator_calls++;
    CHECK(!pthread_mutex_trylock(&bufpool->budget.arbiter.lock.mutex));
    __real_pthread_mutex_unlock(&bufpool->budget.arbiter.lock.mutex);
}

void *__wrap_weir__os_alloc(size_t size, size_t alignment) {
    note_allocator_call();
    return __real_weir__os_alloc(size, alignment);
}

void __wrap_weir__os_free(void *block) {
    note_allocator_call();
    __real_weir__os_free(block);
}

static void note_system_call(bool gives_back) {
    system_calls++;
    if (gives_back && at_give_back)
        worker_call(&neighbour, at_give_back, NULL);
}

int __wrap_madvise(void *start, size_t size, int advice) {
    note_system_call(advice == MADV_DONTNEED);
    return __real_madvise(start, size, advice);
}

int __wrap_mprotect(void *start, size_t size, int protection) {
    note_system_call(false);
    return __real_mprotect(start, size, protection);
}

void *__wrap_mmap64(void *start, size_t size, int protection, int flags, int file, int64_t offset) {
    note_system_call(flags & MAP_FIXED && !(protection & PROT_WRITE));
    return __real_mmap64(start, size, protection, flags, file, offset);
}

/* Holds `bytes` in buffers of one size, and releases them. */
static void use(size_t bytes, size_t size) {
    static weir_buf bufs[4096];
    for (size_t i = 0; i < bytes / size; i++)
        bufs[i] = take(bufpool, size);
    for (size_t i = 0; i < bytes / size; i++)
        weir_buf_release(&bufs[i]);
}

static size_t unlocks_for(size_t buffers) {
    unlocks = 0;
    while (buffers--)
        use(1024, 1024);
    return unlocks;
}

static void a_pool_that_has_calmed_down_takes_no_lock(void) {
    for (unsigned flags = 0; flags <= WEIR_NO_MEMBARRIER; flags += WEIR_NO_MEMBARRIER) {
        bufpool = BUFPOOL(.budget = 2048, .flags = flags);
        weir_buf held = take(bufpool, 1024);
        struct request request;
        ask(&request, bufpool, 2048);
        CHECK(unlocks_for(10) >= 10);
        weir_buf_release(&held);
        CHECK_EQ(request.answers, 1);
        CHECK(unlocks_for(20000) < 20);
        CHECK_EQ(unlocks_for(20000), 0);
        destroy_bufpool(bufpool);
    }
}

/* Five classes' free blocks do not fit, so some must change class in every round. */
static void a_load_that_moves_between_classes_makes_no_system_call(void) {
    bufpool = BUFPOOL(.budget = 4 * MIB);
    for (size_t round = 0; round < 20; round++) {
        system_calls = budget_unlocks = 0;
        for (size_t size = 4 * KIB; size <= 64 * KIB; size *= 2)
            use(MIB, size);
        CHECK(round < 10 || (!system_calls && budget_unlocks <= 16 + 32));
    }
    destroy_bufpool(bufpool);
}

static void long_work_goes_in_steps(void) {
    bufpool = BUFPOOL(CLASSES(256, MIB), .budget = MIB);
    use(MIB, 256);
    use(MIB, MIB);
    use(MIB, 256);
    CHECK_EQ(weir_bufpool_notify(bufpool, MIB, &(weir_waiter){.ready = request_ready}), 0);
    use(MIB, 256);
    CHECK_EQ(weir_bufpool_trim(bufpool, 0), MIB);
    CHECK(longest_step >= 256 && longest_step <= 1024); /* of 4,096 or twice that */

    static struct request requests[4096];
    weir_buf all = take(bufpool, MIB);
    for (size_t i = 0; i < LENGTH(requests); i++)
        ask(&requests[i], bufpool, 256);
    budget_unlocks = 0;
    weir_buf_release(&all);
    CHECK(budget_unlocks >= LENGTH(requests) / 256 && requests[LENGTH(requests) - 1].answers);
    destroy_bufpool(bufpool);
}

static size_t visits;

/* It would never return if the thread that waits for it had the lock. */
static void *take_the_lock(void *unused) {
    visits++;
    budget_unlocks = 0;
    CHECK_EQ(weir_bufpool_notify(bufpool, 1, &(weir_waiter){.ready = request_ready}), 0);
    CHECK(budget_unlocks);
    return unused;
}

static void pages_are_given_back_without_the_lock(void) {
    bufpool = BUFPOOL(CLASSES(256, 4096, 64 * KIB), .budget = 4 * MIB + 256);
    worker_start(&neighbour);
    use(4 * MIB, 4096);
    at_give_back = take_the_lock;
    use(4 * MIB, 64 * KIB);
    CHECK(visits);
    visits = 0;
    CHECK_EQ(weir_bufpool_trim(bufpool, 0), 4 * MIB);
    CHECK(visits);
    at_give_back = NULL;
    worker_stop(&neighbour);
    destroy_bufpool(bufpool);
}

enum { CROWD = 4096 };

static char *crowd; /* waiters, each on a page of its own */
static size_t page_size;
static volatile size_t pages_touched;

static void count_a_touch(int signal, siginfo_t *fault, void *context) {
    (void)signal, (void)context;
    size_t offset = (size_t)((char *)fault->si_addr - crowd);
    CHECK(offset < CROWD * page_size);
    CHECK(!mprotect(crowd + offset / page_size * page_size, page_size, PROT_READ | PROT_WRITE));
    pages_touched++;
}

static struct request *in_crowd(size_t index) {
    return (struct request *)(void *)(crowd + index * page_size);
}

/* The one in the middle wants 256 bytes, and each of the others a different, larger amount. */
static void touches_few_of_a_crowd(bool within_a_limit) {
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    crowd =
        mmap(NULL, CROWD * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(crowd != MAP_FAILED);
    bufpool = BUFPOOL(CLASSES(256), .budget = within_a_limit ? 8 * MIB : 4 * MIB);
    weir_account *tenant = weir_account_open(bufpool, &(weir_account_config){.limit = 4 * MIB});
    CHECK(tenant && !weir_account_charge(tenant, 4 * MIB));
    for (size_t i = 0; i < CROWD; i++) {
        weir_waiter *waiter = &in_crowd(i)->waiter;
        size_t size = i == CROWD / 2 ? 256 : 512 + 256 * i;
        request_init(in_crowd(i));
        CHECK_EQ(within_a_limit ? weir_account_notify(tenant, size, waiter)
                                : weir_bufpool_notify(bufpool, size, waiter),
                 EINPROGRESS);
    }
    struct sigaction action = {.sa_sigaction = count_a_touch, .sa_flags = SA_SIGINFO};
    CHECK(!sigaction(SIGSEGV, &action, NULL) && !mprotect(crowd, CROWD * page_size, PROT_NONE));
    CHECK(!weir_account_uncharge(tenant, 256) && in_crowd(CROWD / 2)->answers == 1);
    CHECK(pages_touched > 1 && pages_touched < CROWD / 64);
    CHECK(!mprotect(crowd, CROWD * page_size, PROT_READ | PROT_WRITE));
    CHECK_EQ(bytes_of(bufpool).waiters, CROWD - 1);
    CHECK_EQ(weir_bufpool_destroy(bufpool), 0);
}

static void a_release_touches_few_of_the_budgets_waiters(void) {
    touches_few_of_a_crowd(false);
}

static void a_release_touches_few_of_an_accounts_waiters(void) {
    touches_few_of_a_crowd(true);
}

/* The closed ones lie on pages that cannot be touched. */
static void a_walk_over_the_accounts_passes_by_those_that_have_gone(void) {
    enum { COUNT = 4096 };

    static weir_account *accounts[COUNT];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    bufpool = BUFPOOL(.budget = MIB);
    for (size_t i = 0; i < COUNT; i++)
        CHECK((accounts[i] = weir_account_open(bufpool, &(weir_account_config){0})));
    for (size_t i = 1; i < COUNT; i++)
        weir_account_close(accounts[i]);
    void *middle = (void *)((uintptr_t)accounts[COUNT / 2] & -page);
    CHECK(!mprotect(middle, page, PROT_NONE));
    pid_t child = fork();
    if (!child)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
    CHECK(!mprotect(middle, page, PROT_READ | PROT_WRITE));
    weir_account_close(accounts[0]);
    destroy_bufpool(bufpool);
}

/* Builds more blocks than a step unbuilds, and leaves them free. */
static void *undo_a_step(void *unused) {
    CHECK(++visits < 100);
    CHECK_EQ(room_for(bufpool, 256), 4096);
    return unused;
}

static void a_large_acquire_ends_beside_a_busy_neighbour(void) {
    bufpool = BUFPOOL(CLASSES(256, MIB), .budget = MIB);
    worker_start(&neighbour);
    use(MIB, MIB);
    use(MIB, 256);
    at_unlock = undo_a_step;
    CHECK_EQ(weir_bufpool_notify(bufpool, MIB, &(weir_waiter){.ready = request_ready}), 0);
    at_unlock = NULL;
    CHECK(visits > 1);
    worker_stop(&neighbour);
    destroy_bufpool(bufpool);
}

static size_t most_held;

/* The child lacks only what the other thread holds, and can give all the rest back. */
static void *fork_and_count(void *unused) {
    visits++;
    pid_t child = fork();
    if (!child) {
        weir_bufpool_stats stats = bytes_of(bufpool);
        CHECK(stats.bytes_in_use <= most_held && !stats.waiters && !bufpool->budget.making_room);
        size_t room = stats.budget - stats.bytes_in_use;
        CHECK_EQ(room_for(bufpool, 256), room / 256);
        CHECK_EQ(room_for(bufpool, 256 * KIB), room / (256 * KIB));
        weir_bufpool_trim(bufpool, 0);
        CHECK_EQ(bytes_of(bufpool).bytes_built, stats.bytes_in_use);
        CHECK(bytes_of(bufpool).bytes_committed < stats.bytes_in_use + 128 * KIB);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return unused;
}

static void a_fork_at_any_unlock_leaves_a_whole_budget(void) {
    bufpool = BUFPOOL(CLASSES(256, 256 * KIB), .budget = 512 * KIB);
    worker_start(&neighbour);
    use(512 * KIB, 256);
    at_unlock = fork_and_count;
    most_held = 512 * KIB;
    weir_buf bufs[] = {take(bufpool, 256 * KIB), take(bufpool, 256 * KIB)}, none;
    struct request request;
    ask(&request, bufpool, 256);
    CHECK_EQ(weir_buf_acquire_timed(bufpool, 256, 1, &none), ETIMEDOUT);
    weir_buf_release(&bufs[0]);
    weir_buf_release(&bufs[1]);
    at_unlock = NULL;
    use(512 * KIB, 256);
    at_unlock = fork_and_count;
    most_held = 0;
    CHECK_EQ(weir_bufpool_trim(bufpool, 0), 512 * KIB);
    at_unlock = NULL;
    CHECK(visits > 20);
    worker_stop(&neighbour);
    destroy_bufpool(bufpool);
}

static void a_cancelled_wait_leaves_no_lock_behind(void) {
    bufpool = BUFPOOL(.budget = 4096);
    weir_account *account = weir_account_open(bufpool, &(weir_account_config){0});
    weir_buf held = take(bufpool, 2048);
    struct request request;
    request_init(&request);
    CHECK_EQ(weir_account_notify(account, 4096, &request.waiter), EINPROGRESS);
    CHECK(weir_waiter_cancel(&request.waiter));
    CHECK(unlocks_for(20000) < 20);
    weir_buf_release(&held);
    weir_account_close(account);
    destroy_bufpool(bufpool);
}

/* A fork's handler takes that lock, perhaps after the allocator's own handler has taken its. The
 * first round lets the pools grow their tables. */
static void accounts_allocate_and_free_without_the_lock(void) {
    bufpool = BUFPOOL(.budget = 4096);
    for (int round = 0; round < 2; round++, watches_allocator = true) {
        weir_account *tenant = weir_account_open(
            bufpool, &(weir_account_config){.name = "a name that takes the metrics a second try, "
                                                    "as it is longer than most",
                                            .limit = 256});
        weir_account *inner =
            weir_account_open(bufpool, &(weir_account_config){.name = "inner", .parent = tenant});
        weir_buf last;
        struct request request;
        request_init(&request);
        CHECK_EQ(weir_account_acquire(inner, 1, &last), 0);
        CHECK_EQ(weir_account_notify(inner, 1, &request.waiter), EINPROGRESS);
        CHECK(metric("\nweir_budget_waiters{") == 1);
        weir_account_close(inner);
        weir_account_close(tenant);
        weir_buf_release(&last);
    }
    watches_allocator = false;
    CHECK(allocator_calls >= 8 && !bytes_of(bufpool).accounts);
    destroy_bufpool(bufpool);
}

MAIN(CASE(accounts_allocate_and_free_without_the_lock),
     CASE(a_cancelled_wait_leaves_no_lock_behind), CASE(a_pool_that_has_calmed_down_takes_no_lock),
     CASE(a_load_that_moves_between_classes_makes_no_system_call), CASE(long_work_goes_in_steps),
     CASE(pages_are_given_back_without_the_lock),
     CASE(a_release_touches_few_of_the_budgets_waiters),
     CASE(a_walk_over_the_accounts_passes_by_those_that_have_gone),
     CASE(a_release_touches_few_of_an_accounts_waiters),
     CASE(a_large_acquire_ends_beside_a_busy_neighbour),
     CASE(a_fork_at_any_unlock_leaves_a_whole_budget))
