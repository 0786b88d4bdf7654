/* Fibers that move between threads. Built in one piece with the library, with LTO, which would let
 * a compiler keep the address of a thread-local variable across a switch. A fiber would then use
 * the cache of the thread that it has left. */
#include "pools.h"
#include <ucontext.h>
#include <weir/heap.h>

enum { THREADS = 2, ROUNDS = 300, CAPACITY = 4096 };

static weir_pool *pool;
static weir_heap *heap;
static pthread_barrier_t turn;

static struct fiber {
    ucontext_t context, *thread;
    _Alignas(16) char stack[256 * KIB];
} fibers[THREADS];

static void *acquire_without_errno(void) {
    void *object;
    CHECK_EQ(weir_acquire_timed(pool, 0, &object), 0);
    return object;
}

/* Returns the block that is then on top of the thread's cache. */
static void *warm_the_heap(void) {
    void *block = NULL;
    for (int i = 0; i < 2000; i++) {
        CHECK((block = weir_alloc(heap, 64)));
        CHECK_EQ(weir_free(heap, block), 0);
    }
    return block;
}

/* Flattened, to inline all that the library allows. */
__attribute__((flatten)) static void run_fiber(int index) {
    struct fiber *self = &fibers[index];
    for (void *carried = NULL, *last_warm = NULL, *last_block = NULL;;) {
        release(pool, carried);
        carried = acquire_without_errno();
        void *warm = NULL;
        for (int i = 0; i < 2000; i++) {
            CHECK((warm = weir_acquire(pool)));
            check_unshared(warm);
            release(pool, warm);
        }
        /* What this fiber released last lies in the cache of the thread that it has left. */
        CHECK(warm != last_warm);
        last_warm = warm;
        void *block = warm_the_heap();
        CHECK(block != last_block);
        last_block = block;
        swapcontext(&self->context, self->thread);
    }
}

static void *run_thread(void *unused) {
    static atomic_int started;
    int number = started++;
    /* One at a time, or a thread might find the pool locked and begin without a cache. */
    for (int i = 0; i < THREADS; i++) {
        if (i == number) {
            use_once(pool);
            warm_the_heap();
        }
        pthread_barrier_wait(&turn);
    }
    for (int round = 0; round < ROUNDS; round++) {
        ucontext_t here;
        struct fiber *fiber = &fibers[(number + round) % THREADS];
        fiber->thread = &here;
        swapcontext(&here, &fiber->context);
        fiber->thread = NULL;
        pthread_barrier_wait(&turn);
    }
    return unused;
}

int main(void) {
    pool = CREATE(.initial = CAPACITY, .capacity = CAPACITY);
    CHECK((heap = weir_heap_create(&(weir_heap_config){0})));
    pthread_barrier_init(&turn, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        getcontext(&fibers[i].context);
        fibers[i].context.uc_stack =
            (stack_t){.ss_sp = fibers[i].stack, .ss_size = sizeof fibers[i].stack};
        makecontext(&fibers[i].context, (void (*)(void))run_fiber, 1, i);
    }
    on_threads(THREADS, run_thread, NULL);
    CHECK_EQ(weir_release_all(pool), THREADS);
    check_room(pool, CAPACITY);
    destroy(pool);
    CHECK_EQ(weir_heap_destroy(heap), 0);
}
