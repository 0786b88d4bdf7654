/* The work-stealing deque; see deque.h. */
#include "deque.h"

#include "../support.h"

#include <stdlib.h>

void deque_init(struct deque *deque, size_t capacity) {
    size_t size = 1;
    while (size < capacity)
        size *= 2;
    *deque = (struct deque){.ring = allocate(size, sizeof *deque->ring), .mask = (int64_t)size - 1};
}

void deque_free(struct deque *deque) {
    free_aligned(deque->ring);
}

bool deque_is_empty(struct deque *deque) {
    return deque->top >= deque->bottom;
}

void deque_push(struct deque *deque, struct job *job) {
    int64_t bottom = deque->bottom;
    /* Relaxed: the store to `bottom` publishes it to the load of `bottom` in deque_steal(). */
    atomic_store_explicit(&deque->ring[bottom & deque->mask], job, memory_order_relaxed);
    deque->bottom = bottom + 1;
}

struct job *deque_pop(struct deque *deque) {
    /* We write `bottom` and then read `top`, and a thief reads them the other way round. So both
     * can want the same job only if it is the last, and then `top` decides. */
    int64_t bottom = --deque->bottom;
    int64_t top = deque->top;
    if (top < bottom)
        return deque->ring[bottom & deque->mask];
    bool won = top == bottom && atomic_compare_exchange_strong(&deque->top, &top, top + 1);
    deque->bottom = bottom + 1;
    return won ? deque->ring[bottom & deque->mask] : NULL;
}

struct job *deque_steal(struct deque *deque) {
    int64_t top = deque->top;
    if (top >= deque->bottom)
        return NULL;
    struct job *job = deque->ring[top & deque->mask];
    return atomic_compare_exchange_strong(&deque->top, &top, top + 1) ? job : NULL;
}
