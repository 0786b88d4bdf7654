/* Pools that share a limit: one for each way to build an object, and others that come and go. The
 * rig's own pool is not among them. */
#include "stress.h"

#include <weir/group.h>

enum { MEMBERS = 3, MOST = 4 };

enum way { BLOCKING, DEFERRED, NO_HOOK };

static weir_group *group;
static weir_pool *members[MEMBERS];
static size_t limit; /* the highest that the capacity gets */
static bool failing;
static _Atomic size_t existing, attempts;

static int open_object(void *memory, void *context) {
    (void)context;
    size_t attempt = relaxed_add(&attempts, 1);
    CHECK(relaxed_add(&existing, 1) < limit, "more than the group's %zu objects exist", limit);
    if (attempt % 64 == 0)
        nap(100 * MICROSECOND);
    bool fails = failing && attempt % 16 < 3;
    *(struct object *)memory = (struct object){.constructed = !fails};
    relaxed_add(&existing, fails ? SIZE_MAX : 0);
    return fails ? CONSTRUCT_FAILED : 0;
}

static int start_opening(weir_pool *pool, void *object, void *context) {
    return weir_constructed(pool, object, open_object(object, context));
}

static void close_object(void *memory, void *context) {
    struct object *object = memory;
    (void)context;
    CHECK(object->constructed && !object->holder, "an object was destructed in use, or twice");
    object->constructed = false;
    if (relaxed_load(&attempts) % 32 == 0)
        nap(100 * MICROSECOND);
    relaxed_add(&existing, SIZE_MAX);
}

static weir_pool *join_group(enum way way, uint64_t *random) {
    weir_config config = {.object_size = sizeof(struct object),
                          .group = group,
                          .capacity = one_in(random, 3) ? 2 : 0,
                          .min_idle = one_in(random, 3),
                          .max_idle_ns = one_in(random, 3) ? 200 * MICROSECOND : 0,
                          .flags = one_in(random, 2) ? WEIR_FIFO : 0};
    if (way != NO_HOOK) {
        config.construct = way == BLOCKING ? open_object : NULL;
        config.start_construct = way == DEFERRED ? start_opening : NULL;
        config.destruct = close_object;
        config.max_constructing = below(random, 3);
        config.flags |= failing ? WEIR_FAIL_FAST : 0;
        config.backoff_ns = 100 * MICROSECOND;
        config.max_backoff_ns = MILLISECOND;
    }
    weir_pool *pool = weir_create(&config);
    CHECK(pool, "a member could not be created");
    return pool;
}

void with_group(struct rig *rig) {
    limit = 1 + below(&rig->random, MOST);
    group = weir_group_create(&(weir_group_config){.name = "stress", .capacity = limit});
    CHECK(group, "out of memory");
    for (int way = 0; way < MEMBERS; way++)
        members[way] = join_group((enum way)way, &rig->random);
}

void with_failing_group(struct rig *rig) {
    failing = true;
    with_group(rig);
}

static void use_and_return(struct worker *worker, weir_pool *pool, struct object *object) {
    CHECK(!object->holder, "an object has two holders");
    object->holder = worker->mark;
    if (one_in(&worker->random, 16))
        nap(50 * MICROSECOND);
    CHECK(object->holder == worker->mark, "an object has two holders");
    object->holder = 0;
    worker->counts[ACQUIRED]++;
    if (one_in(&worker->random, 16))
        succeeds(weir_discard(pool, object), "weir_discard");
    else
        succeeds(weir_release(pool, object), "weir_release");
}

struct answer {
    weir_waiter waiter;
    struct semaphore *given;
    void *object;
    int error;
};

static void note_answer(weir_waiter *waiter, void *object, int error) {
    struct answer *answer = waiter->context;
    answer->object = object;
    answer->error = error;
    semaphore_post(answer->given);
}

