/* The registry's lock comes before every other, and is held across a fork. */
#include "registry.h"

#include "../base/sync.h"
#include "../os/annotate.h"
#include "../os/os.h"
#include "thread.h"
#include <stdlib.h>

static sync_mutex registry_lock = SYNC_MUTEX_INIT;
static struct member *newest_member;
static bool fork_hooked, exit_hooked;

static void notify_members(enum process_event event) {
    for (struct member *member = newest_member; member; member = member->older)
        member->notify(member, event);
}

static void before_fork(void) {
    sync_lock(&registry_lock);
    notify_members(BEFORE_FORK);
}

static void after_fork_in_parent(void) {
    notify_members(AFTER_FORK_IN_PARENT);
    sync_unlock(&registry_lock);
}

static void after_fork_in_child(void) {
    weir__thread_forget_others();
    notify_members(AFTER_FORK_IN_CHILD);
    sync_unlock(&registry_lock);
}

static bool hook_fork(void) {
    if (!fork_hooked)
        fork_hooked = weir__os_on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
    return fork_hooked;
}

/* Hooking at load means that no fork finds the lock held and the hooks missing. It also puts ours
 * inside the program's own, which may then use pools. */
__attribute__((constructor)) static void at_load(void) {
    sync_lock(&registry_lock);
    hook_fork();
    sync_unlock(&registry_lock);
}

static void at_process_exit(void) {
    weir__annotate_stop_hiding();
    sync_lock(&registry_lock);
    notify_members(PROCESS_EXIT);
    sync_unlock(&registry_lock);
}

/* Only for leak checkers. Not a destructor, and not hooked at load: both run after gcc's LSan. */
static bool hook_exit(void) {
    if (!exit_hooked)
        exit_hooked = !weir__annotate_checks_memory() || !atexit(at_process_exit);
    return exit_hooked;
}

bool weir__registry_join(struct member *member) {
    sync_lock(&registry_lock);
    bool joined = hook_fork() && hook_exit();
    if (joined) {
        member->older = newest_member;
        member->newer = NULL;
        if (newest_member)
            newest_member->newer = member;
        newest_member = member;
    }
    sync_unlock(&registry_lock);
    return joined;
}

void weir__registry_leave(struct member *member) {
    sync_lock(&registry_lock);
    if (member->older)
        member->older->newer = member->newer;
    if (member->newer)
        member->newer->older = member->older;
    else
        newest_member = member->older;
    sync_unlock(&registry_lock);
}
