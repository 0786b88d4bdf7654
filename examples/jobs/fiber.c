/* Fibers: building one, and starting, parking and waking it.
 *
 * A fiber is costly to build, with its guard page and its context. So it is built once, and lies in
 * the pool suspended in serve(), ready for its next body. */
#include "internal.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STACK_SIZE = 128 * 1024 };

size_t fiber_alignment(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t guard_offset(void) {
    size_t page = fiber_alignment();
    return (sizeof(struct fiber) + page - 1) / page * page;
}

size_t fiber_size(void) {
    return guard_offset() + fiber_alignment() + STACK_SIZE;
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
    char *guard = (char *)block + guard_offset();
    if (mprotect(guard, fiber_alignment(), PROT_NONE) != 0)
        return errno;
    struct fiber *fiber = block;
    atomic_init(&fiber->arrivals, 0);
    atomic_init(&fiber->pending, 1);
    context_create(&fiber->context, guard + fiber_alignment(), STACK_SIZE, serve);
    return 0;
}

void fiber_destruct(void *block, void *unused) {
    (void)unused;
    struct fiber *fiber = block;
    context_destroy(&fiber->context);
    if (mprotect((char *)block + guard_offset(), fiber_alignment(), PROT_READ | PROT_WRITE) != 0)
        fail("cannot remove a guard page", errno);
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
