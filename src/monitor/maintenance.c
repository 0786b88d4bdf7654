/* Maintenance of the whole process: weir_maintain(), and the threads that do it for the user.
 *
 * A round calls `maintain` for each member of the registry that has one. A hook may hang in there,
 * so a thread enters a member only while another thread rests, and starts one if none does.
 *
 * The first resting thread to see that a round is due makes it, and is the leader. Each time the
 * leader reaches a member, it puts the next round off by 5 ms. So if it is held up, a resting
 * thread begins another round and leads from then on. The old leader still goes on to its own end.
 *
 * Such a relief round passes over the members that have a thread in them. Otherwise those further
 * on would wait until every hook before them had all the calls that it may have. But slow hooks can
 * hold up every round, so one round in each 100 ms is a full one even so.
 *
 * Each thread is on one of four lists:
 *
 *   resting    will look at `starts` again, and leaves if there is none or if two others rest
 *   working    is in a round
 *   finished   has left our code, and may be running the user's thread-local destructors
 *   joining    the same, and another thread is waiting for it to exit
 *
 * All of this is under the registry's lock, so a fork finds it whole. Those destructors may make
 * any call, so nobody joins a thread with that lock held, or from inside a member. */
#include "../os/memory.h"
#include "../os/os.h"
#include "../runtime/registry.h"
#include "../upkeep/group.h"

enum {
    RELIEVE_AFTER_NS = 5000000,
    FULL_ROUND_EVERY_NS = 100000000,
    /* Among thousands of pools one is always about to be due, and every round asks them all. */
    REST_PER_MEMBER_NS = 10000,
    MOST_RESTING = 2,
    /* More than a pool lets into its hooks. It bounds the threads even if its lock is stuck. */
    MOST_IN_A_MEMBER = 40,
    MILLISECONDS_AT_EXIT = 100, /* for hooks and destructors that are about to return */
};

/* A maintenance thread. */
struct keeper {
    struct os_thread thread;
    struct keepers *list; /* NULL until the call that starts it has the lock again */
    struct keeper *next, *previous;
    sync_cond wake;        /* it rests on this */
    const void *self;      /* its weir__os_thread_self(), once it has begun */
    struct member *member; /* that it is in, or NULL */
    bool vanished;         /* it stayed in the parent of a fork, so only this record is left */
};

struct keepers {
    struct keeper *first, *last;
    size_t count;
};

struct round {
    struct keeper *keeper; /* that makes it, or NULL in weir_maintain() */
    bool is_relief;
    bool alone;      /* the system has refused it another thread, so it does not ask again */
    int64_t next_ns; /* as weir_maintain() returns it */
    int64_t rest_ns; /* the least pause that keeps such rounds a small part of one processor */
};

static struct {
    uint64_t starts; /* that have not been taken back */
    bool unloading;  /* no start succeeds any more */
    struct keepers resting, working, finished, joining;
    sync_cond changed; /* stops wait on this, for a thread to finish or be joined, or for a start */
} crew = {.changed = SYNC_COND_INIT};

static struct {
    const struct keeper *leader; /* NULL once the latest round has ended */
    int64_t due;                 /* when the next round is to begin */
    bool has_news;  /* there is work that the latest round may have missed, so the next begins */
    int64_t rested; /* at this time instead, which is no later */
    int64_t full_round_due;
} schedule;

/* Lets a program that never started a thread be unloaded without the lock. */
static _Atomic uint32_t ever_started;

/* 1. Threads come and go. These have the lock, and those that wait drop it meanwhile. */

static void lock_crew(void) {
    sync_lock(weir__registry_mutex());
}

static void unlock_crew(void) {
    sync_unlock(weir__registry_mutex());
}

static void sleep_unlocked(long ns) {
    unlock_crew();
    weir__os_sleep(ns);
    lock_crew();
}

/* NULL is no list. */
static void move_keeper(struct keeper *keeper, struct keepers *to) {
    if (keeper->list) {
        list_remove(keeper->list, keeper, next, previous);
        keeper->list->count--;
    }
    keeper->list = to;
    if (to) {
        list_insert(to, keeper, to->last, next, previous);
        to->count++;
    }
}

static void wake_resting(void) {
    for (struct keeper *keeper = crew.resting.first; keeper; keeper = keeper->next)
        sync_signal(&keeper->wake);
}

/* The calling thread, if a hook has called us from a round. */
static const struct keeper *own_keeper(void) {
    const struct keeper *keeper = crew.working.first;
    while (keeper && keeper->self != weir__os_thread_self())
        keeper = keeper->next;
    return keeper;
}

