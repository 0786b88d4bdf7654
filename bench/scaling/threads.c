/* The other threads and processes of a scene. They use semaphores, which locks.c does not see. */
#include "scaling.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t *threads;
static size_t thread_count;
static void (*thread_body)(size_t);
static bool staying;
static sem_t done, dismissed;

static void *run_thread(void *index) {
    thread_body((size_t)index);
    if (staying) {
        sem_post(&done);
        sem_wait(&dismissed);
    }
    return NULL;
}

void start_threads(void (*body)(size_t), bool stay) {
    thread_body = body;
    staying = stay;
    sem_init(&done, 0, 0);
    sem_init(&dismissed, 0, 0);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    CHECK((threads = calloc(many, sizeof *threads)));
    for (; thread_count < many; thread_count++) {
        CHECK(!pthread_create(&threads[thread_count], &small, run_thread, (void *)thread_count));
        if (stay)
            sem_wait(&done);
    }
    pthread_attr_destroy(&small);
}

void join_threads(void) {
    for (size_t i = 0; i < thread_count; i++)
        sem_post(&dismissed);
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
    free(threads);
    threads = NULL;
}

static pthread_key_t last_word;

/* Destructors run in rounds. Asking for a second puts this after the library's. */
static void at_thread_exit(void *round) {
    if (round == (void *)1)
        pthread_setspecific(last_word, (void *)2);
    else
        charge(thread_cpu_ns());
}

static void *run_timed_thread(void *body) {
    pthread_setspecific(last_word, (void *)1);
    ((void (*)(size_t))body)(0);
    return NULL;
}

void time_thread(void (*body)(size_t)) {
    pthread_t thread;
    CHECK(!pthread_key_create(&last_word, at_thread_exit));
    TIME(1, CHECK(!pthread_create(&thread, NULL, run_timed_thread, (void *)body));
         pthread_join(thread, NULL));
    pthread_key_delete(last_word);
}

void time_fork(void) {
    int ends[2];
    uint64_t child_ns;
    CHECK(!pipe(ends));
    start_stretch();
    pid_t child = fork();
    if (child == 0) {
        child_ns = thread_cpu_ns();
        _exit(write(ends[1], &child_ns, sizeof child_ns) < 0);
    }
    close(ends[1]);
    CHECK(child > 0 && read(ends[0], &child_ns, sizeof child_ns) == sizeof child_ns);
    charge(child_ns);
    end_stretch(1);
    close(ends[0]);
    waitpid(child, NULL, 0);
}
