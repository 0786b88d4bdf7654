/* What pools take from the process: address space, mappings, commit charge and locked memory. */
#include "cases.h"
#include "pools.h"
#include <sys/mman.h>
#include <sys/resource.h>

/* Private writable mappings, which is what the system charges for. */
static size_t charged_bytes(void) {
    return proc_bytes("/proc/self/status", "VmData:");
}

static size_t mappings(void) {
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    size_t lines = 0;
    for (int c; (c = getc(file)) != EOF;)
        lines += c == '\n';
    fclose(file);
    return lines;
}

enum { MANY = 100000 };

static weir_pool *pools[MANY];

static void destroy_pools(size_t count) {
    for (size_t i = 0; i < count; i++)
        destroy(pools[i]);
}

static void an_empty_pool_takes_a_few_kib(void) {
    enum { COUNT = 2000 };

    size_t resident = resident_bytes(), mapped = mapped_bytes();
    for (size_t i = 0; i < COUNT; i++)
        pools[i] = CREATE(.object_size = 16 + i % 300, .capacity = i % 2 ? 0 : 50);
    CHECK((resident_bytes() - resident) / COUNT <= 8 * KIB);
    CHECK((mapped_bytes() - mapped) / COUNT <= 16 * KIB);
    destroy_pools(COUNT);
}

static void small_pools_by_the_hundred_thousand(void) {
    size_t resident = resident_bytes(), mapped = mapped_bytes();
    for (size_t i = 0; i < MANY; i++) {
        pools[i] = CREATE(.object_size = 24 + i % 3 * 40, .capacity = i % 4 ? 0 : 1000);
        release_each(pools[i], acquire_each(pools[i], 5), 5);
    }
    CHECK(mappings() < 10000); /* Linux usually allows 65,530 */
    CHECK((resident_bytes() - resident) / MANY <= 20 * KIB);
    CHECK((mapped_bytes() - mapped) / MANY <= 32 * KIB);
    destroy_pools(MANY);
}

static void address_space_follows_use(void) {
    static const size_t sizes[] = {124, 3000, 70000};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        size_t before = mapped_bytes();
        weir_pool *pool = CREATE(.object_size = sizes[i]);
        for (size_t used = 0, next_look = 0; used < 80 * MIB; used += sizes[i]) {
            acquire(pool);
            if (used >= next_look) {
                CHECK(mapped_bytes() - before <= used * 5 / 2 + 4 * MIB);
                next_look += used / 8 + 64 * KIB;
            }
        }
        weir_release_all(pool);
        destroy(pool);
        CHECK(mapped_bytes() <= before + 4 * MIB);
    }
}

static void a_pool_can_use_most_of_a_limited_address_space(void) {
    rlim_t limit = mapped_bytes() + 300 * MIB;
    CHECK_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    weir_pool *pool = CREATE(.object_size = 20000);
    size_t count = 0;
    while (weir_acquire(pool))
        count++;
    CHECK_EQ(errno, ENOMEM);
    CHECK(count * 20000 > 270 * MIB);
    CHECK_EQ(weir_release_all(pool), count);
    destroy(pool);
}

enum { SIZE = 2000, COUNT = 16000, ALL = SIZE * COUNT };

static void *objects[COUNT];
static weir_handle handles[COUNT];

static void ignore_misuse(const weir_misuse *misuse, void *context) {
    (void)misuse, (void)context;
}

/* Everything that reads a slot with no lock. The objects were trimmed, but for `in_use` others. */
static void check_trimmed_slots_are_readable(weir_pool *pool, size_t in_use, bool walks) {
    for (size_t i = in_use; i < COUNT; i++) {
        CHECK(!weir_resolve(pool, handles[i]) && !weir_claim(pool, handles[i]));
        CHECK(!handles[0] || !weir_handle_of(pool, objects[i]));
        CHECK_EQ(weir_release(pool, objects[i]), EALREADY);
    }
    size_t visited = 0;
    for (weir_iter iter = weir_iterate(pool, 0, 1); weir_next(&iter);)
        visited++;
    CHECK_EQ(visited, walks ? in_use : 0);
}

