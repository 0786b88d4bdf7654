/* A user's program, built with a sanitizer or run under Valgrind, against the stock library.
 * Its argument names a mistake that the tool must report, or is "clean". */
#include "buffers.h"
#include <sys/wait.h>

static weir_bufpool *pool;
static atomic_int stage;

/* Relaxed, so that only the library can tell TSan of an ordering. */
static void reach_stage(int next) {
    atomic_store_explicit(&stage, next, memory_order_relaxed);
}

static void await_stage(int wanted) {
    AWAIT(atomic_load_explicit(&stage, memory_order_relaxed) == wanted);
}

static void *read_and_release(void *argument) {
    weir_buf *slice = argument;
    (void)*(volatile unsigned char *)slice->data;
    weir_buf_release(slice);
    reach_stage(1);
    return NULL;
}

/* Writes to a block that another thread has read: when it is the sole holder, or the next one. */
static void write_after_reader(bool reacquire) {
    weir_buf buf = take(pool, 100), slice = slice_of(&buf, 0, 1);
    reach_stage(0);
    pthread_t thread = thread_start(read_and_release, &slice);
    await_stage(1);
    if (reacquire) {
        weir_buf_release(&buf);
        buf = take(pool, 100);
    }
    CHECK(reacquire || !weir_buf_grow_front(&buf, 3));
    memset(buf.data, 1, buf.len);
    weir_buf_release(&buf);
    thread_join(thread);
}

/* TSan can follow only 64 locks that are held at once. */
static void fork_with_many_pools(void) {
    enum { POOLS = 70 };

    weir_bufpool *pools[POOLS];
    for (size_t i = 0; i < POOLS; i++) {
        pools[i] = BUFPOOL(.budget = 256);
        CHECK_EQ(room_for(pools[i], 256), 1);
    }
    int status;
    pid_t child = fork();
    if (!child)
        _exit(room_for(pools[0], 256) != 1);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    for (size_t i = 0; i < POOLS; i++)
        destroy_bufpool(pools[i]);
}

static void clean(void) {
    static const char bytes[3000];
    fork_with_many_pools();
    for (int turn = 0; turn < 2; turn++) { /* with room to spare, then after a shortage */
        write_after_reader(false);
        write_after_reader(true);
        weir_chain chain = chain_on(pool);
        CHECK_EQ(weir_chain_add(&chain, bytes, sizeof bytes), 0);
        check_bytes(&chain, bytes, sizeof bytes);
        weir_chain_clear(&chain);
        CHECK(room_for(pool, 4096) && room_for(pool, 100));
    }
    weir_bufpool_trim(pool, 0);
    /* The only pointer to this lies in a buffer when the program exits: not a leak. */
    void *heap = malloc(1);
    static weir_buf kept;
    kept = take(pool, sizeof heap);
    memcpy(kept.data, &heap, sizeof heap);
}

static void *bug_write_shared(void *argument) {
    *(volatile unsigned char *)((weir_buf *)argument)->data = 1;
    reach_stage(1);
    return NULL;
}

static void race(void) {
    weir_buf buf = take(pool, 100), slice = slice_of(&buf, 0, 1);
    pthread_t thread = thread_start(bug_write_shared, &slice);
    await_stage(1);
    bug_write_shared(&buf);
    thread_join(thread);
}

static void bug_touch_outside(const char *mistake) {
    if (!strcmp(mistake, "use_after_a_drain"))
        room_for(pool, 100);
    weir_buf buf = take(pool, 4096), neighbour = take(pool, 4096);
    volatile unsigned char *data = buf.data;
    if (strcmp(mistake, "overrun") != 0)
        weir_buf_release(&buf);
    data[buf.len] = 1;
    weir_buf_release(&neighbour);
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    pool = BUFPOOL(CLASSES(100, 4096), .headroom = 3, .budget = 16 * KIB);
    if (!strcmp(argv[1], "clean"))
        clean();
    else if (!strcmp(argv[1], "race"))
        race();
    else
        bug_touch_outside(argv[1]);
    return 0;
}
