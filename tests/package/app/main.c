/* A user's program, built in each of the ways in: four threads share two objects and a buffer. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef SINGLE_FILE
#include "weir.h"
#else
#include <weir/buf.h>
#include <weir/cache.h>
#endif

enum { THREADS = 4, ROUNDS = 2000 };

static weir_pool *pool;
static weir_buf greeting;

/* Returns NULL, or what went wrong. */
static void *work(void *unused) {
    (void)unused;
    weir_cache *cache = weir_cache_open(pool);
    if (!cache)
        return "no cache";
    for (int round = 0; round < ROUNDS; round++) {
        void *uses = weir_cache_acquire(cache);
        if (!uses && weir_acquire_timed(pool, WEIR_FOREVER, &uses))
            return "no object";
        ++*(int *)uses;
        weir_buf word;
        if (weir_buf_slice(&greeting, 3, 2, &word) || memcmp(word.data, "lo", 2) != 0)
            return "wrong slice";
        weir_buf_release(&word);
        if (weir_cache_release(cache, uses))
            return "release refused";
    }
    weir_cache_close(cache);
    return NULL;
}

static int start_at_zero(void *uses, void *total) {
    (void)total;
    return *(int *)uses = 0;
}

static void add_up(void *uses, void *total) {
    *(int *)total += *(int *)uses;
}

static const char *run(void) {
    static int total;
    if (strcmp(weir_version(), WEIR_VERSION) != 0)
        return "the library is not the header's";
    pool = weir_create(&(weir_config){.object_size = sizeof(int),
                                      .capacity = 2,
                                      .construct = start_at_zero,
                                      .destruct = add_up,
                                      .context = &total});
    weir_bufpool *buffers = weir_bufpool_create(&(weir_bufpool_config){.budget = 4096});
    if (!pool || !buffers || weir_buf_acquire(buffers, 5, &greeting))
        return "no pool";
    memcpy(greeting.data, "hello", 5);

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL))
            return "no thread";
    for (int i = 0; i < THREADS; i++) {
        void *failure;
        pthread_join(threads[i], &failure);
        if (failure)
            return failure;
    }
    weir_buf_release(&greeting);
    if (weir_bufpool_destroy(buffers) || weir_destroy(pool))
        return "still in use";
    return total == THREADS * ROUNDS ? NULL : "uses were lost";
}

int main(void) {
    const char *failure = run();
    puts(failure ? failure : "ok");
    return failure != NULL;
}