static void check_trim_lowers(size_t (*figure)(void), bool with_handles) {
    static const weir_config configs[] = {
        {.capacity = COUNT}, {.capacity = 0}, {.alignment = 256}, {.flags = WEIR_COMPACT}};
    for (size_t i = 0; i < LENGTH(configs); i++) {
        weir_config config = configs[i];
        config.object_size = SIZE;
        config.on_misuse = ignore_misuse;
        size_t before = figure();
        weir_pool *pool = create(config);
        memset(handles, 0, sizeof handles);
        for (size_t in_use = 0; in_use <= 10; in_use += 10) {
            for (size_t j = 0; j < COUNT; j++) {
                objects[j] = memset(acquire(pool), 1, SIZE);
                if (with_handles || config.alignment)
                    handles[j] = weir_handle_of(pool, objects[j]);
            }
            CHECK(figure() > before + ALL * 9 / 10);
            CHECK_EQ(weir_release_many(pool, objects + in_use, COUNT - in_use), 0);
            weir_trim(pool, 0);
            CHECK(figure() < before + ALL / 8);
            check_trimmed_slots_are_readable(pool, in_use, !config.flags);
            CHECK(figure() < before + ALL / 8);
            CHECK_EQ(weir_release_many(pool, objects, in_use), 0);
        }
        destroy(pool);
    }
}

/* A page on which a handle may yet be claimed stays writable, and so stays charged. */
static void a_trim_lowers_the_commit_charge(void) {
    check_trim_lowers(charged_bytes, false);
}

static void a_trim_gives_back_locked_memory(void) {
    void *probe = MAP_FAILED;
    if (!mlockall(MCL_CURRENT | MCL_FUTURE))
        probe = mmap(NULL, 256 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (probe == MAP_FAILED)
        skip("this process may not lock enough memory");
    munmap(probe, 256 * MIB);
    check_trim_lowers(resident_bytes, true);
}

/* A child inherits no locks, and may have no right to any. */
static void the_child_of_a_fork_locks_no_trimmed_page(void) {
    weir_pool *pool = CREATE(.object_size = SIZE, .capacity = COUNT);
    CHECK_EQ(weir_acquire_many(pool, objects, COUNT), 0);
    if (mlockall(MCL_CURRENT))
        skip("this process may not lock enough memory");
    CHECK_EQ(weir_release_many(pool, objects, COUNT), 0);
    weir_trim(pool, 0);
    size_t locked = proc_bytes("/proc/self/status", "VmLck:");
    pid_t child = fork();
    CHECK(child >= 0);
    CHECK_EQ(weir_acquire_many(pool, objects, COUNT), 0);
    if (!child)
        _exit(proc_bytes("/proc/self/status", "VmLck:") != 0);
    CHECK(proc_bytes("/proc/self/status", "VmLck:") > locked + ALL * 9 / 10);
    int status;
    CHECK(waitpid(child, &status, 0) == child && !status);
}

static void a_trim_does_not_touch_objects_that_were_never_used(void) {
    weir_pool *pool = CREATE(.object_size = 12, .growth = WEIR_GROW_STEP, .grow_step = 4000000);
    use_once(pool);
    size_t before = resident_bytes();
    CHECK(weir_trim(pool, 3000000) >= 1000000);
    CHECK_EQ(weir_set_capacity(pool, 1000), 0);
    CHECK(resident_bytes() <= before + MIB);
    destroy(pool);
}

MAIN(CASE(an_empty_pool_takes_a_few_kib), CASE(small_pools_by_the_hundred_thousand),
     CASE(address_space_follows_use), CASE(a_pool_can_use_most_of_a_limited_address_space),
     CASE(a_trim_lowers_the_commit_charge), CASE(a_trim_gives_back_locked_memory),
     CASE(the_child_of_a_fork_locks_no_trimmed_page),
     CASE(a_trim_does_not_touch_objects_that_were_never_used))
