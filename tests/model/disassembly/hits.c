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

static void trace(const char *kind, const char *name, void (*volatile hit)(void)) {
    step_count = stepping = 0;
    raise(SIGTRAP);
    stepping = 1;
    hit();
    stepping = -1;
    printf("%s %s", kind, name);
    for (int i = 0; i < step_count; i++)
        printf(" %llx", steps[i]);
    printf("\n");
}

static void exported_acquire(void) {
    void *(*volatile call)(weir_pool *) = weir_acquire;
    object = call(pool);
}

static void exported_release(void) {
    int (*volatile call)(weir_pool *, void *) = weir_release;
    call(pool, object);
}

static void acquire(void) {
    object = weir_acquire(pool);
}

static void release(void) {
    weir_release(pool, object);
}

static void cache_acquire(void) {
    object = weir_cache_acquire(cache);
}

static void cache_release(void) {
    weir_cache_release(cache, object);
}

static void exported_cache_acquire(void) {
    void *(*volatile call)(weir_cache *) = weir_cache_acquire;
    object = call(cache);
}

static void exported_cache_release(void) {
    int (*volatile call)(weir_cache *, void *) = weir_cache_release;
    call(cache, object);
}

static void create(size_t cache_size, unsigned flags) {
    pool = weir_create(&(weir_config){
        .object_size = 64, .initial = 1024, .cache_size = cache_size, .flags = flags});
    cache = pool ? weir_cache_open(pool) : NULL;
    if (!cache) {
        perror("creating the pool");
        exit(1);
    }
}

static void trace_every_hit(const char *kind, unsigned flags) {
    create(16, flags);
    for (int warm_up = 0; warm_up < 2; warm_up++) {
        acquire();
        release();
        cache_acquire();
        cache_release();
    }
    trace(kind, "weir_acquire(inline)", acquire);
    trace(kind, "weir_release(inline)", release);
    trace(kind, "weir_acquire", exported_acquire);
    trace(kind, "weir_release", exported_release);
    trace(kind, "weir_cache_acquire(inline)", cache_acquire);
    trace(kind, "weir_cache_release(inline)", cache_release);
    trace(kind, "weir_cache_acquire", exported_cache_acquire);
    trace(kind, "weir_cache_release", exported_cache_release);
    weir_destroy(pool);
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    trace_every_hit("default", 0);
    trace_every_hit("compact", WEIR_COMPACT);
    trace_every_hit("unchecked", WEIR_UNCHECKED);

    create(WEIR_NO_CACHE, 0);
    trace("uncached", "control", acquire);
    release();
    return weir_destroy(pool) != 0;
}
