/* Buffers and the budget under real concurrency. Free of Criterion, so that it runs under TSan. */
#include "buffers.h"
#include <sched.h>

#define THREADS 4

/* Each thread holds at most one block of the largest class, and the budget has one for each: any
 * ENOBUFS is false. The classes' caches keep filling the budget, so the pool keeps turning tight.
 */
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

static void *slice_often(void *shared) {
    for (int turn = 0; turn < 20000; turn++) {
        weir_buf slice = slice_of(shared, 1, 1);
        CHECK_EQ(slice.data[0], 7);
        weir_buf_release(&slice);
    }
    return NULL;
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
}

int main(void) {
    cancel_a_read();
    run_all(0);
    run_all(WEIR_NO_MEMBARRIER);
    return 0;
}
