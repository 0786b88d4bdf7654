/* The list of all pools, groups and budgets: how it tells them of a fork, and how it is visited.
 *
 * The registry's lock comes before every other, and is held across a fork.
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
    const void *thread;
    struct visit *next, *previous;
};

struct registry {
    sync_mutex lock;

    struct {
        struct member *first, *last;
    } rosters[ROSTERS]; /* of JOINED, outer members come first */

    struct {
        struct visit *first, *last;
    } visits;

    sync_cond visitor_returned; /* a destroy waits on this while its member is being shown */
    uint64_t last_id;
    const struct registry_watcher *watcher;
};

static struct registry registry = {.lock = SYNC_MUTEX_INIT, .visitor_returned = SYNC_COND_INIT};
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
    sync_cond_reset(&registry.visitor_returned);
    for (struct visit *visit = registry.visits.first; visit; visit = visit->next)
        if (visit->thread != weir__os_thread_self())
            list_remove(&registry.visits, visit, next, previous);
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

static bool is_being_shown(const struct member *member) {
    for (struct visit *visit = member->registry->visits.first; visit; visit = visit->next)
        if (visit->shown == member)
            return true;
    return false;
}

static void await_visits(struct member *member) {
    struct registry *joined = member->registry;
    struct os_caller caller = weir__os_enter_hook();
    while (is_being_shown(member))
        sync_wait(&joined->visitor_returned, &joined->lock, INT64_MAX, sync_never_cancelled, NULL);
    weir__os_leave_hook(caller);
}

void weir__registry_unlist(struct member *member) {
    if (!member->listing.kind)
        return;
    struct registry *joined = member->registry;
    sync_lock(&joined->lock);
    for (struct visit *visit = joined->visits.first; visit; visit = visit->next) {
        if (visit->coming == member)
            visit->coming = member->next[visit->roster];
        if (visit->shown == member && visit->thread == weir__os_thread_self())
            visit->shown = NULL;
    }
    strike_off(member, LISTED);
    if (member->maintain)
        strike_off(member, MAINTAINED);
    if (is_being_shown(member))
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
    list_insert(&registry.visits, &visit, registry.visits.last, next, previous);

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
        sync_broadcast(&registry.visitor_returned);
    }

    list_remove(&registry.visits, &visit, next, previous);
    sync_unlock(&registry.lock);
    weir__os_leave_hook(caller);
    return result;
}

struct user_visitor {
    int (*visit)(const weir_listing *, void *);
    void *context;
};

static int show_listing(struct member *member, void *context) {
    const struct user_visitor *user = context;
    weir_listing listing = member->listing; /* the visitor may destroy the member */
    weir__annotate_written(&listing, sizeof listing);
    weir__annotate_arguments();
    return user->visit(&listing, user->context);
}

int weir_each_pool(int (*visit)(const weir_listing *listing, void *context), void *context) {
    if (!visit)
        return EINVAL;
    return weir__registry_visit(LISTED, show_listing, &(struct user_visitor){visit, context});
}

sync_mutex *weir__registry_mutex(void) {
    return &registry.lock;
}

bool weir__registry_watch(const struct registry_watcher *watcher) {
    registry.watcher = watcher;
    return hook_fork();
}
