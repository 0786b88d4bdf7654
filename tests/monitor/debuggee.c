/* Stops for a debugger, with free objects in the caches of a sleeping thread and of its own. */
#include "pools.h"
#include <weir/buf.h>

weir_pool *jobs, *spent, *damaged;
weir_bufpool *buffers;

__attribute__((noinline)) void stop_here(void);

void stop_here(void) {
    __asm__ volatile("" ::: "memory");
}

int main(void) {
    jobs = CREATE(.name = "jobs", .object_size = 40, .initial = 500, .capacity = 1000);
    static struct worker worker;
    worker_start(&worker);
    worker_call(&worker, use_once, jobs);
    release(jobs, worker_call(&worker, acquire_on_thread, jobs));
    void *objects[7];
    CHECK_EQ(weir_acquire_many(jobs, objects, 7), 0);
    CHECK_EQ(weir_release_many(jobs, objects, 2), 0);

    spent = CREATE(.name = "a \"b\"\xff", .capacity = 1);
    acquire(spent);
    static struct request request;
    request_queue(&request, spent);

    buffers = weir_bufpool_create(&(weir_bufpool_config){.name = "net", .budget = 1 << 20});
    weir_buf held[3];
    for (int i = 0; i < 3; i++)
        CHECK_EQ(weir_buf_acquire(buffers, i ? 1000 : 200, &held[i]), 0);
    weir_buf_release(&held[2]);

    damaged = memset(malloc(64 * KIB), 0x5a, 64 * KIB);
    stop_here();
}
