/* The library's port to the simulated machine: os.h and memory.h. */
#include "os/os.h"
#include "base/base.h"
#include "harness.h"
#include "os/memory.h"

/* Small, so that a pool of a few objects commits and gives back several. */
enum { PAGE = 128, STRETCH = 8 * PAGE };

int model_errno[MODEL_THREADS + 1];

static struct machine {
    int64_t clock, tick;
    int mutexes_held;
    bool lost_a_lender;
    bool extends, has_slow_fence, heavy_fence_refused, exit_hook_refused[MODEL_THREADS + 1];
    void (*exit_hooks[MODEL_THREADS + 1])(void);
} machine;

/* The library registers them as it loads, and so outside any schedule. */
static void (*before_fork)(void), (*after_fork_in_parent)(void), (*after_fork_in_child)(void);

void os_reset(void) {
    /* From 1 us to 1 ms a reading, so that a waiter may or may not outlast its first millisecond.
     */
    machine = (struct machine){.clock = 1,
                               .tick = 1000 << model_random(11),
                               .extends = model_random(2),
                               .has_slow_fence = model_random(2)};
}

void os_count_mutexes(int taken) {
    machine.mutexes_held += taken;
}

bool os_lost_a_lender(void) {
    return machine.lost_a_lender;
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

void model_refuse_heavy_fence(bool refused) {
    machine.heavy_fence_refused = refused;
}

void model_excuse_leaks(void) {
    machine.lost_a_lender = true;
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
    conduct_pay(COST_SYSTEM_CALL, NULL);
    return model_malloc(size);
}

void weir__free(void *block, size_t size) {
    (void)size;
    model_free(block);
}

void *weir__map_block(size_t size) {
    return weir__alloc(size);
}

void weir__unmap_block(void *block, size_t size) {
    weir__free(block, size);
}

size_t weir__os_page_size(void) {
    return PAGE;
}

size_t weir__os_cpu_count(void) {
    return 2;
}

size_t weir__os_huge_page_size(void) {
    return PAGE;
}

void *weir__os_map(size_t size) {
    void *pages = memory_reserve(size, PAGE);
    memory_create(pages, size);
    return pages;
}

/* Some machines are at their limit on mappings, and split none. */
bool weir__os_unmap(void *start, size_t size) {
    if (!machine.extends &&
        (memory_is_reserved((char *)start - 1, 2) || memory_is_reserved(start, size + 1)))
        return false;
    memory_split(start);
    memory_split((char *)start + size);
    model_free(start);
    return true;
}

bool weir__os_clear(void *start, size_t size) {
    return weir__os_give_back(start, size);
}

void *weir__os_remap(void *start, size_t size, size_t new_size) {
    if (!machine.extends)
        return NULL;
    void *moved = model_memmove(weir__os_map(new_size), start, size);
    weir__os_unmap(start, size);
    return moved;
}

uint64_t weir__os_top_address(void) {
    return (UINT64_C(1) << 47) - 1;
}

/* Every extent gets the same stretch, so that small ones grow in place and then run out of room. */
void *weir__os_reserve(size_t size, size_t alignment, bool apart) {
    (void)apart;
    return memory_reserve(max_size(size, STRETCH), max_size(alignment, PAGE));
}

bool weir__os_extend(void *start, size_t size) {
    return machine.extends && memory_is_reserved((char *)start - 1, size + 1);
}

void weir__os_unreserve(void *start, size_t size) {
    (void)size;
    model_free(start);
}

bool weir__os_could_commit(size_t size) {
    (void)size;
    return true;
}

bool weir__os_commit(void *start, size_t size, bool huge, bool lock) {
    conduct_pay(COST_SYSTEM_CALL, NULL);
    (void)huge, (void)lock;
    for (char *page = start; size; page += PAGE, size -= PAGE)
        if (!memory_protect(page, PAGE, false))
            memory_create(page, PAGE);
    return true;
}

bool weir__os_decommit(void *start, size_t size, bool *locked) {
    (void)locked;
    weir__os_give_back(start, size);
    return memory_protect(start, size, true);
}

/* Anyone may load a mark while its page goes. To touch an object then is a race. */
bool weir__os_give_back(void *start, size_t size) {
    for (uint64_t *word = start; size; word++, size -= sizeof *word) {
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
    conduct_pay(COST_SYSTEM_CALL, NULL);
    if (machine.heavy_fence_refused)
        return false;
    atomics_heavy_fence();
    return true;
}

/* Where the heavy fence is refused, this may be too. */
bool weir__os_slow_fence(void) {
    conduct_pay(COST_SYSTEM_CALL, NULL);
    if (machine.has_slow_fence)
        atomics_heavy_fence();
    return machine.has_slow_fence;
}

int64_t weir__os_now(void) {
    return machine.clock += machine.tick;
}

int64_t weir__os_coarse_now(void) {
    return machine.clock;
}

void weir__os_locate_thread(struct weir_head_ *head, bool has_places) {
    (void)head, (void)has_places;
}

const void *weir__os_thread_self(void) {
    return (const void *)(uintptr_t)weir__os_thread_number();
}

uint64_t weir__os_thread_number(void) {
    return 1 + (uint64_t)model_thread();
}

void weir__os_describe_call(const void *return_address, char *text, size_t size) {
    (void)return_address, (void)size;
    *text = '\0';
}

void weir__os_sleep(long ns) {
    conduct_pay(COST_SYSTEM_CALL, NULL);
    (void)ns;
    model_spin();
}

void weir__os_yield(void) {
    conduct_pay(COST_SYSTEM_CALL, NULL);
}

struct os_caller weir__os_enter_hook(void) {
    model_in_hook();
    return (struct os_caller){.error = model_errno[model_thread()]};
}

void weir__os_leave_hook(struct os_caller caller) {
    weir__os_set_errno(caller.error);
}

void weir__os_set_errno(int error) {
    model_errno[model_thread()] = error;
}

bool weir__os_on_thread_exit(void (*hook)(void)) {
    if (machine.exit_hook_refused[model_thread()])
        return false;
    machine.exit_hooks[model_thread()] = hook;
    return true;
}

bool weir__os_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    if (before_fork)
        model_fail("the model has room for one set of fork handlers", NULL);
    before_fork = before;
    after_fork_in_parent = in_parent;
    after_fork_in_child = in_child;
    return true;
}

void model_fork(bool as_child) {
    before_fork();
    model_stall();
    machine.lost_a_lender |= as_child && machine.mutexes_held > 1; /* one is the registry's */
    if (as_child)
        schedule_stop_others();
    (as_child ? after_fork_in_child : after_fork_in_parent)();
}
