/* The model predicts every result, cost and callback exactly, and checks every allocation's ends.
 * For that, a waiter that is told declines its room, and none stays for long enough to be starved.
 */
#include "heap_model.h"

#include "heaps.h"
#include "input.h"

enum { BLOCKS = 48, ASKING = 4, EDGE = 64, LARGEST_CLASS = 128 << 10 };

struct allocation {
    unsigned char *start;
    size_t size, cost;
    unsigned char byte;
};

struct model {
    struct input input;
    weir_heap *heap;
    size_t budget, used, given, misuses, reported;
    bool wipes;
    struct allocation blocks[BLOCKS];

    struct {
        struct request request;
        size_t cost;  /* 0 unless it waits */
        size_t since; /* `given` when it began */
    } asking[ASKING];
};

static size_t choose(struct model *model, size_t bound) {
    return input_below(&model->input, bound);
}

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t some_size(struct model *model) {
    size_t kind = choose(model, 32);
    return !kind ? input_hostile_size(&model->input) : choose(model, 40 << kind * kind / 70);
}

static int expected_error(const struct model *model, size_t size, size_t alignment) {
    if (size > SIZE_MAX / 4)
        return EOVERFLOW;
    if (documented_cost(size, alignment) > model->budget)
        return EMSGSIZE;
    return model->used + documented_cost(size, alignment) > model->budget ? ENOBUFS : 0;
}

static bool ends_are(const unsigned char *start, size_t size, unsigned char byte) {
    size_t edge = least(size, EDGE);
    return all_bytes_are(start, edge, byte) && all_bytes_are(start + size - edge, edge, byte);
}

static void record(struct model *model, struct allocation *block, void *start, size_t size,
                   size_t cost) {
    CHECK((uintptr_t)start % WEIR_HEAP_ALIGNMENT == 0);
    CHECK_EQ(weir_usable_size(model->heap, start), cost);
    model->used += cost - block->cost;
    model->given++;
    *block = (struct allocation){start, size, cost, (unsigned char)choose(model, 256)};
    memset(start, block->byte, least(cost, EDGE));
    memset(block->start + cost - least(cost, EDGE), block->byte, least(cost, EDGE));
}

/* Whatever was just refused for want of room can be waited for. */
static void check_can_wait(struct model *model, size_t size) {
    struct request request;
    request_init(&request);
    CHECK_EQ(weir_heap_notify(model->heap, size, &request.waiter), EINPROGRESS);
    CHECK(weir_waiter_cancel(&request.waiter));
}

static void allocate_one(struct model *model, struct allocation *block) {
    size_t size = some_size(model), way = choose(model, 8);
    size_t alignment = way == 0 ? (size_t)1 << choose(model, 16) : 1;
    int expected = expected_error(model, size, alignment);
    void *start;
    errno = 0;
    if (way == 0)
        start = weir_alloc_aligned(model->heap, alignment, size);
    else if (way == 1)
        start = weir_alloc_zeroed(model->heap, size, 1);
    else if (way == 2)
        start = weir_realloc(model->heap, NULL, size);
    else if (way == 3)
        errno = weir_alloc_timed(model->heap, size, 0, &start);
    else
        start = weir_alloc(model->heap, size);
    CHECK(errno == expected && !start == !!expected && (uintptr_t)start % alignment == 0);
    if (expected == ENOBUFS)
        check_can_wait(model, ((size ? size : 1) + alignment - 1) & -alignment);
    if (!start)
        return;
    CHECK((way != 1 && !model->wipes) || ends_are(start, size, 0));
    record(model, block, start, size, documented_cost(size, alignment));
}

static void resize(struct model *model, struct allocation *block) {
    size_t size = some_size(model), page = documented_cost(1, 8192);
    int error = expected_error(model, size, 1);
    bool shrinks = size <= block->cost, large = block->cost > LARGEST_CLASS;
    errno = 0;
    unsigned char *start = weir_realloc(model->heap, block->start, size);
    /* A large block is charged only for its growth. A few pages may be one, as below. */
    if (error == ENOBUFS && size > LARGEST_CLASS && (large || (start && block->cost % page == 0)) &&
        model->used - block->cost + documented_cost(size, 1) <= model->budget)
        error = 0;
    CHECK(errno == (shrinks ? 0 : error) && !start == !!errno);
    if (errno == ENOBUFS)
        check_can_wait(model, size);
    if (!start)
        return;
    CHECK(all_bytes_are(start, least(least(size, block->cost), EDGE), block->byte));
    size_t cost = documented_cost(size, 1);
    if (!shrinks) {
        CHECK(ends_are(start, block->cost, block->byte));
    } else if (start == block->start) {
        CHECK(error || cost >= block->cost || size > LARGEST_CLASS);
        /* A few pages may be a class's block, or a large one that was aligned or shrunk. */
        cost = weir_usable_size(model->heap, start);
        CHECK(cost == documented_cost(size, 8192) || (cost == block->cost && !large));
        CHECK(cost == block->cost || block->cost % page == 0);
    }
    record(model, block, start, size, cost);
}