static void free_keeper(struct keeper *keeper) {
    if (!keeper->vanished) /* or it may list a sleeper that this process lacks */
        sync_cond_destroy(&keeper->wake);
    weir__free(keeper, sizeof *keeper);
}

static void run_keeper(struct os_thread *thread);

static int create_keeper(struct keeper **created) {
    struct keeper *keeper = weir__alloc(sizeof *keeper);
    if (!keeper || !sync_cond_init(&keeper->wake)) {
        weir__free(keeper, sizeof *keeper);
        return ENOMEM;
    }
    keeper->thread.run = run_keeper;
    int error = weir__os_start_thread(&keeper->thread);
    if (error)
        free_keeper(keeper);
    else
        *created = keeper;
    return error;
}

/* Creating a thread allocates, which must not be done under a lock that a fork takes. So two calls
 * may each add one where one would have done, and any that are too many then leave. */
static int add_resting_keeper(void) {
    struct keeper *keeper = NULL;
    unlock_crew();
    int error = create_keeper(&keeper);
    lock_crew();
    if (keeper)
        move_keeper(keeper, &crew.resting);
    return error;
}

static void join_finished(int64_t deadline) {
    for (struct keeper *keeper; (keeper = crew.finished.first);) {
        bool exists = !keeper->vanished;
        move_keeper(keeper, &crew.joining);
        unlock_crew();
        if (exists)
            weir__os_join_thread(&keeper->thread, deadline);
        lock_crew();
        move_keeper(keeper, NULL);
        sync_broadcast(&crew.changed);
        unlock_crew();
        free_keeper(keeper);
        lock_crew();
    }
}

/* 2. Rounds. */

/* False if the round is to pass this member over. */
static bool enter_member(struct round *round, struct member *member) {
    lock_crew();
    if (crew.starts && !crew.resting.count && !round->alone)
        round->alone = add_resting_keeper() != 0;
    if (schedule.leader == round->keeper)
        schedule.due = weir__os_now() + RELIEVE_AFTER_NS;
    bool enters = crew.starts && member->keepers < (round->is_relief ? 1 : MOST_IN_A_MEMBER);
    if (enters) {
        member->keepers++;
        round->keeper->member = member;
    }
    unlock_crew();
    return enters;
}

static void leave_member(struct keeper *keeper) {
    if (keeper->member)
        keeper->member->keepers--;
    keeper->member = NULL;
}

static int64_t maintain_on_keeper(struct round *round, struct member *member) {
    if (!enter_member(round, member))
        return round->is_relief ? RELIEVE_AFTER_NS : MAINTAIN_AT_LEAST_EVERY_NS;
    int64_t next_ns = member->maintain(member);
    lock_crew();
    leave_member(round->keeper);
    unlock_crew();
    return next_ns;
}

static int maintain_member(struct member *member, void *context) {
    struct round *round = context;
    int64_t next_ns = round->keeper ? maintain_on_keeper(round, member) : member->maintain(member);
    round->next_ns = earlier(round->next_ns, next_ns);
    round->rest_ns = earlier(round->rest_ns + REST_PER_MEMBER_NS, MAINTAIN_AT_LEAST_EVERY_NS);
    return 0;
}

/* With no lock. Afterwards `rest_ns` is at most `next_ns`. */
static void make_round(struct round *round) {
    round->next_ns = MAINTAIN_AT_LEAST_EVERY_NS;
    weir__registry_visit(MAINTAINED, maintain_member, round);
    if (round->next_ns)
        round->next_ns = later(round->next_ns, round->rest_ns);
    else
        round->rest_ns = 0; /* work is due now */
}

int64_t weir_maintain(weir_pool *pool) {
    if (pool)
        return pool->member.maintain ? pool->member.maintain(&pool->member)
                                     : MAINTAIN_AT_LEAST_EVERY_NS;
    struct round round = {0};
    make_round(&round);
    return round.next_ns;
}

/* A leader looks at the news when its round ends, so only without one is anybody woken. */
static void note_more_work(void) {
    if (!schedule.has_news && !schedule.leader)
        wake_resting();
    schedule.has_news = true;
}

static void lead_round(struct keeper *keeper, int64_t now) {
    struct round round = {.keeper = keeper,
                          .is_relief = schedule.leader && now < schedule.full_round_due};
    if (!round.is_relief)
        schedule.full_round_due = now + FULL_ROUND_EVERY_NS;
    schedule.leader = keeper;
    schedule.has_news = false;
    schedule.due = now + RELIEVE_AFTER_NS;
    move_keeper(keeper, &crew.working);
    wake_resting(); /* they may be asleep until much later than that */

    unlock_crew();
    make_round(&round);
    lock_crew();
    join_finished(INT64_MAX);

    if (schedule.leader == keeper) {
        now = weir__os_now();
        schedule.leader = NULL;
        schedule.due = now + round.next_ns;
        schedule.rested = now + round.rest_ns;
    } else {
        note_more_work(); /* its relief has not seen what this round left to do */
    }
    move_keeper(keeper, &crew.resting);
}

