/* Pools that look after their objects. The simulated clock gains 1 us to 1 ms at each reading, so
 * these times pass in some schedules and not in others. */
#include "common.h"
#include "os/os.h"

enum { MOST = 4, AGE_NS = 100000 };

/* What is known of each object, by its index. These are plain, so that the pool must order them. */
static struct life {
    bool alive, unchecked;
    int born;          /* how many retirements had begun when its construction did */
    int64_t first_use; /* no earlier than the pool's own record of its birth */
} lives[MOST];

static weir_config settings;
static int existing, constructing, failures_left, retirements_begun, users_done, held_now, idle;
static _Atomic int retirements_done;
static mailbox pending[MOST];

static struct life *life_of(const void *object) {
    uint32_t index = weir_index_of(pool, object);
    REQUIRE(index < MOST);
    return &lives[index];
}

static void begin_construction(struct object *object) {
    int at_once = model_tally(&constructing, 1);
    REQUIRE(!settings.max_constructing || at_once <= (int)settings.max_constructing);
    REQUIRE(!model_tally(&idle, 0) && model_tally(&existing, 1) <= (int)settings.capacity);
    object->user = model_thread();
    REQUIRE(!life_of(object)->alive);
    *life_of(object) = (struct life){.born = model_tally(&retirements_begun, 0)};
    model_step();
}

static int end_construction(struct object *object) {
    bool fails = model_tally(&failures_left, -1) >= 0;
    object->user = model_thread();
    life_of(object)->alive = !fails;
    model_tally(&existing, -fails);
    model_tally(&constructing, -1);
    return fails ? EDOM : 0;
}

static int construct(void *object, void *context) {
    (void)context;
    begin_construction(object);
    return end_construction(object);
}

static int start_construct(weir_pool *from, void *object, void *context) {
    (void)context;
    begin_construction(object);
    if (!one_in(3)) {
        post(&pending[weir_index_of(from, object)], object);
        return 0;
    }
    int error = end_construction(object);
    if (error && one_in(2))
        return error;
    REQUIRE(weir_constructed(from, object, error) == 0);
    return 0;
}

/* One thread at a time calls this. */
static void end_pending(void) {
    for (int i = 0; i < MOST; i++) {
        /* Acquire: pairs with the release in post(). */
        struct object *object = load_acquire(&pending[i]);
        if (object) {
            store_relaxed(&pending[i], NULL);
            REQUIRE(weir_constructed(pool, object, end_construction(object)) == 0);
        }
    }
}

static void destruct(void *object, void *context) {
    (void)context;
    REQUIRE(life_of(use(object))->alive);
    life_of(object)->alive = false;
    model_tally(&existing, -1);
}

static int rejections_left;

static int validate(void *object, void *context) {
    (void)context;
    struct life *life = life_of(use(object));
    REQUIRE(life->alive);
    life->unchecked = one_in(2) && model_tally(&rejections_left, -1) >= 0;
    return life->unchecked;
}

/* The hooks need `pool`, so objects are built only once it exists. */
static void create_costly(weir_config config) {
    config.construct = config.start_construct ? NULL : construct;
    config.destruct = destruct;
    settings = config;
    rejections_left = 3;
    create(config);
    size_t built = (size_t)between(0, (int)config.capacity);
    if (config.start_construct || failures_left)
        return;
    REQUIRE(weir_reserve(pool, built) == 0);
    if (one_in(2))
        cycle((int)built);
}

static void create_either(weir_config config) {
    if (one_in(2)) {
        create_costly(config);
    } else {
        config.initial = (size_t)between(0, (int)config.capacity);
        create(settings = config);
    }
}

enum patience { AT_ONCE, IMPATIENT, PATIENT };

/* Acquires an object, requires that it was fit to be handed out, and releases it. */
static int visit(enum patience patience) {
    /* Acquire: pairs with the release in retire(). */
    int retired = load_acquire(&retirements_done), error;
    int64_t start = settings.max_lifetime_ns ? weir__os_now() : 0;
    void *object;
    if (patience == AT_ONCE && one_in(3))
        error = weir_acquire_many(pool, &object, 1);
    else if (patience == AT_ONCE)
        error = (object = try_take()) ? 0 : errno;
    else if (one_in(2))
        error = acquire_by_callback(pool, patience == IMPATIENT, true, &object);
    else
        error = weir_acquire_timed(pool, patience == PATIENT ? WEIR_FOREVER : PATIENCE_NS, &object);
    if (error)
        return error;
    model_tally(&held_now, 1);
    if (settings.destruct) {
        struct life *life = life_of(object);
        REQUIRE(life->alive && !life->unchecked && life->born >= retired);
        REQUIRE(!life->first_use || start - life->first_use <= settings.max_lifetime_ns);
        if (settings.max_lifetime_ns && !life->first_use)
            life->first_use = weir__os_now();
        life->unchecked = settings.validate;
    }
    use(object);
    REQUIRE(!model_tally(&idle, 0));
    model_tally(&held_now, -1);
    give(object);
    return 0;
}

