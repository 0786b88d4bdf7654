/* What a game needs to repeat a run: a seed, and the order after weir_release_all(). */
#include "fixture.h"
#include <sys/wait.h>
#include <weir/group.h>

enum { SEATS = 3000, TURNS = 12000, BULK = 300 };

struct game {
    weir_pool *pool;
    weir_handle seats[SEATS];
    uint64_t dice, hash;
    bool disturbed;
};

static size_t roll(struct game *game, size_t sides) {
    game->dice = game->dice * UINT64_C(6364136223846793005) + 1;
    return (size_t)(game->dice >> 33) % sides;
}

static void note(struct game *game, uint64_t value) {
    game->hash = (game->hash ^ value) * UINT64_C(0x100000001b3);
    game->hash ^= game->hash >> 29;
}

static void note_walk(struct game *game) {
    for (size_t part = 0; part < 3; part++) {
        weir_iter iter = weir_iterate(game->pool, part, 3);
        for (void *object; (object = weir_next(&iter));)
            note(game, weir_handle_of(game->pool, object));
    }
}

static void take_in_bulk(struct game *game) {
    void *objects[BULK];
    size_t n = 1 + roll(game, BULK);
    if (roll(game, 2))
        CHECK_EQ(weir_acquire_many(game->pool, objects, n), 0);
    else
        CHECK_EQ(weir_acquire_some(game->pool, objects, n), n);
    for (size_t i = 0; i < n; i++)
        note(game, weir_index_of(game->pool, objects[i]));
    CHECK_EQ(weir_release_many(game->pool, objects, n), 0);
}

static void *play_a_while(void *argument) {
    struct game *game = argument;
    weir_pool *pool = game->pool;
    weir_cache *cache = weir_cache_open(pool);
    for (int turn = 0; turn < TURNS / 4; turn++) {
        weir_handle *seat = &game->seats[roll(game, SEATS)];
        size_t move = roll(game, 1000);
        if (move < 5)
            take_in_bulk(game);
        else if (move < 7)
            weir_trim(pool, roll(game, 100));
        else if (move < 9)
            CHECK_EQ(weir_reserve(pool, weir_in_use(pool) + roll(game, 3000)), 0);
        else if (move < 30)
            CHECK_EQ(weir_discard(pool, weir_claim(pool, *seat)), 0);
        else if (weir_release_handle(pool, *seat))
            note(game, *seat = weir_handle_of(pool, move % 2 ? acquire(pool)
                                                             : weir_cache_acquire(cache)));
    }
    weir_cache_close(cache);
    note_walk(game);
    return NULL;
}

static atomic_bool game_over;

static void *watch(void *pool) {
    while (!game_over)
        stats_of(pool);
    return NULL;
}

static void fork_and_join(void) {
    pid_t child = fork();
    if (!child)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
}

/* A disturbed game moves from thread to thread, while others take its pool's lock and fork. */
static uint64_t play(weir_config config, bool disturbed) {
    static struct game game;
    game = (struct game){.pool = create(config), .dice = 1};
    game_over = !disturbed;
    pthread_t watcher = thread_start(watch, game.pool);
    for (int round = 0; round < 4; round++) {
        if (round == 2)
            weir_release_all(game.pool);
        if (disturbed) {
            on_new_thread(play_a_while, &game);
            fork_and_join();
        } else {
            play_a_while(&game);
        }
    }
    game_over = true;
    thread_join(watcher);
    weir_release_all(game.pool);
    destroy(game.pool);
    return game.hash;
}

/* The constant makes this compare machines and builds, ASan's with its other layout among them. */
Test(seed, the_same_calls_give_the_same_handles_and_walks) {
    const uint64_t expected = UINT64_C(7283683575234850875);
    weir_config config = {.name = "units", .object_size = 120, .handle_seed = 7};
    CHECK_EQ(play(config, false), expected);
    CHECK_EQ(play(config, true), expected);
    config.flags = WEIR_NO_MEMBARRIER | WEIR_TRACK_LIVE;
    config.cache_size = 5;
    CHECK_EQ(play(config, false), expected);
    config.handle_seed = 8;
    CHECK(play(config, false) != expected);
}

Test(seed, a_pool_with_another_name_or_seed_refuses_the_handles) {
    enum { POOLS = 6 };

    weir_pool *pools[POOLS] = {CREATE(.name = "ab", .handle_seed = 1),
                               CREATE(.name = "ba", .handle_seed = 1),
                               CREATE(.name = "ab", .handle_seed = 2),
                               CREATE(.handle_seed = 1),
                               CREATE(.name = "ab"),
                               CREATE(.name = "ab")};
    weir_handle handles[POOLS];
    for (size_t i = 0; i < POOLS; i++)
        handles[i] = weir_handle_of(pools[i], acquire(pools[i]));
    for (size_t i = 0; i < POOLS; i++) {
        for (size_t j = 0; j < POOLS; j++)
            CHECK(!weir_resolve(pools[i], handles[j]) == (i != j));
        CHECK_EQ(weir_release_handle(pools[i], handles[i]), 0);
        destroy(pools[i]);
    }
}

/* How far a walk could read ahead depends on the layout, which a sanitizer changes. */
Test(seed, a_walk_meets_what_is_acquired_ahead_of_it_in_any_layout) {
    for (size_t alignment = 8; alignment <= 256; alignment *= 32) {
        weir_pool *pool = CREATE(.handle_seed = 1, .alignment = alignment);
        void **objects = acquire_each(pool, 8);
        CHECK_EQ(weir_release(pool, objects[5]), 0);
        weir_iter iter = weir_iterate(pool, 0, 1);
        CHECK(weir_next(&iter) == objects[0] && acquire(pool) == objects[5]);
        for (size_t i = 1; i < 8; i++)
            CHECK(weir_next(&iter) == objects[i]);
        release_each(pool, objects, 8);
        destroy(pool);
    }
}