static void run_keeper(struct os_thread *thread) {
    struct keeper *keeper = container_of(thread, struct keeper, thread);
    struct os_caller caller = weir__os_enter_hook();
    lock_crew();
    while (!keeper->list)
        sleep_unlocked(NAP_NS);
    keeper->self = weir__os_thread_self();

    while (crew.starts && crew.resting.count <= MOST_RESTING) {
        int64_t now = weir__os_now();
        int64_t due = schedule.has_news && !schedule.leader ? schedule.rested : schedule.due;
        if (now >= due)
            lead_round(keeper, now);
        else
            sync_wait(&keeper->wake, weir__registry_mutex(), due, sync_never_cancelled, NULL);
    }

    if (!crew.starts && !crew.unloading) {
        move_keeper(keeper, &crew.working); /* so that a start does not count on it */
        unlock_crew();
        weir__groups_lose_timer();
        lock_crew();
    }
    move_keeper(keeper, &crew.finished);
    wake_resting(); /* it may have been the only one to know when a round is due */
    sync_broadcast(&crew.changed);
    unlock_crew();
    weir__os_leave_hook(caller);
}

/* 3. Starts, stops, forks and the end. */

static void forget_keepers(const struct keepers *list, const struct keeper *own) {
    for (struct keeper *keeper = list->first, *next; keeper; keeper = next) {
        next = keeper->next;
        if (keeper != own) {
            leave_member(keeper);
            move_keeper(keeper, &crew.finished);
        }
    }
}

/* A fork handler cannot free the records, so it leaves them to join_finished(). If a hook forked,
 * the child is that thread, and exits when the hook returns. */
static void forget_keepers_in_child(void) {
    crew.starts = 0;
    schedule.leader = NULL;
    sync_cond_reset(&crew.changed);
    forget_keepers(&crew.joining, NULL);
    forget_keepers(&crew.resting, NULL);
    forget_keepers(&crew.working, own_keeper());
    for (struct keeper *keeper = crew.finished.first; keeper; keeper = keeper->next)
        keeper->vanished = true;
}

static int count_start(void) {
    static const struct registry_watcher watcher = {note_more_work, forget_keepers_in_child};
    if (!weir__registry_watch(&watcher))
        return ENOMEM;
    if (!crew.starts && !crew.resting.count && !crew.unloading) {
        int error = add_resting_keeper();
        if (error)
            return error;
    }
    if (crew.unloading)
        return ECANCELED;
    if (!crew.starts++) { /* a stop may have cut the last round short, so one is due now */
        schedule.leader = NULL;
        schedule.due = schedule.rested = 0;
        wake_resting();
        sync_broadcast(&crew.changed);
    }
    return 0;
}

int weir_start_maintenance(void) {
    store_relaxed(&ever_started, 1);
    lock_crew();
    int error = count_start();
    unlock_crew();
    return error;
}

static size_t count_running(void) {
    return crew.resting.count + crew.working.count;
}

/* Returns once all but `spared` threads have exited, or while there is a start. */
static void await_exits(size_t spared) {
    struct os_caller caller = weir__os_enter_hook();
    while (!crew.starts && count_running() + crew.finished.count + crew.joining.count > spared) {
        if (crew.finished.count)
            join_finished(INT64_MAX);
        else
            sync_wait(&crew.changed, weir__registry_mutex(), INT64_MAX, sync_never_cancelled, NULL);
    }
    weir__os_leave_hook(caller);
}

/* One of our own threads must not wait, since the others may be waiting for it: in a hook that has
 * called this too, or to join it while it runs its thread-local destructors. */
int weir_stop_maintenance(void) {
    bool may_wait = !weir__os_is_own_thread();
    lock_crew();
    int error = crew.starts ? 0 : EALREADY;
    if (crew.starts && !--crew.starts)
        wake_resting();
    if (may_wait)
        await_exits(0);
    unlock_crew();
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
    wake_resting();
    size_t spared = own_keeper() ? 1 : 0;
    if (exiting) {
        int64_t deadline = weir__os_now() + MILLISECONDS_AT_EXIT * INT64_C(1000000);
        for (int waited = 0; waited < MILLISECONDS_AT_EXIT && count_running() > spared; waited++)
            sleep_unlocked(1000000);
        join_finished(deadline);
    } else {
        await_exits(spared);
    }
    unlock_crew();
}
