/* See meter.h. */
#include "meter.h"
#include <pthread.h>
#include <stdbool.h>

_Thread_local struct meter meter;

static _Thread_local size_t locked_at;
static _Thread_local bool interrupted;

/* What -fsanitize-coverage=trace-pc calls. */
void __sanitizer_cov_trace_pc(void) {
    if (interrupted)
        return;
    meter.blocks++;
    if (meter.on_block) {
        interrupted = true;
        meter.on_block();
        interrupted = false;
    }
}

int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __real_pthread_mutex_trylock(pthread_mutex_t *mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t *mutex);

static int note_lock(int error) {
    if (!error && !meter.locks_held++)
        locked_at = meter.blocks;
    return error;
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
    return note_lock(__real_pthread_mutex_lock(mutex));
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex) {
    return note_lock(__real_pthread_mutex_trylock(mutex));
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) {
    if (!--meter.locks_held && meter.blocks - locked_at > meter.longest_hold)
        meter.longest_hold = meter.blocks - locked_at;
    return __real_pthread_mutex_unlock(mutex);
}
