/* The maintenance threads. Their state is under the registry's lock, so a fork finds it whole.
 *
 * A hook may hang, so no thread enters a member unless another is resting. Whichever resting thread
 * first sees that a round is due makes it. The latest round puts the next one off for as long as it
 * gets from member to member, so if it is held up, another begins. One that has been relieved still
 * goes on to its end. The relief leaves the members that have a thread in them to the round after,
 * or those further on would wait until every hook before them had all the calls that it may have.
 * Slow hooks can hold up every round, so now and then one is full even so. Two threads rest at
 * most, and any more exit.
 *
 *   phase     the thread                    leaves for
 *   RESTING   will look at `starts` again   WORKING; FINISHED, when it finds none
 *   WORKING   is in a round                 RESTING; FINISHED, when two rest already
 *   FINISHED  is yet to be joined           nothing, by whichever call takes it off the list
 *   VANISHED  stayed in the parent of a fork  likewise
 *
 * Nobody joins one with the lock held, or from inside a member, since the user's thread-local
 * destructors run on it. */
#include "../os/memory.h"
#include "../os/os.h"
#include "../runtime/registry.h"
#include "../upkeep/group.h"
#include "maintain.h"

enum phase { RESTING, WORKING, FINISHED, VANISHED, PHASES };

enum {
    RELIEVE_AFTER_NS = 5000000, /* in one member */
    FULL_ROUND_EVERY_NS = 100000000,
    /* More than a pool lets into its hooks. It bounds the threads even if its lock is stuck. */
    MOST_IN_A_MEMBER = 40,
    NAPS_AT_EXIT = 100, /* of a millisecond, for hooks that are about to return */
};

struct keeper {
    enum phase phase;
    uintptr_t handle;
    const void *self; /* its weir__os_thread_self(), from when it begins until it has finished */
    struct member *member; /* that it is in, or NULL */
    bool alone;            /* in this round, the system has refused it another thread */
    bool relieves;         /* this round leaves out the members that have a thread in them */
    struct keeper *next;
};

static struct {
    uint64_t starts;
    struct keeper *keepers;
    size_t count[PHASES];
    const struct keeper *leader; /* that of the latest round, until that ends */
    int64_t due, rested;         /* when the next round is to begin, and the soonest that it may */
    int64_t full_round_due;
    bool stale; /* since the latest round began, there is work that it may have missed */
    bool unloading;
    bool creating; /* a call has dropped the lock to create one, and no other may begin yet */
    bool has_conds;
    sync_cond wake;    /* they rest on this, */
    sync_cond settled; /* and stops wait on this; each that leaves passes the signal on */
} crew;

/* Lets the unloading of a program that never started one take no lock. */
static _Atomic uint32_t ever_started;

static void lock_crew(void) {
    for (sync_lock(weir__registry_mutex()); crew.creating; sync_lock(weir__registry_mutex())) {
        sync_unlock(weir__registry_mutex());
        weir__os_nap();
    }
}

static void enter_phase(struct keeper *keeper, enum phase phase) {
    crew.count[keeper->phase]--;
    crew.count[keeper->phase = phase]++;
}

static size_t count_running(void) {
    return crew.count[RESTING] + crew.count[WORKING];
}

/* With NULL, this finds one that is yet to begin. */
static struct keeper *find_keeper(const void *self) {
    struct keeper *keeper = crew.keepers;
    while (keeper && (keeper->phase >= FINISHED || keeper->self != self))
        keeper = keeper->next;
    return keeper;
}

/* 1. Threads come and go. */

static void *keep_maintaining(void *unused);

/* The caller has a pin, which passes to the thread. Creating one allocates, which must not be done
 * under a lock that a fork takes. */
static int add_keeper(void) {
    crew.creating = true;
    sync_unlock(weir__registry_mutex());
    struct keeper *keeper = weir__alloc(sizeof *keeper);
    int error = keeper ? weir__os_start_thread(&keeper->handle, keep_maintaining) : ENOMEM;
    if (error)
        weir__free(keeper, sizeof *keeper);
    sync_lock(weir__registry_mutex());
    crew.creating = false;
    if (!error) {
        keeper->next = crew.keepers;
        crew.keepers = keeper;
        crew.count[RESTING]++;
    }
    return error;
}