/* As nothing_is_lost(), for a pool whose objects may have to be waited for. */
static void all_is_there(void) {
    REQUIRE(weir_in_use(pool) == 0 && stats().waiters == 0);
    failures_left = rejections_left = 0;
    void *held[MOST + 1];
    size_t n = 0;
    for (int error; (error = weir_acquire_timed(pool, 0, &held[n])) != ENOBUFS; n += !error) {
        REQUIRE(error ? error == EAGAIN && settings.max_constructing : n < MOST);
        end_pending();
    }
    REQUIRE(n == stats().capacity && n == stats().built);
    REQUIRE(weir_release_many(pool, held, n) == 0);
    destroy();
    REQUIRE(existing == 0);
}

static void never_refused(int index) {
    (void)index;
    for (int rounds = between(1, 3); rounds--;)
        REQUIRE(visit(AT_ONCE) == 0);
}

/* The third thread may give up. */
static void always_served(int index) {
    for (int rounds = between(1, 2); rounds--;) {
        int error = visit(index == 2 && one_in(2) ? IMPATIENT : PATIENT);
        REQUIRE(!error || (index == 2 && error == ETIMEDOUT) ||
                (error == EDOM && settings.construct && settings.backoff_ns));
    }
    model_tally(&users_done, 1);
}

static void three_validated(void) {
    create_costly((weir_config){.capacity = 3, .validate = validate});
}

CHECK(an_acquire_goes_on_past_an_invalid_object, 3, three_validated, never_refused, all_is_there)

static void few_validated(void) {
    create_costly((weir_config){.capacity = (size_t)between(1, 2), .validate = validate});
}

CHECK(a_waiter_gets_only_a_valid_object, 3, few_validated, always_served, all_is_there)

static void three_mortal(void) {
    create_costly((weir_config){.capacity = 3, .max_lifetime_ns = AGE_NS});
}

CHECK(an_old_object_is_replaced_and_fails_nobody, 3, three_mortal, never_refused, all_is_there)

static void few_mortal(void) {
    create_costly((weir_config){.capacity = (size_t)between(1, 2), .max_lifetime_ns = AGE_NS});
}

CHECK(an_object_that_dies_of_age_wakes_a_waiter, 3, few_mortal, always_served, all_is_there)

static weir_config ageing(size_t capacity) {
    return (weir_config){.capacity = capacity,
                         .min_idle = (size_t)between(0, (int)capacity),
                         .max_idle_ns = AGE_NS / 10,
                         .max_lifetime_ns = one_in(3) ? AGE_NS : 0};
}

static void maintain_a_little(void) {
    for (int rounds = between(1, 4); rounds--;) {
        int64_t pause = weir_maintain(pool);
        REQUIRE(pause >= 0 && pause <= 1000000000);
    }
}

static void three_ageing(void) {
    weir_config config = ageing(3);
    (config.max_lifetime_ns ? create_costly : create_either)(config);
}

/* Maintenance counts as using one. */
static void maintain_or_visit(int index) {
    if (index == 0 || (index == 1 && one_in(3)))
        maintain_a_little();
    else
        never_refused(index);
}

static void settles_at_min_idle(void) {
    for (int rounds = 0; !settings.max_lifetime_ns && stats().built != settings.min_idle;
         rounds++) {
        REQUIRE(rounds < 100);
        weir_maintain(pool);
    }
    all_is_there();
}

CHECK(maintenance_spares_objects_in_use_and_fails_nobody, 3, three_ageing, maintain_or_visit,
      settles_at_min_idle)

static void one_ageing(void) {
    create_costly(ageing(1));
}

static void maintain_or_wait(int index) {
    if (index)
        always_served(index);
    else
        maintain_a_little();
}

CHECK(maintenance_strands_no_waiter, 3, one_ageing, maintain_or_wait, settles_at_min_idle)

