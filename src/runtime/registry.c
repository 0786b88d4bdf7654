/* The registry's lock comes before every other, and is held across a fork.
 *
 * A visit drops that lock while it shows a member, and never touches that member afterwards, since
 * the visitor may have destroyed it. It keeps its place by the next one, which unlisting moves on.
 */
#include "registry.h"

#include "../base/sync.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include "thread.h"
#include <stdlib.h>

/* A visit in progress, on its caller's stack. */
struct visit {
    enum roster roster;
    struct member *shown, *coming;
    sync_cond *destroyer; /* sleeps until `shown` changes */
    const void *thread;
    struct visit *next;
};

struct registry {
    sync_mutex lock;

    struct {
        struct member *first, *last;
    } rosters[ROSTERS]; /* of JOINED, outer members come first */
    struct visit *visits;
    uint64_t last_id;
    const struct registry_watcher *watcher;
};

static struct registry registry = {.lock = SYNC_MUTEX_INIT};
static bool fork_hooked;

static void notify_members(enum process_event event) {
    bool forwards = event == BEFORE_FORK;
    for (struct member *member = forwards ? registry.rosters[JOINED].first
                                          : registry.rosters[JOINED].last;
         member; member = forwards ? member->next[JOINED] : member->previous[JOINED])
        member->notify(member, event);
}

void weir__registry_freeze(struct lock *lock) {
    weir__lock_freeze(lock, &registry.lock);
}

static void before_fork(void) {
    sync_lock(&registry.lock);
    notify_members(BEFORE_FORK);
}

static void after_fork_in_parent(void) {
    notify_members(AFTER_FORK_IN_PARENT);
    sync_unlock(&registry.lock);
}

static void forget_other_threads_visits(void) {
    for (struct visit **at = &registry.visits; *at;) {
        (*at)->destroyer = NULL;
        if ((*at)->thread == weir__os_thread_self())
            at = &(*at)->next;
        else
            *at = (*at)->next;
    }
}

static void after_fork_in_child(void) {
    forget_other_threads_visits();
    weir__thread_forget_others();
    notify_members(AFTER_FORK_IN_CHILD);
    if (registry.watcher)
        registry.watcher->in_child();
    sync_unlock(&registry.lock);
}

static bool hook_fork(void) {
    if (!fork_hooked)
        fork_hooked = weir__os_on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    return fork_hooked;
}

/* Hooking at load means that no fork finds the lock held and the hooks missing. It also puts ours
 * inside the program's own, which may then use pools. */
AT_LOAD(at_load) {
    sync_lock(&registry.lock);
    hook_fork();
    sync_unlock(&registry.lock);
}

static void at_process_exit(void) {
    weir__annotate_stop_hiding();
    sync_lock(&registry.lock);
    notify_members(PROCESS_EXIT);
    sync_unlock(&registry.lock);
}

/* Only for leak checkers. Not a destructor, and not hooked at load: both run after gcc's LSan. It
 * may allocate, and so has no lock; if two threads both hook it, it does no harm to run twice. */
static bool hook_exit(void) {
    static atomic_bool hooked;
    if (!load_relaxed(&hooked) && (!weir__annotate_checks_memory() || !atexit(at_process_exit)))
        store_relaxed(&hooked, true);
    return load_relaxed(&hooked);
}

static void enrol(struct member *member, enum roster roster, bool in_front) {
    list_insert(&registry.rosters[roster], member, in_front ? NULL : registry.rosters[roster].last,
                next[roster], previous[roster]);
}

static void strike_off(struct member *member, enum roster roster) {
    list_remove(&member->registry->rosters[roster], member, next[roster], previous[roster]);
}

bool weir__registry_join(struct member *member) {
    if (!hook_exit())
        return false;
    sync_lock(&registry.lock);
    bool joined = hook_fork();
    if (joined) {
        member->registry = &registry;
        enrol(member, JOINED, member->outer);
    }
    sync_unlock(&registry.lock);
    return joined;
}

void weir__registry_list(struct member *member, weir_kind kind, void *pool, const char *name) {
    sync_lock(&registry.lock);
    member->listing = (weir_listing){kind, pool, name, ++registry.last_id};
    enrol(member, LISTED, false);
    if (member->maintain) {
        enrol(member, MAINTAINED, false);
        if (registry.watcher)
            registry.watcher->more_to_maintain();
    }
    sync_unlock(&registry.lock);
}

static struct visit *visit_showing(const struct member *member) {
    struct visit *visit = member->registry->visits;
    while (visit && visit->shown != member)
        visit = visit->next;
    return visit;
}

static void await_visits(struct member *member) {
    sync_mutex *lock = &member->registry->lock;
    struct os_caller caller = weir__os_enter_hook();
    sync_cond cond;
    bool can_sleep = sync_cond_init(&cond);
    for (struct visit *visit; (visit = visit_showing(member));) {
        if (can_sleep) {
            visit->destroyer = &cond;
            sync_wait(&cond, lock, INT64_MAX, sync_never_cancelled, NULL);
        } else {
            sync_unlock(lock);
            weir__os_nap();
            sync_lock(lock);
        }
    }
    if (can_sleep)
        sync_cond_destroy(&cond);
    weir__os_leave_hook(caller);
}

void weir__registry_unlist(struct member *member) {
    if (!member->listing.kind)
        return;
    struct registry *joined = member->registry;
    sync_lock(&joined->lock);
    for (struct visit *visit = joined->visits; visit; visit = visit->next) {
        if (visit->coming == member)
            visit->coming = member->next[visit->roster];
        if (visit->shown == member && visit->thread == weir__os_thread_self())
            visit->shown = NULL;
    }
    strike_off(member, LISTED);
    if (member->maintain)
        strike_off(member, MAINTAINED);
    if (visit_showing(member))
        await_visits(member);
    member->listing.kind = 0;
    sync_unlock(&joined->lock);
}

void weir__registry_leave(struct member *member) {
    INVARIANT(!member->listing.kind);
    sync_lock(&member->registry->lock);
    strike_off(member, JOINED);
    sync_unlock(&member->registry->lock);
}

int weir__registry_visit(enum roster roster, int (*visitor)(struct member *, void *context),
                         void *context) {
    struct os_caller caller = weir__os_enter_hook();
    struct visit visit = {.roster = roster, .thread = weir__os_thread_self()};
    sync_lock(&registry.lock);
    visit.coming = registry.rosters[roster].first;
    visit.next = registry.visits;
    registry.visits = &visit;

    /* Or a visitor that creates pools would never finish. */
    uint64_t last_id = registry.last_id;
    int result = 0;
    for (struct member *member;
         !result && (member = visit.coming) && member->listing.id <= last_id;) {
        visit.shown = member;
        visit.coming = member->next[roster];
        sync_unlock(&registry.lock);
        result = visitor(member, context);
        sync_lock(&registry.lock);
        if (visit.destroyer)
            sync_signal(visit.destroyer);
        visit.destroyer = NULL;
    }

    struct visit **at = &registry.visits;
    while (*at != &visit)
        at = &(*at)->next;
    *at = visit.next;
    sync_unlock(&registry.lock);
    weir__os_leave_hook(caller);
    return result;
}

sync_mutex *weir__registry_mutex(void) {
    return &registry.lock;
}

bool weir__registry_watch(const struct registry_watcher *watcher) {
    registry.watcher = watcher;
    return hook_fork();
}