static void unlock_and_join_finished(void) {
    struct keeper *gone = NULL, *keeper;
    for (struct keeper **at = &crew.keepers;
         (crew.count[FINISHED] || crew.count[VANISHED]) && (keeper = *at);) {
        if (keeper->phase < FINISHED) {
            at = &keeper->next;
            continue;
        }
        crew.count[keeper->phase]--;
        *at = keeper->next;
        keeper->next = gone;
        gone = keeper;
    }
    sync_unlock(weir__registry_mutex());
    while ((keeper = gone)) {
        gone = keeper->next;
        if (keeper->phase == FINISHED)
            weir__os_join_thread(keeper->handle);
        weir__free(keeper, sizeof *keeper);
    }
}

/* Has the lock, but drops it meanwhile. */
static bool provide_relief(void) {
    sync_unlock(weir__registry_mutex());
    bool pinned = weir__os_pin_library();
    lock_crew();
    bool needed = crew.starts && !crew.count[RESTING], added = pinned && needed && !add_keeper();
    if (pinned && !added) {
        sync_unlock(weir__registry_mutex());
        weir__os_unpin_library();
        lock_crew();
    }
    return added || !needed;
}

/* 2. Rounds. */

static void leave_member(struct keeper *keeper) {
    if (keeper->member)
        keeper->member->keepers--;
    keeper->member = NULL;
}

static int64_t keep_member(struct member *member, void *context) {
    struct keeper *keeper = context;
    lock_crew();
    while (crew.starts && !crew.count[RESTING] && !keeper->alone)
        keeper->alone = !provide_relief();
    if (crew.leader == keeper)
        crew.due = weir__os_now() + RELIEVE_AFTER_NS;
    bool enters = crew.starts && member->keepers < (keeper->relieves ? 1 : MOST_IN_A_MEMBER);
    member->keepers += enters;
    keeper->member = enters ? member : NULL;
    sync_unlock(weir__registry_mutex());
    int64_t next_ns = enters             ? member->maintain(member)
                      : keeper->relieves ? RELIEVE_AFTER_NS
                                         : MAINTAIN_AT_LEAST_EVERY_NS;
    sync_lock(weir__registry_mutex());
    leave_member(keeper);
    sync_unlock(weir__registry_mutex());
    return next_ns;
}

static void note_more_work(void) {
    if (crew.starts && !crew.stale && !crew.leader)
        sync_signal(&crew.wake);
    crew.stale = true;
}

static void make_round(struct keeper *keeper, int64_t now) {
    enter_phase(keeper, WORKING);
    keeper->alone = false;
    keeper->relieves = crew.leader && now < crew.full_round_due;
    if (!keeper->relieves)
        crew.full_round_due = now + FULL_ROUND_EVERY_NS;
    crew.leader = keeper;
    crew.stale = false;
    crew.due = now + RELIEVE_AFTER_NS;
    sync_signal(&crew.wake); /* the other may be asleep until much later */
    sync_unlock(weir__registry_mutex());
    struct round round = weir__maintain_all(keep_member, keeper);
    lock_crew();
    unlock_and_join_finished();
    lock_crew();
    if (crew.leader == keeper) {
        now = weir__os_now();
        crew.leader = NULL;
        crew.due = now + round.next_ns;
        crew.rested = now + earlier(round.rest_ns, round.next_ns);
    } else {
        note_more_work();
    }
    enter_phase(keeper, RESTING);
}

static void *keep_maintaining(void *unused) {
    struct os_caller caller = weir__os_enter_hook();
    lock_crew();
    struct keeper *keeper = find_keeper(NULL);
    keeper->self = weir__os_thread_self();
    while (crew.starts && crew.count[RESTING] <= 2) {
        int64_t now = weir__os_now(), due = crew.stale && !crew.leader ? crew.rested : crew.due;
        if (now >= due)
            make_round(keeper, now);
        else
            sync_wait(&crew.wake, weir__registry_mutex(), due, sync_never_cancelled, NULL);
    }
    if (!crew.starts && !crew.unloading) {
        enter_phase(keeper, WORKING); /* so that a start does not count on it */
        sync_unlock(weir__registry_mutex());
        weir__groups_lose_timer();
        lock_crew();
    }
    enter_phase(keeper, FINISHED);
    if (crew.has_conds) {
        sync_signal(&crew.wake);
        sync_signal(&crew.settled);
    }
    sync_unlock(weir__registry_mutex());
    weir__os_leave_hook(caller);
    return unused;
}

