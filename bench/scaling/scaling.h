/* Does a call cost what it does, or what the pool holds?
 *
 * A scene is a pool with `many` of something: objects, caches, waiters. A row of the table is one
 * call in one scene, at 1, 10 and 100 times the usual number. Each trial builds the scene afresh,
 * makes the call and tears the scene down. */
#ifndef BENCH_SCALING_H
#define BENCH_SCALING_H

#include "../harness.h"

struct scene {
    unsigned bit; /* for the sets in struct call */
    const char *name;
    size_t usual;
    void (*build)(void);
};

struct call {
    const char *name;
    void (*make)(void);
    unsigned constant;     /* scenes in which it should cost the same however many there are */
    unsigned proportional; /* scenes in which it is asked to do something for each */
};

struct subject {
    const struct scene *scenes; /* each list ends with an entry of zeros */
    const struct call *calls;
    void (*tear_down)(void);
};

extern const struct subject pool_subject, buffer_subject, chain_subject;
extern size_t many;

#define CHECK(condition) ((condition) ? (void)0 : die("%s: not so: %s", __func__, #condition))

/* A call times one or more stretches, each of `calls` calls. The quickest stretch counts, and the
 * longest hold of a lock in any of them. */
void start_stretch(void);
void end_stretch(size_t calls);

enum { STRETCHES = 8 }; /* for a call that can be repeated; no scene has fewer of anything */

#define TIME(calls, ...)                                                                           \
    do {                                                                                           \
        start_stretch();                                                                           \
        __VA_ARGS__;                                                                               \
        end_stretch(calls);                                                                        \
    } while (0)

/* For a quick call that leaves the scene as it was. */
#define TIME_OFTEN(...)                                                                            \
    for (size_t stretch = 0; stretch < STRETCHES; stretch++)                                       \
    TIME(32, for (size_t turn = 0; turn < 32; turn++) { __VA_ARGS__; })

/* Adds to this stretch the processor time of another thread or process. */
void charge(uint64_t ns);

/* In threads.c. Starts `many` threads that each run `body`. With `stay`, each has done so before
 * the next starts, and lives on until join_threads(). */
void start_threads(void (*body)(size_t index), bool stay);
void join_threads(void);
/* Time a thread from its start, through `body`, to its last destructor; and both sides of a fork.
 */
void time_thread(void (*body)(size_t index));
void time_fork(void);

/* In locks.c. While it watches, finds the most processor time that any thread spends in a mutex. */
void watch_locks(bool on);
uint64_t take_longest_hold(void);

#endif
