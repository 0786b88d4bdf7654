/* A heap or a general allocator, asked for seeded sizes from 16 to 1,024 bytes, all equally likely.
 * Each is given only the pointer to free. */
#include <stdlib.h>

#if defined(MIMALLOC)
#include <mimalloc.h>
#define ALLOCATE(heap, size) mi_malloc(size)
#define FREE(heap, object) mi_free(object)
#elif defined(GPERFTOOLS)
#include <gperftools/tcmalloc.h>
#define ALLOCATE(heap, size) tc_malloc(size)
#define FREE(heap, object) tc_free(object)
#elif defined(HEAP)
#include <weir/heap.h>
#define ALLOCATE(heap, size) weir_alloc(heap, size)
#define FREE(heap, object) weir_free(heap, object)
#else
#define ALLOCATE(heap, size) malloc(size)
#define FREE(heap, object) free(object)
#endif

enum { LEAST_SIZE = 16, MOST_SIZE = 1024, SIZES = 4096 };

typedef void *pool_t;

typedef struct {
    pool_t heap;
    size_t turn;
} local_t;

static uint16_t sizes[SIZES];

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)capacity, (void)spare;
    if (options.size > LEAST_SIZE)
        die("size is how much of each object is written, and must be at most %d", LEAST_SIZE);
    uint64_t seed = 1;
    for (size_t i = 0; i < SIZES; i++)
        sizes[i] = (uint16_t)(LEAST_SIZE + random_below(&seed, MOST_SIZE - LEAST_SIZE + 1));
#ifdef HEAP
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.budget = options.budget});
    if (!heap)
        die("weir_heap_create failed");
    return heap;
#else
    return NULL;
#endif
}

#ifdef HEAP
#define HAS_FINISH

INLINE void pool_finish(pool_t heap) {
    weir_heap_stats stats;
    weir_heap_get_stats(heap, &stats);
    if (stats.misuses)
        die("weir refused a free");
}
#endif

INLINE local_t local_open(pool_t heap) {
    return (local_t){heap, 0};
}

INLINE void *get(local_t *local) {
    return ALLOCATE(local->heap, sizes[local->turn++ % SIZES]);
}

INLINE void put(local_t *local, void *object) {
    (void)local;
    FREE(local->heap, object);
}
