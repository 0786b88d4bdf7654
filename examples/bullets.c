/* Bullets cloned from a prototype, a thousand in one call, with growth on and then off. */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <weir/typed.h>

enum { STEP = 128, VOLLEY = 1000 };

struct bullet {
    int x, y;
    int speed, damage;
};

WEIR_DEFINE_POOL(bullet, struct bullet);

static const struct bullet prototype = {.speed = 40, .damage = 5};

/* Spawns as much of a volley as the pool allows, in rows of 40, and returns how many that is. */
static size_t fire(bullet_pool *pool) {
    struct bullet *volley[VOLLEY];
    size_t count = bullet_pool_acquire_some(pool, volley, VOLLEY);
    if (count < VOLLEY && errno != ENOBUFS)
        fail("cannot spawn", errno);

    for (int i = 0; i < (int)count; i++) {
        struct bullet *bullet = volley[i];
        check(bullet->x == 0 && bullet->y == 0 && bullet->speed == prototype.speed &&
                  bullet->damage == prototype.damage,
              "a bullet is not a clone of the prototype");
        bullet->x = i % 40;
        bullet->y = i / 40;
    }
    for (int i = 0; i < (int)count; i++)
        check(volley[i]->y * 40 + volley[i]->x == i, "a bullet lost its position");

    must(bullet_pool_release_many(pool, volley, count), "cannot release the volley");
    return count;
}

static void play(const char *title, weir_config config, size_t spawned, size_t built) {
    config.prototype = &prototype;
    config.initial = STEP;
    bullet_pool *pool = bullet_pool_create(&config);
    if (!pool)
        fail("cannot create the pool", errno);

    size_t count = fire(pool);
    check(fire(pool) == count, "used bullets did not serve a second volley");

    weir_stats stats;
    weir_get_stats(bullet_pool_base(pool), &stats);
    printf("%s: asked for %d bullets and got %zu; the pool holds %" PRIu64 "\n", title, VOLLEY,
           count, stats.built);
    check(count == spawned && stats.built == built, "those are the wrong numbers");
    check(bullet_pool_destroy(pool) == 0, "bullets were left in use");
}

int main(void) {
    play("growing by 128", (weir_config){.growth = WEIR_GROW_STEP, .grow_step = STEP}, VOLLEY,
         8 * STEP);
    play("with growth off", (weir_config){.growth = WEIR_GROW_NEVER}, STEP, STEP);
    return 0;
}
