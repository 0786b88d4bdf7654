/* The steps that only POSIX has: cancelling a thread, and fork. */
#include "../stress.h"

#include "posix.h"
#include <sys/wait.h>
#include <unistd.h>

static void wait_until_cancelled(void *argument) {
    struct worker *worker = argument;
    worker->requests[0].error = weir_acquire_timed(worker->rig->pool, WEIR_FOREVER, worker->hand);
}

/* A thread that is cancelled just as it is served must pass the object on. */
void cancel_thread(struct worker *worker) {
    struct rig *rig = worker->rig;
    struct entry entry = ledger_enter(&rig->objects, 1, true);
    struct thread *thread = start_thread(wait_until_cancelled, worker);
    for (size_t turns = below(&worker->random, 4); turns; turns--)
        yield();
    pthread_cancel(thread->id);
    if (!join_thread(thread)) {
        worker->counts[CANCELLED]++;
    } else if (worker->requests[0].error) {
        refused(worker, &rig->objects, entry, worker->requests[0].error);
    } else {
        own(worker, worker->hand, 1);
        give(worker, 1);
    }
    ledger_settle(&rig->objects, 1);
}

/* The child can acquire everything, twice over, but for what the vanished threads had asked for. */
static void check_child(struct worker *worker) {
    struct rig *rig = worker->rig;
    alarm(options.timeout);
    if (relaxed_load(&rig->closing))
        return;
    /* An object that a vanished thread had in a hook is gone, with no `destruct` to say so. */
    relaxed_store(&rig->alive, stats_of(rig).built);
    size_t demand = ledger_demand(&rig->objects), first = exhaust(worker, false);
    CHECK(first + demand >= rig->objects.limit,
          "after a fork, %zu of %zu objects can be acquired, and other threads held at most %zu",
          first, rig->objects.limit, demand);
    size_t second = exhaust(worker, false);
    CHECK(second == first, "after a fork, %zu objects were released but %zu came back", first,
          second);
}

void fork_child(struct worker *worker) {
    struct rig *rig = worker->rig;
    /* A sanitizer's malloc may stay locked in the child, so make this thread's caches now. */
    burst(worker);
    if (rig->parts)
        weir_release(rig->parts, weir_acquire(rig->parts));

    pid_t child = fork();
    succeeds(child < 0 ? errno : 0, "fork");
    if (!child) {
        check_child(worker);
        _exit(0);
    }
    int status;
    succeeds(waitpid(child, &status, 0) < 0 ? errno : 0, "waitpid");
    CHECK(!status, "the child of a fork ended with status %#x", (unsigned)status);
    worker->counts[FORKS]++;
}
