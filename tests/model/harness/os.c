/* The library's port to the simulated machine: os.h and memory.h. */
#include "os/os.h"
#include "base/base.h"
#include "harness.h"
#include "os/memory.h"

/* Small, so that a pool of a few objects commits and gives back several. */
enum { PAGE = 128 };

int model_errno[MODEL_THREADS + 1];

static struct machine {
    int64_t clock, tick;
    bool heavy_fence_refused, exit_hook_refused[MODEL_THREADS + 1];
    void (*exit_hooks[MODEL_THREADS + 1])(void);
} machine;

void os_reset(void) {
    /* From 1 us to 1 ms a reading, so that a waiter may or may not outlast its first millisecond.
     */
    machine = (struct machine){.clock = 1, .tick = 1000 << model_random(11)};
}

void os_thread_exits(void) {
    void (*hook)(void) = machine.exit_hooks[model_thread()];
    if (hook)
        hook();
}

void os_advance_clock(int64_t to) {
    if (machine.clock < to)
        machine.clock = to;
}

void model_refuse_heavy_fence(void) {
    machine.heavy_fence_refused = true;
}

void model_refuse_exit_hook(void) {
    machine.exit_hook_refused[model_thread()] = true;
}

void *model_malloc(size_t size) {
    size = round_up(size, sizeof(uint64_t));
    void *block = memory_reserve(size, CACHE_LINE);
    memory_create(block, size);
    return block;
}

void model_free(void *block) {
    if (block)
        memory_free(block, __builtin_return_address(0));
}

void *weir__alloc(size_t size) {
    return model_malloc(size);
}

void weir__free(void *block, size_t size) {
    (void)size;
    model_free(block);
}

size_t weir__os_page_size(void) {
    return PAGE;
}

size_t weir__os_cpu_count(void) {
    return 2;
}

void *weir__os_reserve(size_t size, size_t alignment, uintptr_t wish) {
    (void)wish;
    return memory_reserve(size, max_size(alignment, PAGE));
}

void weir__os_unreserve(void *start, size_t size) {
    (void)size;
    model_free(start);
}

void weir__os_advise_huge(void *start, size_t size, bool huge) {
    (void)start, (void)size, (void)huge;
}

bool weir__os_commit(void *start, size_t size) {
    memory_create(start, size);
    return true;
}

/* Anyone may load a generation while its page goes. To touch an object then is a race. */
bool weir__os_give_back(void *start, size_t size) {
    for (uint32_t *word = start; size; word++, size -= sizeof *word) {
        if (memory_is_atomic(word))
            model_store(word, sizeof *word, 0, __ATOMIC_RELAXED, MODEL_HERE);
        else
            model_memset(word, 0, sizeof *word);
    }
    return true;
}

bool weir__os_has_heavy_fence(void) {
    return !machine.heavy_fence_refused;
}

bool weir__os_heavy_fence(void) {
    if (machine.heavy_fence_refused)
        return false;
    atomics_heavy_fence();
    return true;
}

int64_t weir__os_now(void) {
    return machine.clock += machine.tick;
}

void weir__os_nap(void) {
    model_spin();
}

int weir__os_hold_cancel(void) {
    return 0;
}

void weir__os_restore_cancel(int held) {
    (void)held;
}

bool weir__os_on_thread_exit(void (*hook)(void)) {
    if (machine.exit_hook_refused[model_thread()])
        return false;
    machine.exit_hooks[model_thread()] = hook;
    return true;
}

bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
    return true;
}
