/* Fibers: building one, and starting, parking and waking it.
 *
 * A fiber is costly to build, with its guard page and its context. So it is built once, and lies in
 * the pool suspended in serve(), ready for its next body. */
#include "internal.h"

static size_t room_offset(void) {
    size_t alignment = context_alignment();
    return (sizeof(struct fiber) + alignment - 1) / alignment * alignment;
}

size_t fiber_size(void) {
    return room_offset() + context_room();
}

static void serve(struct context *context) {
    struct fiber *self = (struct fiber *)context;
    for (;;) {
        self->body(self, self->argument);
        fiber_wait(self);
        self->body = NULL;
        fiber_park(self);
    }
}

int fiber_construct(void *block, void *unused) {
    (void)unused;
    struct fiber *fiber = block;
    atomic_init(&fiber->arrivals, 0);
    atomic_init(&fiber->pending, 1);
    return context_create(&fiber->context, (char *)block + room_offset(), serve);
}

void fiber_destruct(void *block, void *unused) {
    (void)unused;
    struct fiber *fiber = block;
    context_destroy(&fiber->context, (char *)block + room_offset());
}

void fiber_start(void (*body)(struct fiber *self, void *argument), void *argument) {
    struct fiber *fiber = store->acquire_fiber();
    fiber->body = body;
    fiber->argument = argument;
    fiber->worker = NULL;
    count_fibers(+1);
    schedule_fiber(fiber);
}

void fiber_resume(struct worker *worker, struct fiber *fiber) {
    if (fiber->worker && fiber->worker != worker)
        worker->tally.moves++;
    fiber->worker = worker;
    context_switch(&worker->context, &fiber->context);
    if (fiber->body) {
        fiber_wake(fiber);
    } else {
        store->release_fiber(fiber);
        count_fibers(-1);
    }
}

void fiber_park(struct fiber *self) {
    context_switch(&self->context, &self->worker->context);
}

/* A parked fiber may go on when two things have happened, in either order: what it waits for, and
 * its old worker leaving its stack. Each calls this, and the second schedules it. */
void fiber_wake(struct fiber *fiber) {
    if (fiber->arrivals++ % 2 == 1)
        schedule_fiber(fiber);
}

void fiber_wait(struct fiber *self) {
    /* Pairs with the decrement in job_execute(): whoever reaches 0 has seen every job's work. */
    if (--self->pending > 0)
        fiber_park(self);
    self->pending = 1;
}
