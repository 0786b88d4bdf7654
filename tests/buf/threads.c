/* Buffers and the budget under real concurrency. Free of Criterion, so that it runs under TSan. */
#include "buffers.h"
#include <sched.h>
#include <sys/socket.h>
#include <weir/account.h>

#define THREADS 4

/* Each thread holds at most one block of the largest class, and the budget has one for each: any
 * ENOBUFS is false. The classes' caches keep filling the budget, so they keep being drained. */
static void *never_short(void *pool) {
    for (size_t turn = 0; turn < 60000; turn++) {
        weir_buf buf = take(pool, (size_t)1024 >> turn / 50 % 3);
        check_unshared(buf.data);
        if (turn % 1000 == 0)
            CHECK(bytes_of(pool).bytes_built <= THREADS * 1024);
        weir_buf_release(&buf);
    }
    return NULL;
}

enum { MANY = 600, LARGE = MANY * 256 };

/* As above, but a large block needs the room of more small ones than a step unbuilds. */
static void *never_short_in_steps(void *pool) {
    weir_buf bufs[MANY];
    for (size_t turn = 0; turn < 40; turn++) {
        size_t count = turn % 2 ? 1 : MANY;
        for (size_t i = 0; i < count; i++)
            check_unshared((bufs[i] = take(pool, LARGE / count)).data);
        for (size_t i = 0; i < count; i++)
            weir_buf_release(&bufs[i]);
        if (turn % 10 == 0)
            weir_bufpool_trim(pool, LARGE);
    }
    return NULL;
}

static atomic_uint arrivals;
static atomic_bool large_done;

/* The first to come needs the whole budget again and again. The others never leave it free. */
static void *large_or_small(void *pool) {
    weir_buf held = {0}, next;
    if (arrivals++ % THREADS == 0) {
        for (int turn = 0; turn < 20; turn++, sched_yield()) {
            CHECK_EQ(weir_buf_acquire_timed(pool, 4096, WEIR_FOREVER, &next), 0);
            weir_buf_release(&next);
        }
        large_done = true;
    }
    for (; !large_done; held = next) {
        if (weir_buf_acquire(pool, 256, &next))
            sched_yield();
        weir_buf_release(&held);
    }
    weir_buf_release(&held);
    return NULL;
}

static void post(weir_waiter *waiter, void *object, int error) {
    CHECK(!object && !error);
    sem_post(waiter->context);
}

static weir_buf take_when_told(weir_bufpool *pool, size_t size) {
    sem_t told;
    sem_init(&told, 0, 0);
    weir_waiter waiter = {.ready = post, .context = &told};
    weir_buf buf;
    while (weir_buf_acquire(pool, size, &buf))
        if (weir_bufpool_notify(pool, size, &waiter) == EINPROGRESS)
            AWAIT(!sem_wait(&told));
    sem_destroy(&told);
    return buf;
}

static atomic_size_t bytes_held;

/* More threads than the budget has room for. A lost wake-up hangs. */
static void *often_short(void *pool) {
    for (size_t turn = 0; turn < 300; turn++) {
        size_t size = (size_t)1024 >> turn % 3;
        weir_buf buf;
        if (turn % 2)
            buf = take_when_told(pool, size);
        else
            CHECK_EQ(weir_buf_acquire_timed(pool, size, WEIR_FOREVER, &buf), 0);
        CHECK(atomic_fetch_add(&bytes_held, size) + size <= 1024);
        if (turn % 16 == 0)
            sched_yield();
        check_unshared(buf.data);
        bytes_held -= size;
        weir_buf_release(&buf);
    }
    return NULL;
}

struct asker {
    weir_waiter waiter;
    weir_bufpool *pool;
    weir_buf buf;
    atomic_bool cancelled;
};

/* Spends the room that it is told of, and asks again, so that a cancel meets it in every state. */
static void spend_and_ask_again(weir_waiter *waiter, void *object, int error) {
    struct asker *asker = waiter->context;
    CHECK(!object && !error && !asker->cancelled);
    asker->buf = take(asker->pool, 1024);
    CHECK_EQ(weir_bufpool_notify(asker->pool, 1024, waiter), EINPROGRESS);
}

