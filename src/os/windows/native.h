/* Slim reader/writer locks and condition variables. They are reached through sync.c, which keeps
 * the macros of <windows.h> out of the rest of the library. */
#ifndef WEIR_OS_WINDOWS_NATIVE_H
#define WEIR_OS_WINDOWS_NATIVE_H

#include <stdbool.h>
#include <stdint.h>

#if defined(_MSC_VER)
#define SYNC_TLS __declspec(thread)
#define this_thread(name) (name)
#elif defined(__clang__) || !defined(__x86_64__)
#define SYNC_TLS _Thread_local
#define this_thread(name) (name)
#else
/* GCC emulates _Thread_local with a call, and frees the variables while a thread can still use
 * them. So put them in the image's TLS section, and find them as other compilers do. The
 * linker sorts the parts of that section by name, and ends it with .tls$ZZZ. */
#define SYNC_TLS __attribute__((section(".tls$WEIR")))
#define this_thread(name) (*(__typeof__(name) *)copy_in_this_thread(&(name)))

static inline void *copy_in_this_thread(void *variable) {
    char **blocks;
    uintptr_t index, first;
    __asm__ volatile("movq %%gs:0x58, %0" : "=r"(blocks));
    __asm__("movl _tls_index(%%rip), %k0\n\tleaq _tls_start(%%rip), %1" : "=r"(index), "=r"(first));
    __asm__("" : "+r"(variable)); /* or GCC would take the result to point at the original */
    return blocks[index] + ((uintptr_t)variable - first);
}
#endif

typedef struct {
    void *word;
} sync_mutex;

typedef struct {
    void *word;
} sync_cond;

/* clang-format off */
#define SYNC_MUTEX_INIT {0}
#define SYNC_COND_INIT {0}
/* clang-format on */

void weir__os_lock(sync_mutex *mutex);
bool weir__os_trylock(sync_mutex *mutex);
void weir__os_unlock(sync_mutex *mutex);
void weir__os_signal(sync_cond *cond);
void weir__os_broadcast(sync_cond *cond);
void weir__os_wait(sync_cond *cond, sync_mutex *mutex, int64_t deadline);

#define sync_lock weir__os_lock
#define sync_trylock weir__os_trylock
#define sync_unlock weir__os_unlock
#define sync_signal weir__os_signal
#define sync_broadcast weir__os_broadcast

static inline void sync_mutex_destroy(sync_mutex *mutex) {
    (void)mutex;
}

static inline bool sync_cond_init(sync_cond *cond) {
    *cond = (sync_cond){0};
    return true;
}

static inline void sync_cond_destroy(sync_cond *cond) {
    (void)cond;
}

/* Windows does not cancel threads. */
static inline void sync_wait(sync_cond *cond, sync_mutex *mutex, int64_t deadline,
                             void (*cancelled)(void *), void *argument) {
    (void)cancelled, (void)argument;
    weir__os_wait(cond, mutex, deadline);
}

#endif
