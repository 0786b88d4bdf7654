/* The pool that everyone writes first: an array of free objects under a mutex. */
typedef struct locked_array {
    pthread_mutex_t mutex;
    size_t count;
    void *objects[];
} *pool_t;

typedef pool_t local_t;

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)spare;
    pool_t pool = scratch(sizeof *pool + capacity * sizeof(void *));
    char *objects = scratch(capacity * options.size);
    pthread_mutex_init(&pool->mutex, NULL);
    while (capacity--)
        pool->objects[pool->count++] = objects + capacity * options.size;
    return pool;
}

INLINE local_t local_open(pool_t pool) {
    return pool;
}

INLINE void *get(local_t *local) {
    pool_t pool = *local;
    pthread_mutex_lock(&pool->mutex);
    void *object = pool->count ? pool->objects[--pool->count] : NULL;
    pthread_mutex_unlock(&pool->mutex);
    return object;
}

INLINE void put(local_t *local, void *object) {
    pool_t pool = *local;
    pthread_mutex_lock(&pool->mutex);
    pool->objects[pool->count++] = object;
    pthread_mutex_unlock(&pool->mutex);
}
