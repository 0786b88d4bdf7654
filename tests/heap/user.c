/* A user's program, built with a sanitizer or run under Valgrind, against the stock library.
 * Its argument names a mistake that the tool must report, or is "clean". */
#include "heaps.h"
#include <weir/account.h>

static weir_heap *heap;
static weir_account *account;
static atomic_int stage;

/* Relaxed, so that only the library can tell TSan of an ordering. */
static void await_other_thread(void) {
    AWAIT(atomic_load_explicit(&stage, memory_order_relaxed));
}

static void *use_and_free(void *unused) {
    static const size_t sizes[] = {24, 5000, 200 * KIB, 240 * KIB, 140 * KIB};
    char *block = NULL;
    for (size_t i = 0; i < LENGTH(sizes); i++)
        memset(block = weir_realloc(heap, block, sizes[i]), 1, sizes[i]);
    CHECK_EQ(weir_free(heap, block), 0);
    CHECK(heap_room_for(heap, 5000) && weir_heap_trim(heap, 4096));

    weir_buf buf;
    CHECK_EQ(weir_account_acquire(account, 100, &buf), 0);
    memset(buf.data, 1, buf.len);
    weir_buf_release(&buf);
    atomic_store_explicit(&stage, 1, memory_order_relaxed);
    return unused;
}

static void clean(void) {
    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){.budget = 256});
    account = weir_account_open(pool, &(weir_account_config){.name = "all", .guaranteed = 256});
    pthread_t thread = thread_start(use_and_free, NULL);
    await_other_thread();
    use_and_free(NULL);
    thread_join(thread);
    weir_account_close(account);
    CHECK_EQ(weir_bufpool_destroy(pool), 0);
    /* The only pointers to these lie in the heap when the program exits: not leaks. */
    static void **volatile kept[2];
    *(kept[0] = allocate(heap, 8)) = malloc(1);
    *(kept[1] = allocate(heap, 200 * KIB)) = malloc(1);
}

static void *bug_write(void *block) {
    *(volatile char *)block = 1;
    atomic_store_explicit(&stage, 1, memory_order_relaxed);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    heap = HEAP(.budget = 256 * KIB);
    char *block = allocate(heap, 64);
    if (!strcmp(argv[1], "clean")) {
        weir_free(heap, block);
        clean();
    } else if (!strcmp(argv[1], "race")) {
        pthread_t thread = thread_start(bug_write, block);
        await_other_thread();
        bug_write(block);
        thread_join(thread);
    } else if (!strcmp(argv[1], "overrun")) {
        allocate(heap, 64);
        bug_write(block + 64);
    } else if (!strcmp(argv[1], "large_use_after_free")) {
        weir_free(heap, block = allocate(heap, 200 * KIB));
        bug_write(block + 100 * KIB);
    } else if (!strcmp(argv[1], "use_after_shrink")) {
        bug_write((char *)weir_realloc(heap, allocate(heap, 200 * KIB), 150 * KIB) + 199 * KIB);
    } else {
        weir_free(heap, block);
        bug_write(block + 8);
    }
    return 0;
}
