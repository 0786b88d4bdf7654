/* Runs a scenario, round after round, in a child process. A crash, a hang or a sanitizer's report
 * then ends only the child, and becomes a failure like any other. */
#include "stress.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct report *report;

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
    end_child();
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

static void work(void *argument) {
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
}

static struct worker *new_worker(struct rig *rig, unsigned index) {
    struct worker *worker = calloc(1, sizeof *worker);
    CHECK(worker, "out of memory");
    worker->rig = rig;
    worker->mark = MARK | index;
    worker->random = mix(&rig->random);
    for (size_t i = 0; i < LENGTH(worker->requests); i++) {
        worker->requests[i].worker = worker;
        worker->requests[i].answered = semaphore_create();
    }
    return worker;
}

static void free_worker(struct worker *worker) {
    for (size_t i = 0; i < LENGTH(worker->requests); i++)
        semaphore_destroy(worker->requests[i].answered);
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
    restart_watchdog();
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
        join_thread(workers[i]->thread);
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

/* Where there is no fork, `mixed` does without. */
enum count goal(const struct scenario *scenario) {
    return scenario->reaches == FORKS && system_lacks(FORKING) ? ACQUIRED : scenario->reaches;
}

/* A run that never reached the path that it is for has shown nothing, so it goes on. */
static bool is_finished(const struct scenario *scenario) {
    return elapsed() >= options.seconds && report->counts[goal(scenario)];
}

static void run_rounds(const struct scenario *scenario) {
    do {
        run_round(scenario);
        CHECK(report->counts[goal(scenario)] || elapsed() < options.seconds + options.timeout,
              "the count of %s never rose above zero", count_names[goal(scenario)]);
    } while (!is_finished(scenario) && !(scenario->traits & SANDBOX));
}

void run_as_child(void) {
    const struct scenario *scenario = find_scenario(report->name);
    if (!report->rounds)
        report->start = now(); /* a process can take long to start */
    restart_watchdog();
    (scenario->run ? scenario->run : run_rounds)(scenario);
    exit(EXIT_SUCCESS);
}

/* A child that has given its own verdict ends badly on purpose. */
void child_failed(const char *format, ...) {
    if (report->verdict != PASS)
        return;
    report->verdict = FAIL;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(report->message, sizeof report->message, format, arguments);
    va_end(arguments);
}

void child_hung(void) {
    child_failed("hang: a round did not end within %u s", options.timeout);
}

void run_scenario(const struct scenario *scenario) {
    *report = (struct report){.start = now()};
    snprintf(report->name, sizeof report->name, "%s", scenario->name);
    if (system_lacks(scenario->traits)) {
        report->verdict = SKIP;
        note("%s", system_lacks(scenario->traits));
        return;
    }
    do {
        fflush(stdout);
        supervise_child();
    } while (report->verdict == PASS && scenario->traits & SANDBOX && !is_finished(scenario));
    report->seconds = elapsed();
}
