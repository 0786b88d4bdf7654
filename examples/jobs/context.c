/* Contexts on ucontext, which is portable but makes a system call for each switch. An engine would
 * put a few lines of assembly here, and keep the annotations. */
#include "context.h"

#include "../support.h"
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

/* Weak, so each is NULL unless its sanitizer is linked in. */
#define WEAK __attribute__((weak))
WEAK void __sanitizer_start_switch_fiber(void **fake_stack, const void *stack, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *fake_stack, const void **stack, size_t *size);
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);

/* ASan says which stack we came from, which is how a thread's context learns of its own. */
static void arrive(struct context *self, void *fake_stack) {
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(fake_stack, &self->resumer->stack,
                                        &self->resumer->stack_size);
}

/* makecontext() passes only ints, so the pointer comes in halves. */
static void begin(unsigned high, unsigned low) {
    struct context *self = (struct context *)(uintptr_t)((uint64_t)high << 32 | low);
    arrive(self, NULL);
    self->entry(self);
}

size_t context_alignment(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t context_room(void) {
    return context_alignment() + STACK_SIZE;
}

void context_of_thread(struct context *context) {
    *context = (struct context){0};
    if (__tsan_get_current_fiber)
        context->tsan_fiber = __tsan_get_current_fiber();
}

int context_create(struct context *context, void *room, void (*entry)(struct context *self)) {
    if (mprotect(room, context_alignment(), PROT_NONE) != 0)
        return errno;
    char *stack = (char *)room + context_alignment();
    ucontext_t *first =
        (ucontext_t *)(stack + STACK_SIZE) - 1; /* the later ones lie on the stack */
    *context =
        (struct context){.saved = first, .entry = entry, .stack = stack, .stack_size = STACK_SIZE};
    getcontext(first);
    first->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE - sizeof *first};
    first->uc_link = NULL;
    uint64_t address = (uintptr_t)context;
    makecontext(first, (void (*)(void))begin, 2, (unsigned)(address >> 32), (unsigned)address);
    if (__tsan_create_fiber)
        context->tsan_fiber = __tsan_create_fiber(0);
    return 0;
}

void context_destroy(struct context *context, void *room) {
    if (__tsan_destroy_fiber)
        __tsan_destroy_fiber(context->tsan_fiber);
    if (mprotect(room, context_alignment(), PROT_READ | PROT_WRITE) != 0)
        fail("cannot remove a guard page", errno);
}

void context_switch(struct context *from, struct context *to) {
    ucontext_t registers = {0};
    void *fake_stack = NULL;
    to->resumer = from;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_size);
    if (__tsan_switch_to_fiber)
        __tsan_switch_to_fiber(to->tsan_fiber, 0);
    swapcontext(from->saved = &registers, to->saved);
    arrive(from, fake_stack);
}
