/* The calls of one copy of the library. */
#ifndef TESTS_PROCESS_COPY_H
#define TESTS_PROCESS_COPY_H

#include <weir/account.h>
#include <weir/heap.h>

struct copy {
    weir_pool *(*create)(const weir_config *);
    void *(*acquire)(weir_pool *);
    int (*release)(weir_pool *, void *);
    size_t (*destroy)(weir_pool *);
    weir_heap *(*create_heap)(const weir_heap_config *);
    size_t (*destroy_heap)(weir_heap *);
    weir_account *(*open_account)(weir_bufpool *, const weir_account_config *);
    int (*acquire_timed)(weir_pool *, int64_t, void **);
    bool (*cancel)(weir_waiter *);
    int (*free_block)(weir_heap *, void *);
};

static inline void *copy_acquire(weir_pool *pool) {
    return weir_acquire(pool);
}

static inline int copy_release(weir_pool *pool, void *object) {
    return weir_release(pool, object);
}

static inline int copy_free(weir_heap *heap, void *block) {
    return weir_free(heap, block);
}

/* The copy that this module is linked with. Its hits are inline where the header allows. */
#define THIS_COPY                                                                                  \
    {                                                                                              \
        weir_create,        copy_acquire,      copy_release,      weir_destroy,                    \
        weir_heap_create,   weir_heap_destroy, weir_account_open, weir_acquire_timed,              \
        weir_waiter_cancel, copy_free}

#endif
