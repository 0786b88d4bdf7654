/* The classic game loop. The pool is also the list of live enemies, so there is no other. */
#include <stdio.h>
#include <weir/typed.h>

struct enemy {
    const char *name;
    double x, speed;
};

WEIR_DEFINE_POOL(enemy, struct enemy);

static bool spawn(enemy_pool *pool, const char *name, double x, double speed) {
    struct enemy *enemy = enemy_pool_acquire(pool);
    if (enemy)
        *enemy = (struct enemy){name, x, speed};
    return enemy != NULL;
}

static void update(enemy_pool *pool, struct enemy *enemy) {
    enemy->x += enemy->speed;
    printf("  %s at %5.1f", enemy->name, enemy->x);
    if (enemy->x > 100) {
        printf(" (gone)");
        enemy_pool_release(pool, enemy); /* safe in the middle of a walk */
    }
}

int main(void) {
    enemy_pool *pool = enemy_pool_create(&(weir_config){.initial = 32, .capacity = 32});
    if (!pool || !spawn(pool, "orc", 0, 10) || !spawn(pool, "wolf", 50, 12.5)) {
        perror("enemies");
        return 1;
    }

    int frames = 0, moves = 0;
    while (weir_in_use(enemy_pool_base(pool)) > 0) {
        printf("frame %2d:", ++frames);
        weir_iter live = weir_iterate(enemy_pool_base(pool), 0, 1);
        for (struct enemy *enemy; (enemy = enemy_pool_next(&live)); moves++)
            update(pool, enemy);
        putchar('\n');
    }

    /* The orc passes 100 on its 11th move, and the wolf on its 5th. */
    if (enemy_pool_destroy(pool) != 0 || frames != 11 || moves != 11 + 5) {
        fprintf(stderr, "enemies: wrong result: %d moves in %d frames\n", moves, frames);
        return 1;
    }
    return 0;
}