static weir_config paced(void) {
    return (weir_config){.capacity = (size_t)between(1, 3),
                         .start_construct = start_construct,
                         .max_constructing = (size_t)between(1, 2),
                         .validate = one_in(3) ? validate : NULL,
                         .backoff_ns = AGE_NS / 10,
                         .max_backoff_ns = AGE_NS / 5};
}

static bool backs_off;

/* Maintenance would make up for a lost wake-up, so it runs only where there is a back-off. */
static void construct_or_wait(int index) {
    if (index) {
        always_served(index);
        return;
    }
    while (model_tally(&users_done, 0) < 2) {
        end_pending();
        if (backs_off)
            weir_maintain(pool);
        model_spin();
    }
}

static void built_later(void) {
    create_costly(paced());
}

CHECK(a_late_object_reaches_a_waiter_or_joins_the_pool, 3, built_later, construct_or_wait,
      all_is_there)

static void built_after_failures(void) {
    weir_config config = paced();
    if (one_in(3))
        config.start_construct = NULL;
    backs_off = true;
    failures_left = between(1, 3);
    create_costly(config);
}

CHECK(waiters_outlast_a_back_off, 3, built_after_failures, construct_or_wait, all_is_there)

static void built_one_at_a_time(void) {
    create_costly((weir_config){.capacity = (size_t)between(2, 3), .max_constructing = 1});
}

CHECK(max_constructing_holds_and_strands_nobody, 3, built_one_at_a_time, always_served,
      all_is_there)

static struct object *held;
static int turned_away;

static void one_is_held_and_two_may_wait(void) {
    create_either((weir_config){.capacity = 1, .max_waiters = 2});
    held = take();
}

/* Nothing is released until one of the three has been turned away. */
static void release_or_queue_up(int index) {
    if (index) {
        int error = visit(PATIENT);
        REQUIRE(!error || (error == ENOBUFS && model_tally(&turned_away, 1) == 1));
        return;
    }
    while (!model_tally(&turned_away, 0)) {
        REQUIRE(stats().waiters <= 2);
        model_spin();
    }
    REQUIRE(stats().waiters == 2 && stats().waits_refused == 1);
    give(held);
}

CHECK(exactly_max_waiters_may_wait, 4, one_is_held_and_two_may_wait, release_or_queue_up,
      all_is_there)

static void retire(void) {
    for (int rounds = between(1, 2); rounds--;) {
        int ticket = model_tally(&retirements_begun, 1);
        weir_retire_all(pool);
        /* Release: pairs with the acquire in visit(). */
        store_release(&retirements_done, ticket);
    }
}

static void three_costly(void) {
    create_costly((weir_config){.capacity = 3});
}

static void retire_or_visit(int index) {
    if (index == 0)
        retire();
    never_refused(index);
}

CHECK(no_retired_object_is_handed_out_and_nobody_fails, 3, three_costly, retire_or_visit,
      all_is_there)

static void retire_or_construct_or_wait(int index) {
    if (index == 2)
        retire();
    construct_or_wait(index);
}

CHECK(a_construction_in_progress_is_retired_too, 3, built_later, retire_or_construct_or_wait,
      all_is_there)

static void three_of_any_kind(void) {
    create_either((weir_config){.capacity = 3});
}

static void shrink_or_wait(int index) {
    if (index) {
        always_served(index);
        return;
    }
    size_t capacity = (size_t)between(1, 2);
    model_stall_within(32);
    REQUIRE(weir_shrink(pool, capacity) == 0);
    void *object;
    REQUIRE(weir_acquire_timed(pool, WEIR_FOREVER, &object) == 0);
    REQUIRE(model_tally(&held_now, 0) < (int)capacity);
    give(object);
}

CHECK(a_shrink_holds_at_once_and_strands_nobody, 3, three_of_any_kind, shrink_or_wait, all_is_there)

static struct object *borrowed[2];

static void two_of_three_are_borrowed(void) {
    three_of_any_kind();
    borrowed[0] = take();
    borrowed[1] = take();
    held = take();
    if (one_in(2))
        force_a_drain();
}

static void release_borrowed(int index) {
    model_stall_within(12);
    give(borrowed[index - 1]);
}

static void shrink_or_release(int index) {
    if (index)
        release_borrowed(index);
    else
        REQUIRE(weir_shrink(pool, 1) == 0);
}

static void retire_or_release(int index) {
    if (index)
        release_borrowed(index);
    else
        retire();
}

static void only_the_held_one_is_left(void) {
    REQUIRE(stats().built == 1);
    give(held);
    all_is_there();
}

