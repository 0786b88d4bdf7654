/* Address space is reserved in pieces that cannot be split or joined, and all must go back. */
#include "common.h"

#include <weir/heap.h>

enum { OBJECTS = 4000, OBJECT_SIZE = 3000 };

static DWORD state_of(const void *address) {
    MEMORY_BASIC_INFORMATION region;
    CHECK(VirtualQuery(address, &region, sizeof region));
    return region.State;
}

static void a_pool_grows_trims_and_leaves_nothing(unsigned flags) {
    static void *objects[OBJECTS];
    weir_pool *pool = weir_create(&(weir_config){.object_size = OBJECT_SIZE, .flags = flags});
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < OBJECTS; i++) {
            CHECK((objects[i] = weir_acquire(pool)));
            memset(objects[i], 0xab, OBJECT_SIZE);
        }
        weir_handle stale = flags ? 0 : weir_handle_of(pool, objects[OBJECTS / 2]);
        CHECK_EQ(weir_release_many(pool, objects, OBJECTS), 0);
        CHECK_EQ(weir_trim(pool, 0) >= OBJECTS, true);

        weir_stats stats;
        weir_get_stats(pool, &stats);
        CHECK(stats.bytes_committed < OBJECTS * OBJECT_SIZE / 100);
        CHECK(flags || !weir_resolve(pool, stale));
        for (size_t i = 0; i < OBJECTS; i++)
            CHECK_EQ(state_of(objects[i]), MEM_COMMIT); /* vacant slots must stay readable */
    }
    CHECK_EQ(weir_destroy(pool), 0);
    for (size_t i = 0; i < OBJECTS; i++)
        CHECK_EQ(state_of(objects[i]), MEM_FREE);
}

static void large_blocks_are_aligned_and_go_back_whole(void) {
    enum { SIZE = 3 << 20 };

    weir_heap *heap = weir_heap_create(&(weir_heap_config){0});
    for (size_t alignment = 4096; alignment <= 16 << 20; alignment *= 4) {
        char *block = weir_alloc_aligned(heap, alignment, SIZE);
        CHECK(block && (uintptr_t)block % alignment == 0);
        memset(block, 7, SIZE);
        CHECK(weir_realloc(heap, block, SIZE / 4) == block);
        CHECK_EQ(block[SIZE / 4 - 1], 7);
        CHECK_EQ(weir_free(heap, block), 0);
        weir_heap_trim(heap, 0);
        CHECK_EQ(state_of(block), MEM_FREE);
        CHECK_EQ(state_of(block + SIZE - 1), MEM_FREE);
    }
    CHECK(!weir_alloc(heap, SIZE_MAX / 4));
    CHECK_EQ(errno, ENOMEM);
    CHECK_EQ(weir_heap_destroy(heap), 0);
}

int main(void) {
    a_pool_grows_trims_and_leaves_nothing(0);
    a_pool_grows_trims_and_leaves_nothing(WEIR_COMPACT);
    large_blocks_are_aligned_and_go_back_whole();
    return 0;
}
