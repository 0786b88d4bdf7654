/* What posix.c and posix_steps.c share. */
#ifndef STRESS_POSIX_H
#define STRESS_POSIX_H

#include <pthread.h>

struct thread {
    pthread_t id;
    void (*body)(void *);
    void *argument;
};

#endif
