/* What weir-stress needs from a system. Whatever fails here fails the scenario. */
#ifndef STRESS_OS_H
#define STRESS_OS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(__clang__) /* whose `printf` may be a dialect without %zu */
#define PRINTF_LIKE __attribute__((format(gnu_printf, 1, 2)))
#elif defined(__clang__)
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))
#else
#define PRINTF_LIKE
#endif

struct scenario;
struct worker;

/* Threads and time. */

struct thread *start_thread(void (*body)(void *), void *argument);
/* Frees it too. False if it was cancelled. */
bool join_thread(struct thread *thread);
/* Takes a step as the calling thread exits, usually after the library has seen it go. */
void at_thread_exit(void (*last)(struct worker *), struct worker *worker);
void yield(void);
void nap(int64_t nanoseconds);
int64_t now(void);
unsigned cpu_count(void);

struct semaphore *semaphore_create(void);
void semaphore_destroy(struct semaphore *semaphore);
void semaphore_post(struct semaphore *semaphore);
void semaphore_wait(struct semaphore *semaphore);
bool semaphore_try(struct semaphore *semaphore);

/* The child process, in which a scenario runs. */

/* Sets `report`, to memory that children share. Where a child is the program started again with the
 * same arguments, it does its work in this call, and exits. */
void share_report(void);
/* Has a child call run_as_child(), and waits for it. If it ends badly, says how. */
void supervise_child(void);
/* From now, the child has --timeout seconds until it counts as hung. */
void restart_watchdog(void);
/* Runs no exit handler. */
_Noreturn void end_child(void);

/* The rest. */

/* Why a scenario with these traits cannot run here, or NULL. */
const char *system_lacks(unsigned traits);
/* Usable memory at exactly that address, if it is to be had. */
bool map_at(void *address, size_t size);
uint64_t resident_kib(void);
/* One that takes escape sequences. */
bool stderr_is_terminal(void);

#endif
