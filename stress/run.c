/* Runs a scenario, round after round, in a child process. A crash, a hang or a sanitizer's report
 * then ends only the child, and becomes a failure like any other. */
#include "stress.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct report *report;
static pid_t supervisor;

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

void nap(int64_t nanoseconds) {
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}

/* SplitMix64. */
uint64_t mix(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report->message, sizeof report->message, format, arguments);
    va_end(arguments);
}

/* The first thread to get here gives the verdict. The others wait for it to end the process. */
static _Noreturn void decide(enum verdict verdict, const char *message) {
    if (atomic_exchange_explicit(&report->decided, true, memory_order_relaxed)) {
        nap(SECOND);
    } else {
        note("%s", message);
        report->verdict = verdict;
    }
    raise(SIGKILL); /* even _exit() would have TSan list the other threads as leaked */
    abort();
}

void fail(const char *format, ...) {
    char message[sizeof report->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    decide(FAIL, message);
}

void skip(const char *reason) {
    decide(SKIP, reason);
}

pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20); /* so that many fit in 32 bits */
    succeeds(pthread_create(&thread, &attributes, body, argument), "pthread_create");
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct rig *rig = worker->rig;
    const struct scenario *scenario = rig->scenario;
    step *const *steps = worker->mark == MARK && *scenario->lead ? scenario->lead : scenario->steps;
    size_t choices = 1;
    while (steps[choices])
        choices++;

    relaxed_add(&rig->started, 1);
    while (relaxed_load(&rig->started) < rig->threads)
        nap(50 * MICROSECOND);
    do {
        steps[below(&worker->random, choices)](worker);
        worker->counts[STEPS]++;
    } while (!relaxed_load(&rig->stop));
    relaxed_add(&rig->finished, 1);
    return NULL;
}

static struct worker *new_worker(struct rig *rig, unsigned index) {
    struct worker *worker = calloc(1, sizeof *worker);
    CHECK(worker, "out of memory");
    worker->rig = rig;
    worker->mark = MARK | index;
    worker->random = mix(&rig->random);
    for (size_t i = 0; i < LENGTH(worker->requests); i++) {
        worker->requests[i].worker = worker;
        sem_init(&worker->requests[i].answered, 0, 0);
    }
    return worker;
}

static void free_worker(struct worker *worker) {
    for (size_t i = 0; i < LENGTH(worker->requests); i++)
        sem_destroy(&worker->requests[i].answered);
    free(worker);
}

static void tally(const weir_stats *before, const weir_stats *after) {
    report->counts[DRAINS] += after->drains - before->drains;
    report->counts[GROWS] += after->grows - before->grows;
    report->counts[WAITS] += after->waits - before->waits;
    report->counts[TIMEOUTS] += after->timeouts - before->timeouts;
    report->counts[DISCARDED] += after->discarded - before->discarded;
    report->counts[TRIMMED] += after->trimmed - before->trimmed;
    report->counts[RETIRED] += after->retired - before->retired;
    report->counts[INVALID] += after->invalid - before->invalid;
    report->counts[FAILED] += after->construct_failures - before->construct_failures;
    report->counts[TURNED_AWAY] += after->waits_refused - before->waits_refused;
}

/* Rounds are short, since a fresh pool and the moment when work stops are where bugs show. */
void run_workers(struct rig *rig) {
    struct worker *workers[MOST_THREADS];
    unsigned threads = rig->threads;
    alarm(options.timeout); /* its signal ends a process that hangs */
    CHECK(getppid() == supervisor, "nobody is waiting for the result");
    weir_stats before = stats_of(rig);
    relaxed_store(&rig->stop, false);
    relaxed_store(&rig->started, 0);
    relaxed_store(&rig->finished, 0);
    for (unsigned i = 0; i < threads; i++) {
        workers[i] = new_worker(rig, i);
        workers[i]->thread = start_thread(work, workers[i]);
    }
    for (int left = 1 << below(&rig->random, 6); left && !relaxed_load(&rig->stop); left--)
        nap(MILLISECOND);
    relaxed_store(&rig->stop, true);

    for (unsigned i = 0; i < threads; i++)
        pthread_join(workers[i]->thread, NULL);
    for (unsigned i = 0; i < threads; i++) {
        for (size_t count = 0; count < COUNTS; count++)
            report->counts[count] += workers[i]->counts[count];
        free_worker(workers[i]);
    }
    weir_stats after = stats_of(rig);
    tally(&before, &after);

    struct worker *auditor = new_worker(rig, threads);
    rig_audit(auditor);
    free_worker(auditor);
    report->rounds++;
    show_progress();
}

void run_round(const struct scenario *scenario) {
    struct rig *rig = rig_create(scenario);
    run_workers(rig);
    rig_destroy(rig);
}

double elapsed(void) {
    return (double)(now() - report->start) / SECOND;
}

/* A run that never reached the path that it is for has shown nothing, so it goes on. */
static bool is_finished(const struct scenario *scenario) {
    return elapsed() >= options.seconds && report->counts[scenario->reaches];
}

static void run_rounds(const struct scenario *scenario) {
    do {
        run_round(scenario);
        CHECK(report->counts[scenario->reaches] || elapsed() < options.seconds + options.timeout,
              "the count of %s never rose above zero", count_names[scenario->reaches]);
    } while (!is_finished(scenario) && !(scenario->traits & SANDBOX));
}

static void judge_exit(int status) {
    if (!status || report->verdict != PASS)
        return;
    report->verdict = FAIL;
    if (WIFEXITED(status))
        note("exit status %d: see the sanitizer's report", WEXITSTATUS(status));
    else if (WTERMSIG(status) == SIGALRM)
        note("hang: a round did not end within %u s", options.timeout);
    else
        note("crash: %s", strsignal(WTERMSIG(status)));
}

static _Noreturn void give_up(const char *call) {
    fprintf(stderr, "weir-stress: %s: %s\n", call, strerror(errno));
    exit(EXIT_FAILURE);
}

/* A broken pool hands out wild pointers, mostly just beyond its own mappings. The guards turn a
 * write through one into a crash of the child, rather than a garbled report. */
static struct report *map_report(void) {
    enum { GUARD = 1 << 20 };

    char *memory =
        mmap(NULL, GUARD + sizeof *report + GUARD, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory + GUARD, sizeof *report, PROT_READ | PROT_WRITE))
        give_up("mmap");
    return (struct report *)(memory + GUARD);
}

void run_scenario(const struct scenario *scenario) {
    if (!report)
        report = map_report();
    *report = (struct report){.name = scenario->name, .start = now()};
    supervisor = getpid();
    /* Whoever started us may have left these ignored. */
    signal(SIGALRM, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    do {
        fflush(stdout);
        pid_t child = fork();
        if (!child) {
            alarm(options.timeout);
            (scenario->run ? scenario->run : run_rounds)(scenario);
            exit(EXIT_SUCCESS);
        }
        int status;
        if (child < 0 || waitpid(child, &status, 0) < 0)
            give_up("fork");
        judge_exit(status);
    } while (report->verdict == PASS && scenario->traits & SANDBOX && !is_finished(scenario));
    report->seconds = elapsed();
}
