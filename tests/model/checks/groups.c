/* Pools under one limit. A waiter that nobody serves shows as a deadlock, and a member that is
 * touched after its end as a use after free. */
#include "common.h"
#include "upkeep/group.h"

enum { MEMBERS = 3, MOST = 4 };

static weir_group *group;
static weir_pool *members[MEMBERS];
static bool blocking[MEMBERS]; /* it has `construct` */
static int capacity, existing, failures_left, rejections_left;
static bool may_fail;

static int construct(void *object, void *context) {
    (void)context;
    REQUIRE(model_tally(&existing, 1) <= model_tally(&capacity, 0));
    use(object);
    bool fails = model_tally(&failures_left, -1) >= 0;
    model_tally(&existing, -fails);
    return fails ? EDOM : 0;
}

static int start_construct(weir_pool *member, void *object, void *context) {
    if (one_in(4))
        model_stall();
    int error = construct(object, context);
    REQUIRE(error || weir_constructed(member, object, 0) == 0);
    return error;
}

static int validate(void *object, void *context) {
    (void)context;
    use(object);
    return one_in(4) && model_tally(&rejections_left, -1) >= 0;
}

static void destruct(void *object, void *context) {
    (void)context;
    if (one_in(4))
        model_stall();
    use(object);
    model_tally(&existing, -1);
}

static void ignore_leak(const weir_misuse *misuse, void *context) {
    (void)context;
    REQUIRE(misuse->kind == WEIR_MISUSE_LEAKED);
}

static void join(int index) {
    weir_config config = {.object_size = sizeof(struct object),
                          .group = group,
                          .validate = validate,
                          .destruct = destruct,
                          .on_misuse = ignore_leak,
                          .flags = (one_in(2) ? WEIR_FIFO : 0) | (may_fail ? WEIR_FAIL_FAST : 0)};
    if ((blocking[index] = one_in(2)))
        config.construct = construct;
    else
        config.start_construct = start_construct;
    REQUIRE((members[index] = weir_create(&config)));
}

static void set_up(int size) {
    REQUIRE((group = weir_group_create(&(weir_group_config){.capacity = (size_t)size})));
    capacity = size;
    for (int i = 0; i < MEMBERS; i++)
        join(i);
    for (int i = between(0, size); i; i--) {
        weir_pool *member = members[between(0, MEMBERS - 1)];
        weir_stats now;
        weir_get_stats(member, &now);
        REQUIRE(weir_reserve(member, now.built + 1) == 0);
    }
}

static void scarce(void) {
    set_up(between(1, 2));
    rejections_left = 1;
}

static void *obtain(int index, bool impatient) {
    void *object;
    int error = one_in(2) ? acquire_by_callback(members[index], impatient, blocking[index], &object)
                          : weir_acquire_timed(members[index],
                                               impatient ? PATIENCE_NS / 4 : WEIR_FOREVER, &object);
    REQUIRE(!error || (impatient && error == ETIMEDOUT) || (may_fail && error == EDOM));
    return error ? NULL : use(object);
}

static void visit(int index, bool impatient) {
    void *object = obtain(index, impatient);
    if (object)
        REQUIRE((one_in(4) ? weir_discard : weir_release)(members[index], object) == 0);
}

/* One member can have the whole capacity, and no more. */
static void tear_down(void) {
    weir_group_stats now;
    weir_group_get_stats(group, &now);
    REQUIRE(!now.in_use && !now.waiters && !now.constructing && (int)now.built == existing);
    failures_left = rejections_left = 0;
    weir_pool *first = members[0];
    void *held[MOST];
    join(0);
    REQUIRE(weir_acquire_many(members[0], held, now.capacity) == 0);
    REQUIRE(!weir_acquire(members[0]) && errno == ENOBUFS);
    REQUIRE(weir_release_many(members[0], held, now.capacity) == 0);
    REQUIRE(weir_destroy(first) == 0);
    for (int i = 0; i < MEMBERS; i++)
        REQUIRE(weir_destroy(members[i]) == 0);
    REQUIRE(weir_group_destroy(group) == 0 && !existing);
}

static void take_turns(int index) {
    for (int i = between(1, 2); i; i--)
        visit(between(0, MEMBERS - 1), index == 2);
}

CHECK(group_turns, 3, scarce, take_turns, tear_down)

/* The first thread keeps its object until the second has one, from a neighbour that has it idle. */
static mailbox holding, served;

static void one_idle(void) {
    set_up(2);
    visit(1, false);
}

static void wait_beside_a_holder(int index) {
    if (index == 0) {
        void *object = obtain(0, false);
        post(&holding, object);
        collect(&served);
        REQUIRE(weir_release(members[0], object) == 0);
    } else {
        collect(&holding);
        visit(0, false);
        post(&served, group);
    }
}

CHECK(group_patience, 2, one_idle, wait_beside_a_holder, tear_down)

static void one_idle_and_maintained(void) {
    one_idle();
    void *object = obtain(0, false); /* or the next call would not be due for long */
    weir_maintain(members[0]);
    REQUIRE(weir_discard(members[0], object) == 0);
    for (int64_t until = weir__os_now() + WEIR_GROUP_MOMENT_NS; weir__os_now() < until;)
        continue;
}

/* The same, while maintenance keeps the time for callbacks, and then stops. */
static void wait_as_maintenance_stops(int index) {
    if (index < 2) {
        wait_beside_a_holder(index);
        return;
    }
    for (int rounds = between(1, 3); rounds; rounds--) {
        weir_maintain(members[0]);
        model_stall();
    }
    weir__groups_lose_timer();
}

CHECK(group_timer, 3, one_idle_and_maintained, wait_as_maintenance_stops, tear_down)

