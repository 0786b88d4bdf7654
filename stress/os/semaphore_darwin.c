/* Semaphores for macOS, whose POSIX ones must have names. */
#include "../stress.h"

#include <dispatch/dispatch.h>

struct semaphore *semaphore_create(void) {
    dispatch_semaphore_t semaphore = dispatch_semaphore_create(0);
    CHECK(semaphore, "out of memory");
    return (void *)semaphore;
}

void semaphore_destroy(struct semaphore *semaphore) {
    dispatch_release((dispatch_semaphore_t)semaphore);
}

void semaphore_post(struct semaphore *semaphore) {
    dispatch_semaphore_signal((dispatch_semaphore_t)semaphore);
}

void semaphore_wait(struct semaphore *semaphore) {
    dispatch_semaphore_wait((dispatch_semaphore_t)semaphore, DISPATCH_TIME_FOREVER);
}

bool semaphore_try(struct semaphore *semaphore) {
    return !dispatch_semaphore_wait((dispatch_semaphore_t)semaphore, DISPATCH_TIME_NOW);
}
