/* os.h, for Linux, the BSDs and macOS. */
#include "../stress.h"

#include "posix.h"
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void *run_thread(void *argument) {
    struct thread *thread = argument;
    thread->body(thread->argument);
    return NULL;
}

struct thread *start_thread(void (*body)(void *), void *argument) {
    struct thread *thread = malloc(sizeof *thread);
    CHECK(thread, "out of memory");
    *thread = (struct thread){.body = body, .argument = argument};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20); /* so that many fit in 32 bits */
    succeeds(pthread_create(&thread->id, &attributes, run_thread, thread), "pthread_create");
    pthread_attr_destroy(&attributes);
    return thread;
}

bool join_thread(struct thread *thread) {
    void *result;
    pthread_join(thread->id, &result);
    free(thread);
    return result != PTHREAD_CANCELED;
}

static pthread_key_t exit_key;
static _Thread_local step *exit_step;

static void take_exit_step(void *worker) {
    exit_step(worker);
}

/* Made after the library's key, so its destructor usually runs when the thread's id has gone. */
static void make_exit_key(void) {
    succeeds(pthread_key_create(&exit_key, take_exit_step), "pthread_key_create");
}

void at_thread_exit(step *last, struct worker *worker) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_exit_key);
    exit_step = last;
    pthread_setspecific(exit_key, worker);
}

void yield(void) {
    sched_yield();
}

void nap(int64_t nanoseconds) {
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

unsigned cpu_count(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (unsigned)online : 1;
}

static pid_t supervisor;

static _Noreturn void give_up(const char *call) {
    fprintf(stderr, "weir-stress: %s: %s\n", call, strerror(errno));
    exit(EXIT_FAILURE);
}

/* A broken pool hands out wild pointers, mostly just beyond its own mappings. The guards turn a
 * write through one into a crash of the child, rather than a garbled report. */
void share_report(void) {
    enum { GUARD = 1 << 20 };

    char *memory =
        mmap(NULL, GUARD + sizeof *report + GUARD, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + GUARD, sizeof *report, PROT_READ | PROT_WRITE))
        give_up("mmap");
    report = (struct report *)(memory + GUARD);
    supervisor = getpid();
    /* Whoever started us may have left these ignored. */
    signal(SIGALRM, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
}

void supervise_child(void) {
    pid_t child = fork();
    if (!child)
        run_as_child();
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        give_up("fork");
    if (WIFEXITED(status) && status)
        child_failed("exit status %d: see the sanitizer's report", WEXITSTATUS(status));
    else if (status && WTERMSIG(status) == SIGALRM)
        child_hung();
    else if (status)
        child_failed("crash: %s", strsignal(WTERMSIG(status)));
}

void restart_watchdog(void) {
    alarm(options.timeout); /* its signal ends the process */
    CHECK(getppid() == supervisor, "nobody is waiting for the result");
}

void end_child(void) {
    raise(SIGKILL); /* even _exit() would have TSan list the other threads as leaked */
    abort();
}

/* Whether there is seccomp shows only when it is tried. */
const char *system_lacks(unsigned traits) {
    (void)traits;
    return NULL;
}

bool map_at(void *address, size_t size) {
    void *memory = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != address && memory != MAP_FAILED)
        munmap(memory, size);
    return memory == address;
}

uint64_t resident_kib(void) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file)
        skip("resident memory cannot be read without /proc");
    const char *second = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    fclose(file);
    CHECK(second, "/proc/self/statm is not as expected");
    return strtoull(second, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) / 1024;
}

bool stderr_is_terminal(void) {
    return isatty(STDERR_FILENO);
}
