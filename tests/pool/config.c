/* Configs: what is refused and why, and what the structs' sizes allow. */
#include "fixture.h"

static size_t grow_by_one(size_t built, void *context) {
    (void)built, (void)context;
    return 1;
}

#define REFUSED(field, ...) check_refused(field, (weir_config){__VA_ARGS__})

static void check_refused(const char *words, weir_config config) {
    const char *message = weir_config_error(&config);
    cr_assert(message && strstr(message, words), "\"%s\" lacks \"%s\"", message, words);
    CHECK_FAILS(weir_create(&config), EINVAL);
}

Test(config, only_the_object_size_is_required) {
    CHECK(!weir_config_error(&(weir_config){.object_size = 1}));
    REFUSED("object_size", .capacity = 1);
}

Test(config, a_missing_config_is_an_error) {
    CHECK(weir_config_error(NULL));
    CHECK_EQ(weir_memory_needed(NULL), 0);
    CHECK_FAILS(weir_create(NULL), EINVAL);
}

Test(config, a_size_that_would_overflow_is_refused) {
    REFUSED("object_size", .object_size = SIZE_MAX - 7);
    REFUSED("object_size", .object_size = SIZE_MAX);
    REFUSED("alignment", .object_size = 8, .alignment = SIZE_MAX / 2 + 1);
}

Test(config, the_alignment_must_be_a_power_of_two) {
    REFUSED("alignment", .object_size = 8, .alignment = 48);
    REFUSED("power of two", .object_size = 8, .alignment = 3);
}

Test(config, counts_stop_at_the_stated_limit) {
    REFUSED("capacity", .object_size = 8, .capacity = WEIR_MAX_OBJECTS + 1);
    REFUSED("268435454", .object_size = 8, .capacity = SIZE_MAX);
    REFUSED("initial", .object_size = 8, .initial = WEIR_MAX_OBJECTS + 1);
    REFUSED("initial", .object_size = 8, .initial = 9, .capacity = 8);

    weir_pool *pool = CREATE(.object_size = 8, .capacity = WEIR_MAX_OBJECTS);
    use_once(pool);
    destroy(pool);
}

Test(config, unknown_flags_and_policies_are_refused) {
    REFUSED("flags", .object_size = 8, .flags = 0x8000);
    REFUSED("growth", .object_size = 8, .growth = (weir_growth)(WEIR_GROW_CUSTOM + 1));
}

Test(config, a_policy_and_its_parameter_go_together) {
    REFUSED("grow_step", .object_size = 8, .growth = WEIR_GROW_STEP);
    REFUSED("grow", .object_size = 8, .growth = WEIR_GROW_CUSTOM);
    REFUSED("grow_step", .object_size = 8, .grow_step = 4);
    REFUSED("grow", .object_size = 8, .grow = grow_by_one);
    for (weir_growth growth = WEIR_GROW_DEFAULT; growth <= WEIR_GROW_CUSTOM; growth++)
        REFUSED("grow", .object_size = 8, .initial = 1, .growth = growth, .grow_step = 4,
                .grow = grow_by_one);
}

Test(config, construct_excludes_what_would_overwrite_its_work) {
    REFUSED("prototype", .object_size = 4, .construct = probe_construct, .prototype = "abc");
    REFUSED("WEIR_WIPE", .object_size = 4, .construct = probe_construct, .flags = WEIR_WIPE);
}

Test(config, the_callers_memory_must_be_large_enough) {
    static char memory[1024];
    REFUSED("memory", .object_size = 8, .memory = memory);
    REFUSED("memory_size", .object_size = 8, .memory = memory, .memory_size = SIZE_MAX);
    REFUSED("memory", .object_size = 8, .memory_size = sizeof memory);
    REFUSED("memory_size", .object_size = 2048, .memory = memory, .memory_size = sizeof memory);
    REFUSED("memory_size", .object_size = 8, .capacity = 1000, .memory = memory,
            .memory_size = sizeof memory);
}

Test(config, the_name_is_copied) {
    char name[] = "bullets";
    weir_pool *pool = CREATE(.name = name);
    name[0] = 'x';
    cr_assert_str_eq(stats_of(pool).name, "bullets");
    destroy(pool);
}

Test(config, a_pool_without_a_name_still_reports_a_string) {
    weir_pool *pool = CREATE(.name = NULL);
    CHECK(stats_of(pool).name);
    destroy(pool);
}
