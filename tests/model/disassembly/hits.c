/* Single-steps through each kind of cache hit, and prints the address of every instruction. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>
#include <weir/cache.h>

enum { TRAP_FLAG = 0x100, MOST_STEPS = 1000 };

static weir_pool *pool;
static weir_cache *cache;
static void *object;
static volatile greg_t steps[MOST_STEPS];
static volatile sig_atomic_t step_count, stepping;

/* Runs for raise(), and then after each instruction for as long as the trap flag stays set. */
static void on_trap(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_EFL] |= TRAP_FLAG;
    if (stepping < 0 || step_count == MOST_STEPS)
        registers[REG_EFL] &= ~TRAP_FLAG;
    else if (stepping)
        steps[step_count++] = registers[REG_RIP];
}

static void trace(const char *name, void (*volatile hit)(void)) {
    step_count = stepping = 0;
    raise(SIGTRAP);
    stepping = 1;
    hit();
    stepping = -1;
    printf("%s", name);
    for (int i = 0; i < step_count; i++)
        printf(" %llx", steps[i]);
    printf("\n");
}

static void acquire(void) {
    object = weir_acquire(pool);
}

static void release(void) {
    weir_release(pool, object);
}

static void inline_acquire(void) {
    object = weir_cache_acquire(cache);
}

static void inline_release(void) {
    weir_cache_release(cache, object);
}

static void exported_acquire(void) {
    object = (weir_cache_acquire)(cache);
}

static void exported_release(void) {
    (weir_cache_release)(cache, object);
}

static void create(size_t cache_size) {
    pool =
        weir_create(&(weir_config){.object_size = 64, .initial = 1024, .cache_size = cache_size});
    cache = pool ? weir_cache_open(pool) : NULL;
    if (!cache) {
        perror("creating the pool");
        exit(1);
    }
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    create(16);
    for (int warm_up = 0; warm_up < 2; warm_up++) {
        acquire();
        release();
        inline_acquire();
        inline_release();
    }
    trace("weir_acquire", acquire);
    trace("weir_release", release);
    trace("weir_cache_acquire(inline)", inline_acquire);
    trace("weir_cache_release(inline)", inline_release);
    trace("weir_cache_acquire", exported_acquire);
    trace("weir_cache_release", exported_release);
    weir_destroy(pool);

    create(WEIR_NO_CACHE);
    trace("control", acquire);
    release();
    return weir_destroy(pool) != 0;
}
