/* The maintenance thread. Its state is under the registry's lock, so a fork finds it whole.
 *
 *   phase     the thread                   leaves for
 *   ABSENT    there is none                RUNNING, by a start
 *   RUNNING   will look at `starts` again  FINISHED, when it finds none
 *   FINISHED  is yet to be joined          ABSENT, by whichever call is to join it
 *
 * So a start that overtakes a stop keeps the same thread, and no two rounds of it ever overlap.
 * Nobody joins it with the lock held, since the user's thread-local destructors run on it. */
#include "../os/os.h"
#include "../runtime/registry.h"
#include "maintain.h"

enum phase { ABSENT, RUNNING, FINISHED };

static struct {
    enum phase phase;
    uint64_t starts;
    uintptr_t handle;
    const void *self;  /* its weir__os_thread_self(), while it is RUNNING and has begun */
    bool more_members; /* since its last round began */
    bool unloading;
    bool creating; /* a start has dropped the lock to create it, and no other call may begin yet */
    bool has_conds;
    sync_cond wake;    /* it sleeps on this, */
    sync_cond settled; /* and stops on this; each that wakes passes the signal on */
} keeper;

/* Lets the unloading of a program that never started it take no lock. */
static _Atomic uint32_t ever_started;

static void lock_keeper(void) {
    for (sync_lock(weir__registry_mutex()); keeper.creating; sync_lock(weir__registry_mutex())) {
        sync_unlock(weir__registry_mutex());
        weir__os_nap();
    }
}

static void sleep_after(struct round round) {
    int64_t ended = weir__os_now();
    while (keeper.starts) {
        bool early = keeper.more_members && round.rest_ns < round.next_ns;
        int64_t due = ended + (early ? round.rest_ns : round.next_ns);
        if (weir__os_now() >= due)
            return;
        sync_wait(&keeper.wake, weir__registry_mutex(), due, sync_never_cancelled, NULL);
    }
}

static void *keep_maintaining(void *unused) {
    sync_mutex *lock = weir__registry_mutex();
    struct os_caller caller = weir__os_enter_hook();
    lock_keeper();
    keeper.self = weir__os_thread_self();
    while (keeper.starts) {
        keeper.more_members = false;
        sync_unlock(lock);
        struct round round = weir__maintain_all();
        sync_lock(lock);
        sleep_after(round);
    }
    keeper.phase = FINISHED;
    keeper.self = NULL;
    if (keeper.has_conds)
        sync_signal(&keeper.settled);
    sync_unlock(lock);
    weir__os_leave_hook(caller);
    return unused;
}

static void wake_for_new_member(void) {
    if (keeper.starts && !keeper.more_members)
        sync_signal(&keeper.wake);
    keeper.more_members = true;
}

/* If one of the thread's own hooks forked, the child is that thread, and exits after its round. */
static void forget_thread_in_child(void) {
    keeper.starts = 0;
    keeper.creating = false;
    keeper.has_conds = false; /* they may list sleepers that the child lacks */
    if (keeper.self != weir__os_thread_self()) {
        keeper.phase = ABSENT;
        keeper.self = NULL;
    }
}

static bool prepare_to_start(void) {
    static const struct registry_watcher watcher = {wake_for_new_member, forget_thread_in_child};
    if (!keeper.has_conds && sync_cond_init(&keeper.wake)) {
        keeper.has_conds = sync_cond_init(&keeper.settled);
        if (!keeper.has_conds)
            sync_cond_destroy(&keeper.wake);
    }
    store_relaxed(&ever_started, 1);
    return keeper.has_conds && weir__registry_watch(&watcher);
}

/* Creating a thread allocates, which must not be done under a lock that a fork takes. */
static int create_thread(void) {
    uintptr_t handle;
    keeper.creating = true;
    sync_unlock(weir__registry_mutex());
    int error = weir__os_start_thread(&handle, keep_maintaining);
    sync_lock(weir__registry_mutex());
    keeper.creating = false;
    if (!error) {
        keeper.phase = RUNNING;
        keeper.handle = handle;
    }
    return error;
}

/* This needs no pin, so the thread's own hooks do not wait for the loader. */
static bool count_further_start(void) {
    lock_keeper();
    bool further = keeper.starts;
    keeper.starts += further;
    sync_unlock(weir__registry_mutex());
    return further;
}

int weir_start_maintenance(void) {
    if (count_further_start())
        return 0;
    if (!weir__os_pin_library())
        return EAGAIN;
    lock_keeper();
    uintptr_t old = keeper.handle;
    bool started = false, replaced = false;
    int error = keeper.unloading ? ECANCELED : prepare_to_start() ? 0 : ENOMEM;
    if (!error && keeper.phase != RUNNING) {
        /* The old thread is ours to join. A stop may wake while we have dropped the lock. */
        replaced = keeper.phase == FINISHED;
        keeper.phase = ABSENT;
        error = create_thread();
        started = !error;
    }
    if (!error) {
        keeper.starts++;
        sync_signal(&keeper.settled);
    }
    sync_unlock(weir__registry_mutex());
    if (!started)
        weir__os_unpin_library();
    if (replaced)
        weir__os_join_thread(old);
    return error;
}

/* With the lock, which it drops. Unless a start remains or comes, it sees the thread out. */
static void unlock_and_settle(void) {
    sync_mutex *lock = weir__registry_mutex();
    bool elsewhere = keeper.phase == RUNNING && keeper.self != weir__os_thread_self();
    if (!keeper.starts && elsewhere && keeper.has_conds) {
        struct os_caller caller = weir__os_enter_hook();
        sync_signal(&keeper.wake);
        while (!keeper.starts && keeper.phase == RUNNING)
            sync_wait(&keeper.settled, lock, INT64_MAX, sync_never_cancelled, NULL);
        sync_signal(&keeper.settled);
        weir__os_leave_hook(caller);
    }
    uintptr_t handle = keeper.handle;
    bool finished = keeper.phase == FINISHED;
    if (finished)
        keeper.phase = ABSENT;
    sync_unlock(lock);
    if (finished)
        weir__os_join_thread(handle);
}

int weir_stop_maintenance(void) {
    lock_keeper();
    int error = keeper.starts ? 0 : EALREADY;
    keeper.starts -= !error;
    unlock_and_settle();
    return error;
}

/* The thread's code is about to be unmapped, or the process to end. */
AT_UNLOAD(stop_at_unload) {
    if (!load_relaxed(&ever_started))
        return;
    lock_keeper();
    keeper.unloading = true;
    keeper.starts = 0;
    unlock_and_settle();
}
