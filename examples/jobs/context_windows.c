/* Contexts on the fibers of Windows, which makes their stacks and guard pages itself. */
#include "context.h"

#include "../support.h"
#include <errno.h>
#include <windows.h>

size_t context_alignment(void) {
    return _Alignof(max_align_t);
}

size_t context_room(void) {
    return 0;
}

void context_of_thread(struct context *context) {
    *context = (struct context){.saved = ConvertThreadToFiberEx(NULL, FIBER_FLAG_FLOAT_SWITCH)};
    check(context->saved, "cannot make a fiber of a thread");
}

static void WINAPI begin(void *argument) {
    struct context *self = argument;
    self->entry(self);
}

int context_create(struct context *context, void *room, void (*entry)(struct context *self)) {
    (void)room;
    context->entry = entry;
    context->saved = CreateFiberEx(0, STACK_SIZE, FIBER_FLAG_FLOAT_SWITCH, begin, context);
    return context->saved ? 0 : ENOMEM;
}

void context_destroy(struct context *context, void *room) {
    (void)room;
    DeleteFiber(context->saved);
}

void context_switch(struct context *from, struct context *to) {
    (void)from;
    SwitchToFiber(to->saved);
}
