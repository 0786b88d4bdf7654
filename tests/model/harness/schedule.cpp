/* Runs a check under Relacy's random scheduler, and decides when a thread gives way.
 *
 * Left alone, that scheduler picks a thread afresh at every step, so it almost never lets one get
 * far ahead. Here each schedule draws its own length of turn, and its own rate of long stalls. */
#include "relacy.hpp"

#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdio>

namespace {

constexpr unsigned step_limit = 50000;

struct {
    const check *what;
    bool trace;
    uint64_t schedule;
    outcome result;
} run;

struct {
    uint64_t random;
    unsigned steps;
    unsigned turn;                    /* mean steps between switches */
    unsigned stall_every;             /* mean steps between stalls, or 0 */
    bool threaded;                    /* between `before` and `after` */
    unsigned stall_in[MODEL_THREADS]; /* steps, or 0 */
    bool spinning[MODEL_THREADS];
    bool may_cancel[MODEL_THREADS];
    bool (*watch[MODEL_THREADS + 1])(const char *site);
    waitset *blocked_on[MODEL_THREADS];
    bool forked; /* and this is the child, where one thread runs and the others only leave */
} now;

jmp_buf exits[MODEL_THREADS];

/* Relacy's own switch points are turned off, except for this one. */
void give_way(bool spinning) {
    if (now.forked)
        return;
    rl::ctx().enable_preemption();
    if (spinning)
        rl::ctx().yield(1, $); /* also stops it from reading one stale value for ever */
    else
        rl::ctx().sched();
    rl::ctx().disable_preemption();
    if (now.forked)
        schedule_exit_thread();
}

/* Runs on the stack of the thread that faulted, and never returns to it. */
void on_fault(int /*signal*/) {
    model_fail("segmentation fault", nullptr);
}

struct suite : rl::test_suite<suite, MODEL_THREADS> {
    static void before() {
        now = {};
        now.random = ++run.schedule;
        now.turn = 1U << model_random(6);
        now.stall_every = model_random(4) ? 16U << model_random(4) : 0;
        statics_restore();
        memory_reset();
        atomics_reset();
        conduct_reset();
        os_reset();
        run.what->before();
        now.threaded = true;
    }

    static void thread(unsigned index) {
        if (static_cast<int>(index) >= run.what->threads || now.forked)
            return;
        rl::preemption_disabler only_where_we_say(rl::ctx());
        if (!_setjmp(exits[index]))
            run.what->thread(static_cast<int>(index));
        if (!now.forked && !_setjmp(exits[index]))
            os_thread_exits();
    }

    static void after() {
        now.threaded = false;
        run.what->after();
        if (!memory_all_freed() && !os_lost_a_lender())
            model_fail("memory was leaked", nullptr);
    }
};

} // namespace

outcome schedule_run(const check *check, uint64_t first, uint64_t last, bool trace) {
    run = {check, trace, first - 1, {}};
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_NODEFER | SA_RESETHAND;
    sigaction(SIGSEGV, &action, nullptr);

    rl::ostringstream quiet;
    rl::test_params params;
    params.output_stream = params.progress_stream = &quiet;
    params.initial_state = std::to_string(first);
    params.iteration_count = last;
    params.execution_depth_limit = UINT32_MAX;
    rl::test_result_e result =
        rl::run_test<suite, rl::random_scheduler<MODEL_THREADS>>(params, quiet, false);
    if (result != rl::test_result_success) {
        run.result.schedule = run.schedule;
        if (!run.result.what)
            run.result.what = rl::test_result_str(result);
    }
    return run.result;
}

void schedule_fail_at(const char *what, const char *site, const void *code,
                      const void *earlier_code) {
    run.result = {0, what, site, {code, earlier_code}};
    rl::ctx().fail_test(what, rl::test_result_user_assert_failed, $);
    __builtin_unreachable();
}

void schedule_pause(unsigned steps, const unsigned *watched) {
    unsigned until = now.steps + steps;
    unsigned was = watched ? *watched : 0;
    /* If no step is taken for this long, every other thread is finished, blocked or paused. */
    for (unsigned idle = 0; idle < 16 && now.threaded && now.steps < until;) {
        if (watched && *watched != was)
            return;
        unsigned seen = now.steps;
        give_way(false);
        idle = now.steps == seen ? idle + 1 : 0;
    }
}

void schedule_block(waitset &sleepers) {
    if (now.forked || !now.threaded)
        model_fail("deadlock: a thread that is alone waits for another", nullptr);
    now.blocked_on[running().index_] = &sleepers;
    sleepers.park_current(rl::ctx(), false, false, false, $);
    now.blocked_on[running().index_] = nullptr;
    if (now.forked)
        schedule_exit_thread();
}

/* They leave only once the caller has ended, so their stacks stay as they were until then. */
void schedule_stop_others() {
    now.forked = true;
    rl::systemwide_fence($); /* the child's memory is a copy, which has all that they stored */
    for (waitset *sleepers : now.blocked_on)
        if (sleepers)
            sleepers->unpark_all(rl::ctx(), $);
}

void schedule_watch(const char *site) {
    auto *watch = std::exchange(now.watch[model_thread()], nullptr);
    if (watch && !watch(site))
        now.watch[model_thread()] = watch;
}

void model_watch(bool (*watch)(const char *site)) {
    now.watch[model_thread()] = watch;
}

bool schedule_may_cancel() {
    return now.may_cancel[running().index_];
}

void schedule_exit_thread() {
    _longjmp(exits[running().index_], 1);
}

void schedule_trace(const char *site, const char *format, ...) {
    if (!run.trace)
        return;
    char event[100];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(event, sizeof event, format, arguments);
    va_end(arguments);
    const char *slash = strrchr(site, '/');
    printf("%c  %-20s %s\n", now.threaded ? '0' + model_thread() : '-', slash ? slash + 1 : site,
           event);
}

void model_fail(const char *what, const char *site) {
    schedule_fail_at(what, site, nullptr, nullptr);
}

/* SplitMix64. Relacy's own generator repeats patterns in its low bits. */
unsigned model_random(unsigned bound) {
    uint64_t bits = now.random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return static_cast<unsigned>((bits >> 32) * bound >> 32);
}

int model_thread() {
    return now.threaded ? running().index_ : MODEL_THREADS;
}

int model_tally(int *counter, int change) {
    return *counter += change;
}

void model_step() {
    if (++now.steps > step_limit)
        model_fail("livelock: a thread waits or retries for ever", nullptr);
    if (!now.threaded)
        return;
    int thread = running().index_;
    if (now.stall_in[thread] && !--now.stall_in[thread]) {
        schedule_pause(1000, nullptr);
        now.stall_in[thread] = model_random(2);
    } else if (std::exchange(now.spinning[thread], false)) {
        give_way(true);
    } else if (now.stall_every && !model_random(now.stall_every)) {
        model_stall();
    } else if (!model_random(now.turn)) {
        give_way(false);
    }
}

void model_stall() {
    schedule_pause(model_random(16U << model_random(6)), nullptr);
}

void model_stall_within(unsigned steps) {
    now.stall_in[running().index_] = 1 + model_random(steps);
}

void model_spin() {
    now.spinning[running().index_] = true;
}

void model_allow_cancel() {
    now.may_cancel[running().index_] = true;
}
