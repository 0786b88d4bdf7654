/* A buffer pool's changes between open and tight, seen by wrapping calls in the static library. */
#include "buffers.h"

int __real_weir_release(weir_pool *pool, void *object);
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);

static weir_bufpool *bufpool;
static struct request *request_during_release;
static size_t locks;

int __wrap_weir_release(weir_pool *pool, void *object) {
    struct request *request = request_during_release;
    request_during_release = NULL;
    if (request)
        CHECK_EQ(weir_bufpool_notify(bufpool, 1024, &request->waiter), EINPROGRESS);
    return __real_weir_release(pool, object);
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex) {
    locks++;
    return __real_pthread_mutex_trylock(mutex);
}

/* The release has seen the pool open, and caches its block only after the sweep. */
static void a_release_that_the_sweep_missed_still_wakes_a_waiter(void) {
    struct request request;
    request_init(&request);
    weir_buf buf = take(bufpool, 256);
    request_during_release = &request;
    weir_buf_release(&buf);
    CHECK_EQ(request.answers, 1);
    CHECK_EQ(room_for(bufpool, 1024), 1);
}

static size_t locks_for(size_t buffers) {
    locks = 0;
    for (size_t i = 0; i < buffers; i++) {
        weir_buf buf = take(bufpool, 1024);
        weir_buf_release(&buf);
    }
    return locks;
}

static void a_pool_that_has_calmed_down_takes_no_lock(void) {
    CHECK(locks_for(100) >= 100);
    locks_for(20000);
    CHECK_EQ(locks_for(20000), 0);
    CHECK_EQ(bytes_of(bufpool).bytes_built, 1024);
}

int main(void) {
    for (unsigned flags = 0; flags <= WEIR_NO_MEMBARRIER; flags += WEIR_NO_MEMBARRIER) {
        bufpool = BUFPOOL(.budget = 1024, .flags = flags);
        a_release_that_the_sweep_missed_still_wakes_a_waiter();
        a_pool_that_has_calmed_down_takes_no_lock();
        destroy_bufpool(bufpool);
    }
    return 0;
}