static void enough_for_all(void) {
    set_up(MOST);
}

/* Each has a member to itself, and together they never ask for more than the capacity. */
static void never_refused(int index) {
    void *objects[2];
    size_t n = index ? 1 : 2;
    for (int i = 0; i < 2; i++) {
        REQUIRE(weir_acquire_many(members[index], objects, n) == 0);
        use(objects[n - 1]);
        REQUIRE(weir_release_many(members[index], objects, n) == 0);
    }
}

CHECK(group_exact, 3, enough_for_all, never_refused, tear_down)

static void three(void) {
    set_up(3);
}

static int bulk_done;

static void ask_for_most(int index) {
    void *objects[2];
    int error = weir_acquire_many(members[index], objects, 2);
    REQUIRE(!error || error == ENOBUFS);
    if (!error)
        REQUIRE(weir_release_many(members[index], objects, 2) == 0);
    model_tally(&bulk_done, !error);
}

static void one_got_them(void) {
    weir_group_stats now;
    weir_group_get_stats(group, &now);
    REQUIRE(bulk_done && now.moved <= 4);
    tear_down();
}

CHECK(group_bulk, 2, three, ask_for_most, one_got_them)

/* Other threads' calls may be evicting its objects, or seeing to its callback. */
static void come_and_go(int index) {
    visit(index, index == 2 && one_in(2));
    if (index == 2) {
        REQUIRE(weir_destroy(members[2]) == 0);
        join(2);
    }
}

CHECK(group_members_go, 3, scarce, come_and_go, tear_down)

static void two(void) {
    set_up(2);
}

static void resize(int index) {
    if (index) {
        visit(between(0, MEMBERS - 1), false);
        return;
    }
    int error = (one_in(2) ? weir_group_set_capacity : weir_group_shrink)(group, 1);
    REQUIRE(!error || error == EBUSY);
    if (one_in(2)) {
        model_tally(&capacity, 1);
        REQUIRE(weir_group_set_capacity(group, 3) == 0);
    }
}

static void within_the_capacity(void) {
    weir_group_stats now;
    weir_group_get_stats(group, &now);
    REQUIRE(now.built <= now.capacity);
    tear_down();
}

CHECK(group_capacity, 3, two, resize, within_the_capacity)

static void failing(void) {
    may_fail = true;
    set_up(between(1, 2));
    failures_left = one_in(2) ? 1 : 1000;
}

/* Nothing here ends a back-off for a callback, so it must be told. */
static void hear_of_failure(int index) {
    visit(index / 2, false);
}

CHECK(group_fail_fast, 3, failing, hear_of_failure, tear_down)

/* The first thread's hook does not return until the second, which comes later, has an object. */
static int hang_at_first(weir_pool *pool_of, void *object, void *context) {
    (void)context;
    if (model_thread() == 0 && !load_relaxed(&holding)) {
        post(&holding, object);
        collect(&served);
    }
    return weir_constructed(pool_of, object, 0);
}

static void hanging(void) {
    group = one_in(2) ? weir_group_create(&(weir_group_config){.capacity = 2}) : NULL;
    create_as_given((weir_config){.group = group, .capacity = 2, .start_construct = hang_at_first});
}

static void pass_a_hung_hook(int index) {
    void *object;
    if (index)
        collect(&holding);
    REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
    REQUIRE(weir_release(pool, use(object)) == 0);
    if (index)
        post(&served, object);
}

static void both_were_served(void) {
    destroy();
    weir_group_destroy(group);
}

CHECK(start_hangs, 2, hanging, pass_a_hung_hook, both_were_served)

/* A cancel that comes too late is followed by the callback, though no object ever comes free. */
static void one(void) {
    set_up(1);
}

static void cancel_as_room_comes(int index) {
    if (index) {
        struct asking request;
        asking_init(&request);
        void *object;
        collect(&holding);
        int error = weir_acquire_async(members[1], &request.waiter, &object);
        if (error == EINPROGRESS && (model_stall_within(8), !weir_waiter_cancel(&request.waiter))) {
            collect(&request.answered);
            object = request.object;
        }
        REQUIRE(weir_release(members[1], object) == 0);
        post(&served, group);
        return;
    }
    void *object = obtain(0, false);
    post(&holding, object);
    model_stall();
    model_stall_within(30);
    REQUIRE(weir_release(members[0], object) == 0);
    collect(&served);
}

static void take_what_a_cancel_frees(int index) {
    if (index < 2) {
        cancel_as_room_comes(index);
        return;
    }
    collect(&holding);
    model_stall();
    void *object = obtain(2, false);
    collect(&served);
    REQUIRE(weir_release(members[2], object) == 0);
}

CHECK(group_late_cancel, 3, one, take_what_a_cancel_frees, tear_down)

/* The other threads are gone, and so is all that they had but an object in use. */
static void fork_beside_evictions(int index) {
    if (index) {
        visit(index, false);
        return;
    }
    model_stall_within(40);
    bool as_child = one_in(2);
    model_fork(as_child);
    if (!as_child)
        return;
    weir_group_stats now;
    weir_group_get_stats(group, &now);
    REQUIRE(!now.waiters && !now.constructing);
    existing = (int)now.built;
    void *held[MOST];
    size_t n = weir_acquire_some(members[0], held, MOST);
    REQUIRE(n + now.in_use == now.capacity);
    REQUIRE(weir_release_many(members[0], held, n) == 0);
    for (int i = 0; i < MEMBERS; i++)
        weir_destroy(members[i]);
    REQUIRE(weir_group_destroy(group) == 0);
    group = NULL;
}

static void unless_the_child_has(void) {
    if (group)
        tear_down();
}

CHECK(group_fork, 3, two, fork_beside_evictions, unless_the_child_has)
