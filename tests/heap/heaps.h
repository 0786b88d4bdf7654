/* Steps that the tests of the heap share. Each fails the test unless it works. */
#ifndef TESTS_HEAPS_H
#define TESTS_HEAPS_H

#include "pools.h"
#include <weir/heap.h>

/* Takes the fields of a weir_heap_config. */
#define HEAP(...) create_heap(&(weir_heap_config){__VA_ARGS__})

static inline weir_heap *create_heap(const weir_heap_config *config) {
    weir_heap *heap = weir_heap_create(config);
    CHECK(heap);
    return heap;
}

static inline weir_heap_stats heap_stats(const weir_heap *heap) {
    weir_heap_stats stats;
    weir_heap_get_stats(heap, &stats);
    return stats;
}

static inline void destroy_heap(weir_heap *heap) {
    CHECK_EQ(heap_stats(heap).bytes_in_use, 0);
    CHECK_EQ(weir_heap_destroy(heap), 0);
}

static inline void *allocate(weir_heap *heap, size_t size) {
    void *block = weir_alloc(heap, size);
    CHECK(block);
    return block;
}

/* Spends the budget on blocks of one size, and returns them as a list through their first words. */
static inline void *allocate_all(weir_heap *heap, size_t size) {
    void *list = NULL;
    for (void **block; (block = weir_alloc(heap, size)); list = block) {
        memset(block, 0xa5, size);
        *block = list;
    }
    CHECK_EQ(errno, ENOBUFS);
    return list;
}

/* Returns how many there were. */
static inline size_t free_list(weir_heap *heap, void *list) {
    size_t count = 0;
    for (void *next; list; list = next, count++) {
        next = *(void **)list;
        CHECK_EQ(weir_free(heap, list), 0);
    }
    return count;
}

static inline size_t heap_room_for(weir_heap *heap, size_t size) {
    return free_list(heap, allocate_all(heap, size));
}

/* What the manual says that a request costs, worked out the slow way. */
static inline size_t documented_cost(size_t size, size_t alignment) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), octave = 64;
    for (size_t cost = 16; cost <= 128 * KIB && alignment <= 4096; cost += octave / 4) {
        if (cost >= size && cost % alignment == 0)
            return cost;
        octave *= cost == 2 * octave ? 2 : 1;
    }
    return size ? (size + page - 1) / page * page : page;
}

#endif
