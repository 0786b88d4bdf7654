/* The registry's lock comes before every other, and is held across a fork. */
#include "registry.h"

#include "../base/sync.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include "thread.h"
#include <stdlib.h>

/* Outer members come first. */
struct registry {
    sync_mutex lock;
    struct member *first, *last;
};

static struct registry registry = {.lock = SYNC_MUTEX_INIT};
static bool fork_hooked, exit_hooked;

static void notify_members(enum process_event event) {
    bool forwards = event == BEFORE_FORK;
    for (struct member *member = forwards ? registry.first : registry.last; member;
         member = forwards ? member->next : member->previous)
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

static void after_fork_in_child(void) {
    weir__thread_forget_others();
    notify_members(AFTER_FORK_IN_CHILD);
    sync_unlock(&registry.lock);
}

static bool hook_fork(void) {
    if (!fork_hooked)
        fork_hooked = weir__os_on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    return fork_hooked;
}

/* Hooking at load means that no fork finds the lock held and the hooks missing. It also puts ours
 * inside the program's own, which may then use pools. */
__attribute__((constructor)) static void at_load(void) {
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

/* Only for leak checkers. Not a destructor, and not hooked at load: both run after gcc's LSan. */
static bool hook_exit(void) {
    if (!exit_hooked)
        exit_hooked = !weir__annotate_checks_memory() || !atexit(at_process_exit);
    return exit_hooked;
}

bool weir__registry_join(struct member *member) {
    sync_lock(&registry.lock);
    bool joined = hook_fork() && hook_exit();
    if (joined) {
        member->registry = &registry;
        member->next = member->outer ? registry.first : NULL;
        member->previous = member->outer ? NULL : registry.last;
        *(member->next ? &member->next->previous : &registry.last) = member;
        *(member->previous ? &member->previous->next : &registry.first) = member;
    }
    sync_unlock(&registry.lock);
    return joined;
}

void weir__registry_leave(struct member *member) {
    struct registry *joined = member->registry;
    sync_lock(&joined->lock);
    *(member->next ? &member->next->previous : &joined->last) = member->previous;
    *(member->previous ? &member->previous->next : &joined->first) = member->next;
    sync_unlock(&joined->lock);
}
