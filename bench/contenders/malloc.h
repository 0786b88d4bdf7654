/* The general allocators. Whoever could use a pool knows the size, so those that have a sized
 * free get it. */
#include <stdlib.h>

#if defined(MIMALLOC)
#include <mimalloc.h>
#define ALLOCATE(size) mi_malloc(size)
#define FREE(object, size) mi_free(object)
#elif defined(GPERFTOOLS)
#include <gperftools/tcmalloc.h>
#define ALLOCATE(size) tc_malloc(size)
#define FREE(object, size) tc_free_sized(object, size)
#elif defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#define ALLOCATE(size) malloc(size)
#define FREE(object, size) sdallocx(object, size, 0)
#else
#define ALLOCATE(size) malloc(size)
#define FREE(object, size) free(object)
#endif

/* All that there is to keep is the size. */
typedef size_t pool_t;
typedef size_t local_t;

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)capacity, (void)spare;
    return options.size;
}

INLINE local_t local_open(pool_t pool) {
    return pool;
}

INLINE void *get(local_t *size) {
    return ALLOCATE(*size);
}

INLINE void put(local_t *size, void *object) {
    (void)size;
    FREE(object, *size);
}
