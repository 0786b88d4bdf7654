/* Switching between stacks, in a way that ASan and TSan can follow. */
#ifndef JOBS_CONTEXT_H
#define JOBS_CONTEXT_H

#include <stddef.h>

enum { STACK_SIZE = 128 * 1024 };

struct context {
    void *saved; /* what the system needs to resume it */
    void (*entry)(struct context *self);
    struct context *resumer; /* the context that last switched to this one */
    const void *stack;
    size_t stack_size;
    void *tsan_fiber;
};

/* The memory that a context needs from its creator, for a guard page and a stack. */
size_t context_room(void);
size_t context_alignment(void);

/* Stands for the calling thread's own stack. Needs no context_destroy(). */
void context_of_thread(struct context *context);

/* The first switch to it calls `entry`, which must never return. 0 or an error number. */
int context_create(struct context *context, void *room, void (*entry)(struct context *self));
void context_destroy(struct context *context, void *room);

/* Returns when something switches back to `from`, on whatever thread that is. */
void context_switch(struct context *from, struct context *to);

#endif
