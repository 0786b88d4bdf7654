/* Hostile configs. Whatever the numbers, a config is refused with a reason, or its pool runs out of
 * memory or works. */
#include "input.h"
#include "pool_model.h"
#include "pools.h"

static size_t any_size(struct input *input) {
    size_t kind = input_below(input, 3);
    return kind == 0 ? 0 : kind == 1 ? input_below(input, 256) : input_hostile_size(input);
}

/* Whether this many objects fit easily, or cannot fit any address space. In between, a valid config
 * would really fill the machine. */
static bool is_harmless(const weir_config *config, size_t count) {
    double bytes = ((double)config->object_size + (double)config->alignment + 64) * (double)count;
    return bytes < 4e6 || bytes > 1e18;
}

static void check_pool(weir_pool *pool, const weir_config *config) {
    unsigned char *object = weir_acquire(pool);
    if (object) {
        CHECK_EQ((uintptr_t)object % (config->alignment ? config->alignment : 1), 0);
        object[0] = object[config->object_size - 1] = 0xfe;
        CHECK_EQ(weir_in_use(pool), 1);
        release(pool, object);
    } else {
        CHECK_EQ(errno, config->growth == WEIR_GROW_NEVER ? ENOBUFS : ENOMEM);
    }
    weir_trim(pool, 0);
    destroy(pool);
}

void config_model_run(const uint8_t *data, size_t size) {
    static char memory[64 * KIB];
    struct input input = {data, size};
    weir_config config = {0};
    config.object_size = any_size(&input);
    config.alignment = input_below(&input, 4)
                           ? (size_t)1 << input_below(&input, sizeof(size_t) * 8) >> 1
                           : any_size(&input);
    config.initial = any_size(&input);
    config.capacity = any_size(&input);
    config.cache_size = any_size(&input);
    config.flags = (unsigned)input_below(&input, 17);
    config.growth = (weir_growth)input_below(&input, 6);
    config.grow_step = config.growth == WEIR_GROW_STEP ? any_size(&input) : 0;

    size_t count = config.capacity ? config.capacity : config.initial;
    size_t needed = weir_memory_needed(&config);
    CHECK(!needed || needed / count >= config.object_size);
    if (!input_below(&input, 4)) {
        size_t offset = input_below(&input, 256);
        config.memory = memory + offset;
        config.memory_size = input_below(&input, sizeof memory - offset);
    }

    const char *error = weir_config_error(&config);
    if (error) {
        CHECK(*error);
        CHECK_FAILS(weir_create(&config), EINVAL);
    } else if (is_harmless(&config, 1) && is_harmless(&config, config.initial) &&
               (config.memory || config.grow_step < 256) && config.initial < 100000) {
        weir_pool *pool = weir_create(&config);
        CHECK(pool || errno == ENOMEM);
        if (pool)
            check_pool(pool, &config);
    }
}