static int acquire_by_callback(struct worker *worker, weir_pool *pool, bool cancels, void **out) {
    struct answer answer = {.waiter = {.ready = note_answer, .context = &answer},
                            .given = worker->requests[0].answered};
    int error;
    while ((error = weir_acquire_async(pool, &answer.waiter, out)) == EINPROGRESS) {
        if (cancels && (nap(10 * MICROSECOND), weir_waiter_cancel(&answer.waiter)))
            return ETIMEDOUT;
        semaphore_wait(answer.given);
        *out = answer.object;
        if (answer.error != EAGAIN || cancels)
            return answer.error == EAGAIN ? ETIMEDOUT : answer.error;
    }
    return error;
}

/* A wait with no limit that is forgotten shows as a hang. */
static void visit_member(struct worker *worker, weir_pool *pool) {
    bool gives_up = one_in(&worker->random, 3);
    void *object;
    int error = one_in(&worker->random, 2)
                    ? acquire_by_callback(worker, pool, gives_up, &object)
                    : weir_acquire_timed(pool, gives_up ? 50 * MICROSECOND : WEIR_FOREVER, &object);
    CHECK(!error || (gives_up && error == ETIMEDOUT) || (failing && error == CONSTRUCT_FAILED),
          "an acquire from a member failed with %d", error);
    if (!error)
        use_and_return(worker, pool, object);
}

void member_visit(struct worker *worker) {
    visit_member(worker, members[below(&worker->random, MEMBERS)]);
}

void member_bulk(struct worker *worker) {
    weir_pool *pool = members[below(&worker->random, MEMBERS)];
    void *objects[2];
    int error = weir_acquire_many(pool, objects, 2);
    CHECK(!error || error == ENOBUFS || error == EAGAIN || (failing && error == CONSTRUCT_FAILED),
          "a bulk acquire from a member failed with %d", error);
    for (size_t i = 0; i < 2 && !error; i++)
        use_and_return(worker, pool, objects[i]);
}

void member_passing(struct worker *worker) {
    weir_pool *pool = join_group((enum way)below(&worker->random, MEMBERS), &worker->random);
    visit_member(worker, pool);
    CHECK(!weir_destroy(pool), "a passing member was left in use");
}

void member_tend(struct worker *worker) {
    weir_pool *pool = members[below(&worker->random, MEMBERS)];
    if (one_in(&worker->random, 8))
        weir_retire_all(pool);
    else if (one_in(&worker->random, 8))
        weir_trim(pool, 0);
    else
        weir_maintain(pool);
    weir_group_stats stats;
    weir_group_get_stats(group, &stats);
    CHECK(stats.built + stats.constructing <= limit, "the group counts more than its capacity");
}

void group_resize(struct worker *worker) {
    size_t capacity = 1 + below(&worker->random, limit);
    int error = one_in(&worker->random, 2) ? weir_group_shrink(group, capacity)
                                           : weir_group_set_capacity(group, capacity);
    CHECK(!error || error == EBUSY, "changing a group's capacity failed with %d", error);
    nap(100 * MICROSECOND);
}

/* A new member can have all the room, and no more. */
void group_settle(struct rig *rig) {
    weir_group_stats stats;
    void *objects[MOST + 1];
    (void)rig;
    weir_group_get_stats(group, &stats);
    CHECK(!stats.in_use && !stats.waiters && !stats.constructing && stats.members == MEMBERS,
          "a group at rest has something going on");
    report->counts[STOLEN] += stats.moved;
    weir_pool *heir = weir_create(&(weir_config){.object_size = 8, .group = group});
    CHECK(heir && weir_acquire_some(heir, objects, MOST + 1) == stats.capacity,
          "the group has lost or gained room");
    CHECK(weir_release_all(heir) == stats.capacity && !weir_destroy(heir), "objects were lost");
    for (int way = 0; way < MEMBERS; way++) {
        weir_stats own;
        weir_get_stats(members[way], &own);
        report->counts[FAILED] += own.construct_failures;
        CHECK(!weir_destroy(members[way]), "a member was left in use");
    }
    CHECK(!weir_group_destroy(group) && !relaxed_load(&existing), "objects outlived their group");
    failing = false;
}