static void *release_until_cancelled(void *argument) {
    struct asker *asker = argument;
    while (asker->buf.data) {
        weir_buf buf = asker->buf;
        asker->buf = (weir_buf){0};
        weir_buf_release(&buf);
    }
    return NULL;
}

static void a_cancel_that_returns_true_is_final(void) {
    struct asker asker = {.pool = BUFPOOL(.budget = 1024)};
    asker.waiter = (weir_waiter){.ready = spend_and_ask_again, .context = &asker};
    for (int turn = 0; turn < 200; turn++) {
        asker.cancelled = false;
        asker.buf = take(asker.pool, 1024);
        CHECK_EQ(weir_bufpool_notify(asker.pool, 1024, &asker.waiter), EINPROGRESS);
        pthread_t thread = thread_start(release_until_cancelled, &asker);
        sched_yield();
        while (!weir_waiter_cancel(&asker.waiter))
            continue;
        asker.cancelled = true;
        thread_join(thread);
        CHECK_EQ(bytes_of(asker.pool).waiters, 0);
    }
    destroy_bufpool(asker.pool);
}

static void *slice_often(void *shared) {
    for (int turn = 0; turn < 20000; turn++) {
        weir_buf slice = slice_of(shared, 1, 1);
        CHECK_EQ(slice.data[0], 7);
        weir_buf_release(&slice);
    }
    return NULL;
}

static void *clear_chain(void *chain) {
    weir_chain_consume(chain, 1);
    weir_chain_clear(chain);
    return NULL;
}

/* No room ever comes: the chain can go on only in its own block. A lost wake-up hangs. */
static void a_chain_hears_when_another_thread_leaves_its_block(void) {
    static const char bytes[256];
    weir_bufpool *pool = BUFPOOL(.budget = sizeof bytes);
    weir_account *account = weir_account_open(pool, &(weir_account_config){0});
    sem_t told;
    sem_init(&told, 0, 0);
    weir_waiter waiter = {.ready = post, .context = &told};
    weir_chain input, output = {0};
    weir_chain_init_account(&input, account);
    for (int turn = 0; turn < 500; turn++) {
        CHECK(!weir_chain_add(&input, bytes, 256) && !weir_chain_move(&output, &input, 255));
        pthread_t thread = thread_start(clear_chain, &output);
        while (weir_chain_add(&input, bytes, 255))
            if (weir_account_notify(account, 1, &waiter) == EINPROGRESS)
                AWAIT(!sem_wait(&told));
        weir_chain_clear(&input);
        thread_join(thread);
    }
    sem_destroy(&told);
    weir_account_close(account);
    destroy_bufpool(pool);
}

static int silent_pipe[2];

/* It asks for more blocks than a chain can list without the heap. */
static void *read_for_ever(void *pool) {
    weir_chain chain = chain_on(pool);
    size_t n;
    weir_chain_read(&chain, silent_pipe[0], SIZE_MAX, &n);
    return NULL;
}

/* An empty chain need not be cleared, so ASan must find no leak at exit. */
static void cancel_a_read(void) {
    weir_bufpool *pool = BUFPOOL(CLASSES(256));
    CHECK(!pipe(silent_pipe));
    pthread_t thread = thread_start(read_for_ever, pool);
    pthread_cancel(thread);
    CHECK(thread_join(thread) == PTHREAD_CANCELED);
    destroy_bufpool(pool);
}

