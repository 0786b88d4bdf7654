/* Keeps a sleeping thread from running, as a busy machine might: a signal handler holds it. One
 * thread at a time. */
#ifndef TESTS_FREEZE_H
#define TESTS_FREEZE_H

#include "system.h"
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_bool frozen;
static sem_t thawed;

static inline void stay_frozen(int signal) {
    (void)signal;
    int saved = errno;
    frozen = true;
    while (sem_wait(&thawed))
        continue;
    frozen = false;
    errno = saved;
}

static inline bool thread_sleeps(const char *id) {
    char path[300], text[512] = {0};
    snprintf(path, sizeof path, "/proc/self/task/%s/stat", id);
    int file = open(path, O_RDONLY);
    if (file < 0)
        return true; /* it has exited */
    bool gone = read(file, text, sizeof text - 1) <= 0;
    close(file);
    return gone || strrchr(text, ')')[2] == 'S';
}

/* Whether every thread but the caller is asleep. */
static inline bool others_sleep(void) {
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    size_t awake = 0;
    for (struct dirent *entry; (entry = readdir(threads));)
        awake += entry->d_name[0] != '.' && !thread_sleeps(entry->d_name);
    closedir(threads);
    return awake == 1;
}

/* Waits for it to sleep first, so that it is not caught holding a lock. */
static inline void freeze(pthread_t thread) {
    AWAIT(others_sleep());
    sem_init(&thawed, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_frozen}, NULL);
    CHECK_EQ(pthread_kill(thread, SIGUSR1), 0);
    while (!frozen)
        sched_yield();
}

static inline void thaw(void) {
    sem_post(&thawed);
    AWAIT(!frozen);
}

#endif
