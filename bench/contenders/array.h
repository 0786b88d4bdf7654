/* The limit: each thread has its own array of its own objects. Nothing is shared or checked, so
 * objects cannot flow from one thread to another. */
typedef size_t pool_t; /* each thread's share */

typedef struct {
    void **bottom, **top;
} local_t;

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)spare;
    return capacity / options.threads;
}

INLINE local_t local_open(pool_t share) {
    /* With room for the neighbours that `mixed` deals out. */
    void **array = scratch(2 * share * sizeof *array);
    char *objects = scratch(share * options.size);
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