static void **load_level(weir_pool *pool, size_t count) {
    void **objects = acquire_each(pool, count);
    for (size_t i = 0; i < count; i++)
        CHECK_EQ(weir_index_of(pool, objects[i]), i);
    return objects;
}

static void *scatter(void *argument) {
    struct game *game = argument;
    weir_iter iter = weir_iterate(game->pool, 0, 1);
    for (void *object; (object = weir_next(&iter));)
        if (roll(game, 2))
            CHECK_EQ((game->disturbed && !roll(game, 9) ? weir_discard : weir_release)(game->pool,
                                                                                       object),
                     0);
    free(acquire_each(game->pool, roll(game, 1 + weir_in_use(game->pool) / 2)));
    return NULL;
}

Test(release_all, every_level_gets_the_order_of_a_new_pool) {
    struct probe probe = {0};
    weir_group *group = weir_group_create(&(weir_group_config){.capacity = 9000});
    const weir_config configs[] = {
        {0},
        {.initial = 9000},
        {.capacity = 9000, .flags = WEIR_TRACK_LIVE | WEIR_COMPACT},
        {.alignment = 256, .cache_size = 3},
        {.handle_seed = 1},
        {.leak_sample = 2},
        {.flags = WEIR_FIFO},
        {HOOKED_TO(&probe), .group = group},
        {HOOKED_TO(&probe), .initial = 100},
    };
    static struct game game;
    for (size_t i = 0; i < LENGTH(configs); i++) {
        game.pool = create(configs[i]);
        for (int level = 0; level < 24; level++) {
            free(load_level(game.pool, level % 6 ? roll(&game, 200) : roll(&game, 6000)));
            game.disturbed = level % 5 == 4 && !configs[i].construct;
            if (level % 2)
                on_new_thread(scatter, &game);
            else
                scatter(&game);
            if (game.disturbed && level % 2)
                weir_trim(game.pool, 20);
            size_t in_use = weir_in_use(game.pool), built = stats_of(game.pool).built;
            CHECK_EQ(weir_release_all(game.pool), in_use);
            CHECK_EQ(stats_of(game.pool).built, built);
            CHECK_EQ(weir_in_use(game.pool), 0);
        }
        destroy(game.pool);
    }
    weir_group_destroy(group);
}

Test(release_all, a_seeded_level_that_is_played_again_gets_the_same_indices) {
    static struct game game;
    weir_pool *pool = CREATE(.handle_seed = 1);
    uint64_t hashes[2];
    for (size_t load = 0; load < 2; load++) {
        game = (struct game){.pool = pool, .dice = 1};
        for (int round = 0; round < 20; round++) {
            void *objects[BULK];
            size_t n = weir_acquire_some(pool, objects, roll(&game, BULK));
            for (size_t i = 0; i < n; i++)
                note(&game, weir_index_of(pool, objects[i]));
            take_in_bulk(&game);
            scatter(&game);
        }
        weir_release_all(pool);
        hashes[load] = game.hash;
    }
    CHECK_EQ(hashes[0], hashes[1]);
    destroy(pool);
}

Test(release_all, waiters_get_the_lowest_objects_in_turn) {
    weir_pool *pool = CREATE(.capacity = 5000);
    void **objects = load_level(pool, 5000);
    struct request requests[3];
    for (size_t i = 0; i < 3; i++)
        request_queue(&requests[i], pool);
    CHECK_EQ(weir_release_all(pool), 5000);
    for (size_t i = 0; i < 5000; i++)
        CHECK(objects[i] == (i < 3 ? requests[i].object : acquire(pool)));
    release_each(pool, objects, 5000);
    destroy(pool);
}

static void end_level(void *object, size_t size, const char *name, void *context) {
    (void)object, (void)size, (void)name;
    if (*(weir_pool **)context)
        CHECK_EQ(weir_release_all(*(weir_pool **)context), 0);
}

/* The hook stands in for the child of a fork that came between the writes to a mark and its bit. */
Test(release_all, it_passes_over_a_live_bit_whose_mark_is_free) {
    weir_pool *to_end = NULL;
    weir_pool *pool = CREATE(.capacity = 1, .flags = WEIR_TRACK_LIVE, .on_acquire = end_level,
                             .context = &to_end);
    void *object = acquire(pool);
    struct request request;
    request_queue(&request, pool);
    weir_hide_answers_(&request.waiter);
    to_end = pool;
    CHECK_EQ(weir_release(pool, object), 0);
    CHECK_EQ(stats_of(pool).misuses, 0);
    weir_set_live_(pool, object, false);
    weir_set_live_(pool, object, true);
    CHECK_EQ(weir_release(pool, object), 0);
    destroy(pool);
}

Test(release_all, it_moves_no_object_that_a_hook_has_built) {
    struct probe probe = {0};
    weir_pool *pool = CREATE(HOOKED_TO(&probe));
    void **objects = load_level(pool, 3);
    CHECK_EQ(weir_discard(pool, objects[0]), 0);
    CHECK_EQ(weir_release_all(pool), 2);
    CHECK(acquire(pool) == objects[1] && acquire(pool) == objects[2] && probe.constructs == 3);
    CHECK_EQ(weir_release_all(pool), 2);
    free(objects);
    destroy(pool);
}
