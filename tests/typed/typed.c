/* The functions that WEIR_DEFINE_POOL declares. wrong-types.sh checks what must not compile. */
#include <criterion/criterion.h>
#include <errno.h>
#include <weir/typed.h>

struct point {
    double x, y;
};

struct vector {
    _Alignas(32) float lanes[8];
};

struct matrix {
    struct vector rows[4];
};

struct sector {
    _Alignas(512) char bytes[512];
};

WEIR_DEFINE_POOL(point, struct point);
WEIR_DEFINE_POOL(vector, struct vector);
WEIR_DEFINE_POOL(matrix, struct matrix);
WEIR_DEFINE_POOL(sector, struct sector);

static const char *name_of(point_pool *pool) {
    weir_stats stats;
    weir_get_stats(point_pool_base(pool), &stats);
    return stats.name;
}

static size_t alignment_then_destroy(weir_pool *pool) {
    cr_assert_not_null(pool);
    size_t alignment = weir_alignment(pool);
    weir_destroy(pool);
    return alignment;
}

Test(typed, the_type_supplies_the_size_and_the_name) {
    point_pool *pool = point_pool_create(NULL);
    cr_assert_not_null(pool);
    cr_assert_eq(weir_object_size(point_pool_base(pool)), sizeof(struct point));
    cr_assert_str_eq(name_of(pool), "point");
    cr_assert_eq(point_pool_destroy(pool), 0);
    cr_assert_eq(point_pool_destroy(NULL), 0);
}

Test(typed, a_config_may_ask_for_more_than_the_type_needs) {
    point_pool *pool =
        point_pool_create(&(weir_config){.name = "mine", .object_size = 100, .alignment = 256});
    cr_assert_not_null(pool);
    cr_assert_str_eq(name_of(pool), "mine");
    cr_assert_eq(weir_object_size(point_pool_base(pool)), 100);
    cr_assert_eq(alignment_then_destroy(point_pool_base(pool)), 256);
}

Test(typed, a_config_too_small_for_the_type_is_refused) {
    const weir_config configs[] = {{.object_size = 31}, {.alignment = 16}};
    for (size_t i = 0; i < 2; i++) {
        errno = 0;
        cr_assert_null(vector_pool_create(&configs[i]));
        cr_assert_eq(errno, EINVAL);
    }
}

Test(typed, the_type_raises_the_default_alignment_and_never_lowers_it) {
    cr_assert_eq(alignment_then_destroy(vector_pool_base(vector_pool_create(NULL))), 32);
    cr_assert_eq(alignment_then_destroy(matrix_pool_base(matrix_pool_create(NULL))), 64);
    cr_assert_eq(alignment_then_destroy(sector_pool_base(sector_pool_create(NULL))), 512);
}

Test(typed, single_and_bulk_calls_share_the_capacity) {
    point_pool *pool = point_pool_create(&(weir_config){.capacity = 8});
    struct point *points[12], *late;
    cr_assert_not_null(points[0] = point_pool_acquire(pool));
    cr_assert_eq(point_pool_acquire_timed(pool, WEIR_FOREVER, &points[1]), 0);
    cr_assert_eq(point_pool_acquire_many(pool, points + 2, 7), ENOBUFS);
    cr_assert_eq(point_pool_acquire_many(pool, points + 2, 2), 0);
    cr_assert_eq(point_pool_acquire_some(pool, points + 4, 8), 4);
    cr_assert_eq(point_pool_acquire_timed(pool, 1000, &late), ETIMEDOUT);
    cr_assert_eq(point_pool_release(pool, points[0]), 0);
    cr_assert_eq(point_pool_release_many(pool, points + 1, 7), 0);
    cr_assert_eq(point_pool_destroy(pool), 0);
}

Test(typed, walks_and_handles_find_the_object) {
    point_pool *pool = point_pool_create(NULL);
    struct point *point = point_pool_acquire(pool);
    cr_assert_not_null(point);
    weir_iter walk = weir_iterate(point_pool_base(pool), 0, 1);
    cr_assert_eq(point_pool_next(&walk), point);
    cr_assert_null(point_pool_next(&walk));

    weir_handle handle = weir_handle_of(point_pool_base(pool), point);
    cr_assert_eq(point_pool_resolve(pool, handle), point);
    cr_assert_eq(point_pool_claim(pool, handle), point);
    cr_assert_null(point_pool_resolve(pool, handle));
    cr_assert_eq(point_pool_release(pool, point), 0);
    cr_assert_eq(point_pool_destroy(pool), 0);
}