static void run_all(unsigned flags) {
    weir_bufpool *pool = BUFPOOL(CLASSES(256, 512, 1024), .budget = THREADS * 1024, .flags = flags);
    on_threads(THREADS, never_short, pool);
    weir_buf shared = take(pool, 2);
    shared.data[1] = 7;
    on_threads(THREADS, slice_often, &shared);
    CHECK_EQ(weir_buf_tailroom(&shared), 254);
    weir_buf_release(&shared);
    destroy_bufpool(pool);

    pool = BUFPOOL(.budget = 1024, .resume_bytes = 768, .flags = flags);
    on_threads(THREADS, often_short, pool);
    destroy_bufpool(pool);

    pool = BUFPOOL(CLASSES(256, LARGE), .budget = THREADS * LARGE, .flags = flags);
    on_threads(THREADS, never_short_in_steps, pool);
    destroy_bufpool(pool);

    pool = BUFPOOL(.budget = 4096, .flags = flags);
    large_done = false;
    on_threads(THREADS, large_or_small, pool);
    destroy_bufpool(pool);
}

static void *close_account(void *account) {
    weir_account_close(account);
    return NULL;
}

static void pieces_are_passed_on_while_the_account_closes(void) {
    weir_bufpool *pool = BUFPOOL(0); /* whose on_misuse aborts */
    for (int round = 0; round < 60; round++) {
        weir_account *account = weir_account_open(pool, &(weir_account_config){0});
        weir_chain input = chain_on(pool), output;
        weir_chain_init_account(&output, account);
        CHECK_EQ(weir_chain_add(&output, "x", 1), 0);
        pthread_t closer = thread_start(close_account, account);
        weir_buf buf = take(pool, 1);
        for (int i = 0; i < 300; i++) {
            weir_buf slice = slice_of(&buf, 0, 1);
            append_text(&input, pool, "y");
            int error = round % 3 == 0   ? weir_chain_move(&output, &input, 1)
                        : round % 3 == 1 ? weir_chain_append(&output, &slice)
                                         : weir_chain_share(&output, &input, 0, 1);
            CHECK(!error || (round % 3 == 2 && error == ENOBUFS));
            weir_buf_release(&slice);
        }
        thread_join(closer);
        weir_buf_release(&buf);
        weir_chain_clear(&input);
        weir_chain_clear(&output);
        CHECK_EQ(bytes_of(pool).accounts, 0);
    }
    destroy_bufpool(pool);
}

enum { DATAGRAMS = 2000, LONG_DATAGRAM = 1000 };

static int datagrams[2];
static _Atomic size_t datagrams_read;

/* Its limit lets it take a long one only on every other try, and it is always short of `max`. */
static void *read_datagrams(void *pool) {
    weir_account *account = weir_account_open(pool, &(weir_account_config){.limit = 1024});
    weir_chain chain;
    weir_chain_init_account(&chain, account);
    for (size_t turn = 0, n = 1, charge; n; turn++) {
        CHECK_EQ(weir_account_charge(account, charge = turn % 2 * 512), 0);
        int error = weir_chain_read(&chain, datagrams[0], 4096, &n);
        CHECK(error ? error == ENOBUFS : n <= 1 || n == LONG_DATAGRAM);
        datagrams_read += n > 0;
        n += error != 0;
        weir_chain_clear(&chain);
        CHECK_EQ(weir_account_uncharge(account, charge), 0);
    }
    weir_account_close(account);
    return NULL;
}

static void blocked_readers_that_are_short_of_room_lose_no_datagram(void) {
    static const char bytes[LONG_DATAGRAM];
    weir_bufpool *pool = BUFPOOL(0);
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, datagrams));
    pthread_t readers[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        readers[i] = thread_start(read_datagrams, pool);
    for (size_t i = 0; i < DATAGRAMS; i++)
        CHECK(write(datagrams[1], bytes, i % 2 ? 1 : sizeof bytes) > 0);
    CHECK(!shutdown(datagrams[0], SHUT_RD));
    for (size_t i = 0; i < THREADS; i++)
        thread_join(readers[i]);
    CHECK_EQ(datagrams_read, DATAGRAMS);
    destroy_bufpool(pool);
}

int main(void) {
    blocked_readers_that_are_short_of_room_lose_no_datagram();
    pieces_are_passed_on_while_the_account_closes();
    cancel_a_read();
    a_cancel_that_returns_true_is_final();
    a_chain_hears_when_another_thread_leaves_its_block();
    run_all(0);
    run_all(WEIR_NO_MEMBARRIER);
    return 0;
}
