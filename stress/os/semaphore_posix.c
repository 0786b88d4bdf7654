/* POSIX semaphores. */
#include "../stress.h"

#include <semaphore.h>
#include <stdlib.h>

struct semaphore {
    sem_t count;
};

struct semaphore *semaphore_create(void) {
    struct semaphore *semaphore = malloc(sizeof *semaphore);
    CHECK(semaphore && !sem_init(&semaphore->count, 0, 0), "out of memory");
    return semaphore;
}

void semaphore_destroy(struct semaphore *semaphore) {
    sem_destroy(&semaphore->count);
    free(semaphore);
}

void semaphore_post(struct semaphore *semaphore) {
    sem_post(&semaphore->count);
}

void semaphore_wait(struct semaphore *semaphore) {
    while (sem_wait(&semaphore->count))
        continue;
}

bool semaphore_try(struct semaphore *semaphore) {
    return !sem_trywait(&semaphore->count);
}