static void check_refused(struct model *model, void *pointer, int expected) {
    errno = 0;
    if (choose(model, 2))
        CHECK_EQ(weir_free(model->heap, pointer), expected);
    else
        CHECK_FAILS(weir_realloc(model->heap, pointer, 1), expected);
    CHECK_EQ(weir_usable_size(model->heap, pointer), 0);
    model->misuses++;
}

static void free_one(struct model *model, struct allocation *block) {
    size_t way = choose(model, 16);
    if (way == 0)
        check_refused(model, block->start + 1 + choose(model, block->cost - 1), EINVAL);
    if (way == 1) {
        CHECK_EQ(weir_free_sized(model->heap, block->start, block->cost + 1), EINVAL);
        model->misuses++;
    }
    errno = 0;
    int error = way % 2 ? weir_free_sized(model->heap, block->start, block->size)
                        : weir_free(model->heap, block->start);
    CHECK(!error && !errno);
    if (way == 2 && !choose(model, 2))
        weir_heap_trim(model->heap, 0);
    if (way == 2)
        check_refused(model, block->start, EALREADY);
    model->used -= block->cost;
    *block = (struct allocation){0};
}

static void notify_or_cancel(struct model *model) {
    size_t slot = choose(model, ASKING), size = some_size(model);
    struct request *request = &model->asking[slot].request;
    if (model->asking[slot].cost) {
        CHECK(weir_waiter_cancel(&request->waiter));
        model->asking[slot].cost = 0;
        return;
    }
    int expected = expected_error(model, size, 1);
    if (expected == ENOBUFS)
        expected = EINPROGRESS;
    request_init(request);
    model->asking[slot].since = model->given;
    CHECK_EQ(weir_heap_notify(model->heap, size, &request->waiter), expected);
    model->asking[slot].cost = expected == EINPROGRESS ? documented_cost(size, 1) : 0;
}

static void check_state(struct model *model) {
    for (size_t turn = 0; turn < ASKING * ASKING; turn++)
        if (model->asking[turn % ASKING].request.answers)
            CHECK(!weir_waiter_cancel(&model->asking[turn % ASKING].request.waiter));
    size_t waiters = 0;
    for (size_t i = 0; i < ASKING; i++) {
        size_t cost = model->asking[i].cost;
        if (!cost)
            continue;
        bool due = model->used + cost <= model->budget || cost > model->budget;
        CHECK_EQ(model->asking[i].request.answers, due);
        CHECK_EQ(model->asking[i].request.error, cost > model->budget ? EMSGSIZE : 0);
        if (!due && (due = model->given - model->asking[i].since == 15))
            CHECK(weir_waiter_cancel(&model->asking[i].request.waiter));
        model->asking[i].cost *= !due;
        waiters += !due;
    }
    if (choose(model, 8))
        return;
    weir_heap_stats stats = heap_stats(model->heap);
    CHECK(stats.bytes_in_use == model->used && stats.waiters == waiters);
    CHECK(stats.bytes_built <= model->budget || stats.bytes_built == model->used);
    CHECK(stats.misuses == model->misuses && model->reported == model->misuses);
}

static void count_report(const weir_misuse *misuse, void *context) {
    CHECK(misuse->pointer && misuse->kind != WEIR_MISUSE_LEAKED);
    ((struct model *)context)->reported++;
}

static size_t some_budget(struct model *model) {
    return 1 + choose(model, (size_t)256 << choose(model, 14));
}

void heap_model_run(const uint8_t *data, size_t size) {
    struct model model = {.input = {data, size}};
    model.budget = some_budget(&model);
    model.wipes = !choose(&model, 4);
    unsigned flags = (model.wipes ? WEIR_WIPE : 0) | (choose(&model, 4) ? 0 : WEIR_NO_MEMBARRIER);
    model.heap =
        HEAP(.budget = model.budget, .flags = flags, .on_misuse = count_report, .context = &model);
    /* Or so few calls would meet little but starter blocks. One that may wait opens a pool. */
    for (size_t bytes = choose(&model, 2) ? 1 : SIZE_MAX; bytes <= 16 * KIB;
         bytes = documented_cost(bytes, 1) + 1) {
        void *block;
        if (!weir_alloc_timed(model.heap, bytes, 1, &block))
            CHECK_EQ(weir_free(model.heap, block), 0);
    }
    while (model.input.left) {
        size_t choice = choose(&model, 64);
        struct allocation *block = &model.blocks[choose(&model, BLOCKS)];
        CHECK(!block->start || ends_are(block->start, block->cost, block->byte));
        if (choice == 0)
            CHECK_EQ(weir_heap_set_budget(model.heap, model.budget = some_budget(&model)), 0);
        else if (choice == 1)
            weir_heap_trim(model.heap, some_size(&model));
        else if (choice < 6)
            notify_or_cancel(&model);
        else if (!block->start)
            allocate_one(&model, block);
        else if (choice < 24)
            resize(&model, block);
        else
            free_one(&model, block);
        check_state(&model);
    }
    size_t left = 0;
    for (size_t i = 0; i < BLOCKS; i++)
        left += model.blocks[i].start != NULL;
    CHECK_EQ(weir_heap_destroy(model.heap), left);
}
