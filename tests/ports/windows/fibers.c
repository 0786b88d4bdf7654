/* A fiber moves between two threads in the middle of one function. Each call that it makes must use
 * the cache of the thread that is running it then. */
#include "common.h"

#include <weir/heap.h>

enum { MOVES = 200, BLOCK = 100 };

static weir_pool *pool;
static weir_heap *heap;
static void *traveller;
static int moves;

static struct host {
    HANDLE turn;
    void *fiber;
    void *object, *block; /* the newest in its caches */
} hosts[2];

static void WINAPI travel(void *unused) {
    (void)unused;
    for (;;) {
        struct host *host = &hosts[moves++ % 2];
        void *object = weir_acquire(pool), *block = weir_alloc(heap, BLOCK);
        CHECK(object == host->object);
        CHECK(block == host->block);
        CHECK_EQ(weir_release(pool, object), 0);
        CHECK_EQ(weir_free(heap, block), 0);
        SwitchToFiber(host->fiber);
    }
}

static DWORD WINAPI run_host(void *argument) {
    struct host *self = argument, *other = &hosts[self == hosts];
    self->fiber = ConvertThreadToFiber(NULL);
    for (int turn = 0; turn < MOVES / 2; turn++) {
        await(self->turn);
        CHECK_EQ(weir_release(pool, self->object = weir_acquire(pool)), 0);
        CHECK_EQ(weir_free(heap, self->block = weir_alloc(heap, BLOCK)), 0);
        CHECK(self->object != other->object && self->block != other->block);
        SwitchToFiber(traveller);
        SetEvent(other->turn);
    }
    return 0;
}

int main(void) {
    pool = weir_create(&(weir_config){.object_size = 64});
    heap = weir_heap_create(&(weir_heap_config){0});
    traveller = CreateFiber(0, travel, NULL);
    CHECK(pool && heap && traveller);
    for (int i = 0; i < 1000; i++) /* a class's first blocks come from no cache */
        CHECK_EQ(weir_free(heap, weir_alloc(heap, BLOCK)), 0);
    hosts[0].turn = create_event();
    hosts[1].turn = create_event();
    HANDLE first = start_thread(run_host, &hosts[0]), second = start_thread(run_host, &hosts[1]);
    SetEvent(hosts[0].turn);
    join_thread(first);
    join_thread(second);
    CHECK_EQ(moves, MOVES);
    DeleteFiber(traveller);
    CHECK_EQ(weir_destroy(pool) + weir_heap_destroy(heap), 0);
    return 0;
}
