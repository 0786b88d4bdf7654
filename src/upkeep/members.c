/* A group as a whole: its creation, its capacity, forks and its end, and how pools join and leave.
 */
#include "upkeep.h"

#include "../os/memory.h"

enum { REFERENCE_POLL_NS = 500000 };

/* 1. Members. */

static void free_rankings(weir_group *group, struct ranked **items, size_t length) {
    weir__memory_give(&group->memory, (void *)items, 2 * length * sizeof(struct ranked *));
}

static bool lengthen_rankings(weir_group *group) {
    size_t old_length = group->ranking_length, length = 2 * old_length + 4;
    struct ranked **items = weir__memory_take(&group->memory, 2 * length * sizeof(struct ranked *));
    struct ranked **old = group->idle.items;
    if (!items)
        return false;
    for (size_t i = 0; i < old_length; i++) {
        items[i] = old[i];
        items[length + i] = old[old_length + i];
    }
    group->idle.items = items;
    group->hungry.items = items + length;
    group->ranking_length = length;
    free_rankings(group, old, old_length);
    return true;
}

bool weir__group_join(weir_pool *pool) {
    struct seat *seat = seat_of(pool);
    weir_group *group = pool->settings.config.group;
    weir__lock_take(&group->lock);
    bool joined = group->members + 1 < group->ranking_length || lengthen_rankings(group);
    if (joined) {
        seat->group = group;
        seat->pool = pool;
        list_insert(&group->seats, seat, NULL, next, previous);
        group->members++;
    }
    lock_drop(&group->lock);
    return joined;
}

/* Its free objects go first, while the rest of them may still be evicted. So a `destruct` that
 * hangs keeps no other room. */
void weir__group_withdraw(weir_pool *pool) {
    struct seat *seat = seat_of(pool);
    struct call call;
    begin_call(pool, &call);
    weir__trim(pool, &call, 0, SIZE_MAX);
    for (; seat->references; pool_lock(pool)) {
        unlock_and_serve(pool);
        weir__os_sleep(REFERENCE_POLL_NS);
    }
    seat->leaving = true;
    end_call(pool, &call);
}

static void free_group(weir_group *group) {
    group->memory.lock = NULL;
    free_rankings(group, group->idle.items, group->ranking_length);
    weir__lock_destroy(&group->lock);
    weir__free(group, group->bytes);
}

/* Serves the hungry, and unlocks. Returns how many members there are. */
static size_t leave_group_lock(weir_group *group) {
    weir__group_deal(group);
    size_t members = group->members;
    bool unused = group->destroyed && !members;
    lock_drop(&group->lock);
    if (unused) {
        weir__registry_leave(&group->member);
        free_group(group);
    }
    weir__run_due_callbacks();
    return members;
}

void weir__group_leave(weir_pool *pool) {
    struct seat *seat = seat_of(pool);
    weir_group *group = seat->group;
    if (!group)
        return;
    weir__lock_take(&group->lock);
    INVARIANT(!seat->idle.position && !seat->hungry.position && !seat->references);
    for (int i = 0; i < SUMS; i++)
        group->sums[i] -= seat->tally[i];
    list_remove(&group->seats, seat, next, previous);
    group->members--;
    leave_group_lock(group);
}

/* 2. The group as a whole. */

/* The members freeze and thaw the same lock, in between these two. That does no harm. */
static void group_event(struct member *member, enum process_event event) {
    weir_group *group = container_of(member, weir_group, member);
    if (event == BEFORE_FORK) {
        lock_borrow(&group->lock);
        weir__registry_freeze(&group->lock);
    } else if (event != PROCESS_EXIT) {
        weir__lock_thaw(&group->lock, event == AFTER_FORK_IN_CHILD);
        if (event == AFTER_FORK_IN_CHILD)
            weir__group_forget_threads(group);
        lock_drop(&group->lock);
    }
}

const char *weir_group_config_error(const weir_group_config *config) {
    if (!config)
        return "the config must not be NULL";
    return config->capacity > WEIR_MAX_OBJECTS
               ? "capacity must be at most WEIR_MAX_OBJECTS (268435454)"
               : NULL;
}

weir_group *weir_group_create(const weir_group_config *config) {
    if (weir_group_config_error(config)) {
        errno = EINVAL;
        return NULL;
    }
    const char *name = config->name ? config->name : "";
    size_t name_bytes = strlen(name) + 1;
    weir_group *group = weir__alloc(sizeof *group + name_bytes);
    if (group) {
        group->bytes = sizeof *group + name_bytes;
        memcpy(group->name, name, name_bytes);
        group->capacity = config->capacity;
        group->memory.lock = &group->lock;
        group->member = (struct member){.notify = group_event, .outer = true};
        weir__lock_init(&group->lock);
        if (weir__registry_join(&group->member)) {
            weir__registry_list(&group->member, WEIR_KIND_GROUP, group, group->name);
            return group;
        }
        free_group(group);
    }
    errno = ENOMEM;
    return NULL;
}

size_t weir_group_destroy(weir_group *group) {
    if (!group)
        return 0;
    weir__registry_unlist(&group->member);
    weir__lock_take(&group->lock);
    group->destroyed = true;
    return leave_group_lock(group);
}

static void pause_for_members(weir_group *group) {
    lock_drop(&group->lock);
    weir__lock_give_way(&group->lock);
    weir__lock_take(&group->lock);
}

/* From the moment that the capacity is lowered, no more permits than that are given. So if the
 * permits fitted, what is above it stays free until its turn comes. */
static int resize_group(weir_group *group, size_t capacity, bool even_if_in_use) {
    if (capacity > WEIR_MAX_OBJECTS)
        return EINVAL;
    weir__lock_take(&group->lock);
    const size_t *sums = group->sums;
    bool fits = even_if_in_use || !capacity ||
                sums[SUM_PERMITS] + sums[SUM_EVICTED] <= capacity + sums[SUM_CLOSING];
    if (fits)
        group->capacity = capacity;
    for (size_t done = 1; fits && weir__group_shed_one(group); done++)
        if (done % WEIR_STEP == 0)
            pause_for_members(group);
    /* Any other call frees only as many permits as it has done work for. */
    group->stepping++;
    while (weir__group_deal(group))
        pause_for_members(group);
    group->stepping--;
    leave_group_lock(group);
    return fits ? 0 : EBUSY;
}

int weir_group_set_capacity(weir_group *group, size_t capacity) {
    return resize_group(group, capacity, false);
}

int weir_group_shrink(weir_group *group, size_t capacity) {
    return capacity ? resize_group(group, capacity, true) : EINVAL;
}

void weir_group_get_stats(const weir_group *group, weir_group_stats *stats) {
    struct lock *lock = (struct lock *)&group->lock;
    const size_t *sums = group->sums;
    weir__lock_take(lock);
    weir_group_stats all = {.name = group->name,
                            .capacity = group->capacity,
                            .members = group->members,
                            .built = sums[SUM_BUILT],
                            .peak_built = group->peak_built,
                            .in_use = sums[SUM_BUILT] - sums[SUM_FREE] - sums[SUM_CLOSING],
                            .constructing = sums[SUM_BUILDING],
                            .waiters = sums[SUM_WAITERS],
                            .moved = group->moved};
    lock_drop(lock);
    *stats = all;
    weir__annotate_written(stats, sizeof *stats);
}
