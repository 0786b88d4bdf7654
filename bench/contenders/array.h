/* The limit: each thread has its own array of its own objects. Nothing is shared or checked, so
 * objects cannot flow from one thread to another. */
#include <sys/mman.h>

typedef size_t pool_t; /* each thread's share */

typedef struct {
    void **bottom, **top;
} local_t;

/* In `mixed` one thread acquires for all, so each could need the whole peak. */
INLINE pool_t pool_create(size_t capacity, size_t spare) {
    return capacity - spare + spare / options.threads;
}

INLINE local_t local_open(pool_t share) {
    void **array = scratch((share + options.hold) * sizeof *array);
    char *objects = mmap(NULL, share * options.size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (objects == MAP_FAILED)
        die("cannot map %zu objects", share);
    local_t local = {array, array};
    while (share--)
        *local.top++ = objects + share * options.size;
    return local;
}

INLINE void *get(local_t *local) {
    return local->top == local->bottom ? NULL : *--local->top;
}

INLINE void put(local_t *local, void *object) {
    *local->top++ = object;
}
