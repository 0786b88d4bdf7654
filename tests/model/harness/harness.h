/* What the parts of the harness offer each other. */
#ifndef MODEL_HARNESS_H
#define MODEL_HARNESS_H

#include "model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* schedule.cpp */

struct outcome {
    uint64_t schedule; /* the one that failed, or 0 */
    const char *what, *site;
    const void *code[2]; /* the plain accesses involved, if any */
};

/* Runs schedules `first` to `last`, or until one fails. */
struct outcome schedule_run(const struct check *check, uint64_t first, uint64_t last, bool trace);
__attribute__((noreturn)) void schedule_fail_at(const char *what, const char *site,
                                                const void *code, const void *earlier_code);
/* Lets other threads take up to `steps` steps, or stops once *watched changes. */
void schedule_pause(unsigned steps, const unsigned *watched);
bool schedule_may_cancel(void);
__attribute__((noreturn)) void schedule_exit_thread(void);
/* No other thread takes another step. */
void schedule_stop_others(void);
/* Runs what model_watch() asked for. */
void schedule_watch(const char *site);
/* Prints one line, if this is a traced run. */
__attribute__((format(printf, 2, 3))) void schedule_trace(const char *site, const char *format,
                                                          ...);

/* memory.cpp */

void memory_reset(void);
void memory_access(const void *start, size_t size, bool write, const void *code);
bool memory_is_atomic(const void *at);
/* Makes a range of the heap usable, as if the calling thread had just zeroed it. */
void memory_create(void *start, size_t size);
/* Takes a range that no one has used during this schedule. */
void *memory_reserve(size_t size, size_t alignment);
/* Whether all of a range lies in one that was taken so. */
bool memory_is_reserved(const void *start, size_t size);
/* Forbids or allows writes to a range. False if it was never made usable. */
bool memory_protect(void *start, size_t size, bool read_only);
/* Fails the schedule if an atomic may not be written. */
void memory_check_writable(const volatile void *at, const char *site);
void memory_free(const void *start, const void *code);
/* Makes two of the reservation that has `at`, if any, so that each part can be freed alone. */
void memory_split(const void *at);
/* Whether every range that was reserved has been freed. */
bool memory_all_freed(void);

/* atomics.cpp */

/* Drops "acquire", "release", "fence" or "patch" at the site that ends with `site`. */
struct mutation {
    const char *site, *what;
    uint64_t hits;
};

extern struct mutation mutation;

void atomics_reset(void);
void atomics_heavy_fence(void);

/* conduct.c */

enum cost { COST_LOCK, COST_TRIED_LOCK, COST_SYSTEM_CALL, COST_LOCKED_STEP };

void conduct_reset(void);
void conduct_pay(enum cost cost, const char *site);
void conduct_note_write(const volatile void *at, uint64_t value, bool swapped);

/* os.c */

void os_reset(void);
void os_count_mutexes(int taken);
/* Whether a fork left behind a thread that had lent its lock. The child cannot free what that
 * thread had just been given by the allocator, or was giving back. */
bool os_lost_a_lender(void);
void os_thread_exits(void);
void os_advance_clock(int64_t to);

/* statics.c */

/* Saves, and restores, the writable data of the shared object that holds `address`. */
bool statics_save(const void *address);
void statics_restore(void);

#ifdef __cplusplus
}
#endif

#endif
