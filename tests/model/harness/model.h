/* The simulated machine, as the library and the checks see it. docs/model-checking.md explains it.
 *
 * Everything behind this header is compiled without instrumentation. Its own accesses are invisible
 * to the race detector, and order nothing. */
#ifndef MODEL_H
#define MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MODEL_THREADS 4

#define MODEL_QUOTE_(text) #text
#define MODEL_QUOTE(text) MODEL_QUOTE_(text)
#define MODEL_HERE __FILE__ ":" MODEL_QUOTE(__LINE__)

/* One schedule runs `before`, then `thread` on each of `threads` threads, then `after`. Every
 * static variable of the library and the checks has its initial value when a schedule starts. */
struct check {
    const char *name;
    int threads;
    void (*before)(void);
    void (*thread)(int index);
    void (*after)(void);
};

void model_register(const struct check *check);

/* Ends the schedule as a failure. */
__attribute__((noreturn)) void model_fail(const char *what, const char *site);
/* Below `bound`, and the same whenever this schedule is repeated. */
unsigned model_random(unsigned bound);
/* The running thread; MODEL_THREADS in `before` and `after`. */
int model_thread(void);
/* Adds to a counter that threads share without synchronising. Returns the new value. */
int model_tally(int *counter, int change);

/* Lets other threads run, perhaps. */
void model_step(void);
/* Lets other threads run for a long time. */
void model_stall(void);
/* Stalls the caller at one of its next `steps` steps, and perhaps at those that follow it, each
 * time until the others have finished or stalled too. */
void model_stall_within(unsigned steps);
/* The caller is waiting for another thread, and gives way to it at its next step. */
void model_spin(void);
/* From now on, the calling thread may be cancelled whenever it sleeps in model_wait(). */
void model_allow_cancel(void);
/* From now on, the heavy fence is refused, as by a sandbox; or works again. */
void model_refuse_heavy_fence(bool refused);
/* From now on, the calling thread cannot have an exit hook, and so gets no id. */
void model_refuse_exit_hook(void);
/* Runs the fork handlers. As the child, the caller then goes on alone: every other thread has
 * stopped where it was, and never runs again. */
void model_fork(bool as_child);
/* For a child, which loses the pages that other threads were mapping or giving back. */
void model_excuse_leaks(void);
/* Has the calling thread run `watch` before each of its atomic operations, until that is true. */
void model_watch(bool (*watch)(const char *site));

/* What a thread has done so far that a hit does not. */
struct costs {
    unsigned locks, tried_locks, system_calls;
    unsigned locked_steps; /* fences and read-modify-writes */
};

struct costs model_costs(void);
/* The user's code is running, which it must not while the thread's cache is BUSY. */
void model_in_hook(void);

/* Whether `--drop patch` names this one. tools/mutate writes the calls. */
bool model_patched(const char *name);

/* `order` is one of __ATOMIC_*. */
uint64_t model_load(const volatile void *at, size_t size, int order, const char *site);
void model_store(volatile void *at, size_t size, uint64_t value, int order, const char *site);
uint64_t model_add(volatile void *at, size_t size, uint64_t value, int order, const char *site);
uint64_t model_swap(volatile void *at, size_t size, uint64_t value, int order, const char *site);
bool model_cas(volatile void *at, size_t size, void *expected, uint64_t value, int order,
               const char *site);
void model_fence(const char *site);

/* A mutex or a condition variable is any int. Writing to it makes a new one. */
void model_lock(int *mutex, const char *site);
bool model_trylock(int *mutex, const char *site);
void model_unlock(int *mutex, const char *site);
void model_signal(int *cond, const char *site);
void model_broadcast(int *cond, const char *site);
void model_wait(int *cond, int *mutex, int64_t deadline, void (*cancelled)(void *), void *argument,
                const char *site);

void *model_malloc(size_t size);
void model_free(void *block);
void *model_memmove(void *to, const void *from, size_t size);
void *model_memset(void *to, int byte, size_t size);

#ifdef __cplusplus
}
#endif

#endif