CHECK(a_release_that_races_a_shrink_leaves_no_surplus, 3, two_of_three_are_borrowed,
      shrink_or_release, only_the_held_one_is_left)
CHECK(a_release_that_races_a_retirement_leaves_no_old_object, 3, two_of_three_are_borrowed,
      retire_or_release, only_the_held_one_is_left)

static void few_of_any_kind(void) {
    if (one_in(3))
        built_later();
    else
        create_either((weir_config){.capacity = (size_t)between(1, 3)});
}

/* An acquire that overlaps the shutdown either fails or is waited for. */
static void wait_until_idle_or_work(int index) {
    if (index == 0) {
        model_stall();
        weir_shutdown(pool);
        int error = one_in(3) ? weir_wait_idle(pool, PATIENCE_NS) : ETIMEDOUT;
        REQUIRE(!error || (error == ETIMEDOUT && weir_wait_idle(pool, WEIR_FOREVER) == 0));
        REQUIRE(!model_tally(&held_now, 0) && !model_tally(&constructing, 0));
        model_tally(&idle, 1);
    } else if (index < 3) {
        for (int rounds = between(1, 3); rounds--;) {
            model_stall_within(12);
            int error = visit(one_in(2) ? AT_ONCE : PATIENT);
            REQUIRE(!error || error == ECANCELED || error == ENOBUFS || error == EAGAIN);
        }
    } else {
        while (settings.start_construct && !model_tally(&idle, 0)) {
            end_pending();
            model_spin();
        }
    }
}

CHECK(an_idle_pool_has_nothing_in_use_or_under_construction, 4, few_of_any_kind,
      wait_until_idle_or_work, destroy)

static struct {
    const void *site;
    uint64_t thread;
} seen[2];

static int reports_of_held;

/* Each thread acquires at one site only, so a torn record pairs one's site with the other's id. */
static void on_leak(const weir_leak *leak, void *context) {
    (void)context;
    REQUIRE(leak->site && leak->held_ns >= 0 && weir_owns(pool, leak->object));
    if (leak->object == held) {
        model_tally(&reports_of_held, 1);
        return;
    }
    int i = seen->site && seen->site != leak->site;
    REQUIRE(!seen[i].site || (seen[i].site == leak->site && seen[i].thread == leak->thread));
    seen[i].site = leak->site;
    seen[i].thread = leak->thread;
    REQUIRE(!seen[1].site || seen[0].thread != seen[1].thread);
}

static void one_of_two_is_on_record(void) {
    create((weir_config){.capacity = 2, .leak_sample = 1, .on_leak = on_leak});
    held = take();
}

static void report_or_hold(int index) {
    for (int round = 1; round <= 3; round++) {
        void *object;
        if (index == 0) {
            model_stall_within(16);
            size_t count = weir_report_leaks(pool, 0);
            REQUIRE(count >= 1 && count <= 2 && reports_of_held == round);
        } else if (index == 1 ? !weir_acquire_timed(pool, WEIR_FOREVER, &object)
                              : !weir_acquire_many(pool, &object, 1)) {
            give(object);
        }
    }
}

static void only_the_held_one_is_on_record(void) {
    REQUIRE(weir_report_leaks(pool, 0) == 1);
    give(held);
    REQUIRE(weir_report_leaks(pool, 0) == 0);
    nothing_is_lost();
}

CHECK(a_leak_report_is_never_torn_or_stale, 3, one_of_two_is_on_record, report_or_hold,
      only_the_held_one_is_on_record)

static void tracked(void) {
    create((weir_config){.capacity = one_in(2) ? 4 : 0, .flags = WEIR_TRACK_LIVE});
}

/* Neighbours' bits share a word, so a lost update would hide one or leave it set. */
static void walk_while_holding(int index) {
    for (int rounds = between(1, 2); rounds--;) {
        struct object *mine = take();
        void *found[2];
        int visits = 0;
        weir_iter iter = weir_iterate(pool, 0, 1);
        for (size_t n; (n = weir_next_many(&iter, found, (size_t)between(1, 2)));)
            while (n--)
                visits += found[n] == mine;
        REQUIRE(visits == 1);
        give(mine);
        if (index == 0 && one_in(2))
            weir_trim(pool, 0);
    }
}

static void none_is_live(void) {
    weir_iter iter = weir_iterate(pool, 0, 1);
    REQUIRE(!weir_next(&iter));
    nothing_is_lost();
}

CHECK(a_walk_by_live_bits_finds_each_object_in_use_once, 3, tracked, walk_while_holding,
      none_is_live)
