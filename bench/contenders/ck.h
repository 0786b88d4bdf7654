/* Concurrency Kit's lock-free stack as a free list, with its exponential back-off. */
#include <ck_backoff.h>
#include <ck_stack.h>

typedef ck_stack_t *pool_t;
typedef ck_stack_t *local_t;

INLINE pool_t pool_create(size_t capacity, size_t spare) {
    (void)spare;
    ck_stack_t *stack = scratch(sizeof *stack);
    char *objects = scratch(capacity * options.size);
    while (capacity--)
        ck_stack_push_spnc(stack, (ck_stack_entry_t *)(objects + capacity * options.size));
    return stack;
}

INLINE local_t local_open(pool_t pool) {
    return pool;
}

INLINE void *get(local_t *stack) {
    ck_backoff_t backoff = CK_BACKOFF_INITIALIZER;
    ck_stack_entry_t *entry;
    while (!ck_stack_trypop_mpmc(*stack, &entry)) {
        if (!ck_pr_load_ptr(&(*stack)->head))
            return NULL;
        ck_backoff_eb(&backoff);
    }
    return entry;
}

INLINE void put(local_t *stack, void *object) {
    ck_backoff_t backoff = CK_BACKOFF_INITIALIZER;
    while (!ck_stack_trypush_mpmc(*stack, object))
        ck_backoff_eb(&backoff);
}
