/* Switching between stacks, in a way that ASan and TSan can follow. */
#ifndef JOBS_CONTEXT_H
#define JOBS_CONTEXT_H

#include <stddef.h>
#include <ucontext.h>

struct context {
    ucontext_t registers;
    void (*entry)(struct context *self);
    struct context *resumer; /* the context that last switched to this one */
    const void *stack;
    size_t stack_size;
    void *tsan_fiber;
};

/* Stands for the calling thread's own stack. Needs no context_destroy(). */
void context_of_thread(struct context *context);

/* The first switch to it calls `entry`, which must never return. */
void context_create(struct context *context, void *stack, size_t stack_size,
                    void (*entry)(struct context *self));
void context_destroy(struct context *context);

/* Returns when something switches back to `from`, on whatever thread that is. */
void context_switch(struct context *from, struct context *to);

#endif
