/* Seeded calls on an arena, against a list of what it has given out and of which marks are live. */
#include "input.h"
#include "sources.h"

#include <criterion/criterion.h>

enum { SEEDS = 200, MOST_LIVE = 200, MARKS = 8 };

struct model {
    struct input input;
    struct source source;
    size_t limit;
    bool wipes;
    weir_arena arena;
    size_t count;

    struct {
        unsigned char *start, byte;
        size_t size;
    } live[MOST_LIVE];

    struct {
        weir_arena_position at;
        size_t count, in_use;
        bool taken, stale;
    } marks[MARKS];
};

static size_t choose(struct model *model, size_t bound) {
    return input_below(&model->input, bound);
}

static void allocate_one(struct model *model) {
    static const size_t bounds[] = {17, 17, 100, 100, 100, 600, 600, 5000, 20000, 150000};
    bool hostile = model->limit && !choose(model, 30);
    size_t size = hostile ? input_hostile_size(&model->input)
                          : choose(model, bounds[choose(model, LENGTH(bounds))]);
    size_t alignment = choose(model, 4) ? 0 : (size_t)1 << choose(model, 14);
    size_t before = source_in_use(&model->source);
    unsigned char *start = alignment ? weir_arena_alloc_aligned(&model->arena, alignment, size)
                                     : weir_arena_alloc(&model->arena, size);
    if (!start) {
        CHECK_EQ(errno, size > SIZE_MAX / 8 ? EOVERFLOW : ENOBUFS);
        CHECK(model->limit && source_in_use(&model->source) == before);
        /* The smallest block that holds it is at most twice what it needs. */
        CHECK(size > model->limit || before + 2 * (size + alignment + 128) > model->limit);
        return;
    }
    CHECK((uintptr_t)start % 16 == 0 && (!alignment || (uintptr_t)start % alignment == 0));
    CHECK(!model->limit || source_in_use(&model->source) <= model->limit);
    CHECK(!model->wipes || all_bytes_are(start, size, 0));
    model->live[model->count].start = start;
    model->live[model->count].size = size;
    memset(start, model->live[model->count].byte = (unsigned char)(1 + choose(model, 255)), size);
    model->count++;
}

/* Before the arena frees them. Any overlap shows here, as does a record among the bytes. */
static void forget_after(struct model *model, size_t count) {
    for (; model->count > count; model->count--) {
        size_t i = model->count - 1;
        CHECK(all_bytes_are(model->live[i].start, model->live[i].size, model->live[i].byte));
    }
    for (size_t i = 0; i < MARKS; i++)
        model->marks[i].stale |= model->marks[i].count > count;
}

static void mark_or_rewind(struct model *model, bool mark) {
    size_t i = choose(model, MARKS), misuses = model->source.misuses;
    size_t in_use = source_in_use(&model->source);
    if (mark || !model->marks[i].taken) {
        model->marks[i].at = weir_arena_mark(&model->arena);
        model->marks[i].count = model->count;
        model->marks[i].in_use = in_use;
        model->marks[i].taken = true;
        model->marks[i].stale = false;
    } else if (model->marks[i].stale) {
        CHECK_EQ(weir_arena_rewind(&model->arena, model->marks[i].at), EINVAL);
        misuses++;
    } else {
        forget_after(model, model->marks[i].count);
        CHECK_EQ(weir_arena_rewind(&model->arena, model->marks[i].at), 0);
        in_use = model->marks[i].in_use;
    }
    CHECK_EQ(source_in_use(&model->source), in_use);
    CHECK_EQ(model->source.misuses, misuses);
}

static void clear(struct model *model) {
    forget_after(model, 0);
    weir_arena_clear(&model->arena);
    CHECK_EQ(source_in_use(&model->source), 0);
}

Test(arena, any_calls_agree_with_the_model) {
    static uint8_t bytes[4096];
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        input_from_seed(bytes, sizeof bytes, seed);
        struct model model = {.input = {bytes, sizeof bytes}};
        model.limit = choose(&model, 4) ? 256 + choose(&model, KIB << choose(&model, 10)) : 0;
        model.wipes = !choose(&model, 3);
        source_open(&model.source, seed % SOURCE_KINDS, model.limit, model.wipes ? WEIR_WIPE : 0);
        init_from(&model.arena, &model.source);
        while (model.input.left) {
            size_t choice = choose(&model, 100);
            if (!choice || model.count == MOST_LIVE)
                clear(&model);
            else if (choice < 35)
                mark_or_rewind(&model, choice < 25);
            else
                allocate_one(&model);
        }
        clear(&model);
        source_close(&model.source);
    }
}
