/* A Chase-Lev deque of jobs. Its owner pushes and pops the newest; anyone steals the oldest.
 *
 * It never grows: a bounded pool of jobs bounds every queue that holds them. */
#ifndef JOBS_DEQUE_H
#define JOBS_DEQUE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct job;

struct deque {
    _Alignas(64) _Atomic int64_t top;    /* the oldest job */
    _Alignas(64) _Atomic int64_t bottom; /* one past the newest */
    _Atomic(struct job *) *ring;
    int64_t mask;
};

void deque_init(struct deque *deque, size_t capacity);
void deque_free(struct deque *deque);
bool deque_is_empty(struct deque *deque);
void deque_push(struct deque *deque, struct job *job);
/* These return NULL if there is no job, or another thread took it first. */
struct job *deque_pop(struct deque *deque);
struct job *deque_steal(struct deque *deque);

#endif