/* 3. Starts and stops. */

/* If a hook on one of them forked, the child is that thread, and exits when the hook returns. */
static void forget_threads_in_child(void) {
    crew.starts = 0;
    crew.creating = false;
    crew.has_conds = false; /* they may list sleepers that the child lacks */
    crew.leader = NULL;
    const struct keeper *own = find_keeper(weir__os_thread_self());
    for (struct keeper *keeper = crew.keepers; keeper; keeper = keeper->next) {
        if (keeper != own) {
            leave_member(keeper);
            enter_phase(keeper, VANISHED);
        }
    }
}

static bool prepare_to_start(void) {
    static const struct registry_watcher watcher = {note_more_work, forget_threads_in_child};
    if (!crew.has_conds && sync_cond_init(&crew.wake)) {
        crew.has_conds = sync_cond_init(&crew.settled);
        if (!crew.has_conds)
            sync_cond_destroy(&crew.wake);
    }
    return crew.has_conds && weir__registry_watch(&watcher);
}

/* This needs no pin, so the threads' own hooks do not wait for the loader. */
static bool count_further_start(void) {
    lock_crew();
    bool further = crew.starts;
    crew.starts += further;
    sync_unlock(weir__registry_mutex());
    return further;
}

int weir_start_maintenance(void) {
    if (count_further_start())
        return 0;
    store_relaxed(&ever_started, 1);
    if (!weir__os_watch_for_exit())
        return ENOMEM;
    if (!weir__os_pin_library())
        return EAGAIN;
    lock_crew();
    int error = crew.unloading ? ECANCELED : prepare_to_start() ? 0 : ENOMEM;
    bool added = !error && !crew.count[RESTING] && !(error = add_keeper());
    if (!error && !crew.starts++) { /* a stop may have cut the last round short */
        crew.leader = NULL;
        crew.due = crew.rested = 0;
        sync_signal(&crew.wake);
        sync_signal(&crew.settled);
    }
    unlock_and_join_finished();
    if (!added)
        weir__os_unpin_library();
    return error;
}

/* With the lock, which it drops. Unless a start remains or comes, it sees all but `own` out. */
static void unlock_and_settle(const struct keeper *own) {
    if (!crew.starts && crew.has_conds) {
        struct os_caller caller = weir__os_enter_hook();
        sync_signal(&crew.wake);
        while (!crew.starts && count_running() > !!own)
            sync_wait(&crew.settled, weir__registry_mutex(), INT64_MAX, sync_never_cancelled, NULL);
        sync_signal(&crew.settled);
        weir__os_leave_hook(caller);
    }
    unlock_and_join_finished();
}

int weir_stop_maintenance(void) {
    lock_crew();
    int error = crew.starts ? 0 : EALREADY;
    crew.starts -= !error;
    if (!find_keeper(weir__os_thread_self())) {
        unlock_and_settle(NULL);
        return error;
    }
    /* Two hooks that waited for each other would never return. */
    if (crew.has_conds)
        sync_signal(&crew.wake);
    sync_unlock(weir__registry_mutex());
    return error;
}

/* Code that is about to be unmapped must have no thread in it, however long that takes. The end of
 * the process waits only a moment, so that a leak checker usually finds the threads gone. */
AT_UNLOAD(stop_at_unload) {
    if (!load_relaxed(&ever_started))
        return;
    bool exiting = weir__os_is_exiting();
    lock_crew();
    crew.unloading = true;
    crew.starts = 0;
    const struct keeper *own = find_keeper(weir__os_thread_self());
    if (!exiting) {
        unlock_and_settle(own);
        return;
    }
    for (int naps = 0; naps < NAPS_AT_EXIT && crew.has_conds && count_running() > !!own; naps++) {
        sync_signal(&crew.wake);
        sync_unlock(weir__registry_mutex());
        weir__os_sleep(1000000);
        lock_crew();
    }
    unlock_and_join_finished();
}
