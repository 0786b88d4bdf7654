/* Moves objects between arrays of pointers, crates and the loose stack. */
#include "depot.h"

struct crate {
    _Atomic uint32_t link;
    void *objects[];
};

static struct crate *crate_at(const struct depot *depot, uint32_t index) {
    return table_at(&depot->crates, index);
}

void weir__depot_init(struct depot *depot, const struct slots *slots, uint32_t batch) {
    stack_init(&depot->loose);
    stack_init(&depot->strays);
    depot->slots = slots;
    depot->batch = batch;
    depot->crates.entry_size = sizeof(struct crate) + batch * sizeof(void *);
}

void weir__depot_destroy(struct depot *depot) {
    weir__table_free(&depot->crates);
}

void weir__depot_add_shelf(struct depot *depot, struct shelf *shelf) {
    stack_init(&shelf->full);
    stack_init(&shelf->empty);
    shelf->next = depot_shelves(depot);
    /* Release: pairs with the acquire in depot_shelves(). */
    store_release(&depot->shelves, shelf);
}

/* One word for each object, links included. The few batches that find no crate go loose. */
bool weir__depot_provide(struct depot *depot, size_t objects) {
    size_t crates = depot->batch ? objects / (depot->batch + 1) : 0;
    if (crates <= load_relaxed(&depot->crates_provided))
        return true;
    if (!weir__table_grow(&depot->crates, crates))
        return false;
    /* Release: pairs with the acquire in find_crate(), which uses the table next. */
    store_release(&depot->crates_provided, (uint32_t)crates);
    return true;
}

bool weir__depot_put_chain(struct depot *depot, struct chain chain) {
    const struct table *links = &depot->slots->links;
    if (!chain.count || stack_push(&depot->loose, links, chain))
        return true;
    stack_push(&depot->strays, links, chain);
    return false;
}

bool weir__depot_put_loose(struct depot *depot, void *const *objects, size_t n) {
    struct chain chain = {0};
    struct slot slot;
    while (n--)
        /* Only an unchecked pool can have been given a pointer that is not found. */
        if (slots_find(depot->slots, objects[n], &slot))
            chain_append(&chain, &depot->slots->links, slot.index);
    return weir__depot_put_chain(depot, chain);
}

bool weir__depot_get_loose(struct depot *depot, void **objects, size_t least, size_t most,
                           size_t *count) {
    const struct table *links = &depot->slots->links;
    struct chain chain;
    bool enough = stack_pop(&depot->loose, links, least, most, &chain);
    *count = chain.count;
    while (enough && chain.count)
        *objects++ = slots_at(depot->slots, chain_shift(&chain, links)).object;
    return enough;
}

static uint32_t find_crate(struct depot *depot, struct shelf *own) {
    uint32_t index = stack_pop_one(&own->empty, &depot->crates);
    if (index != NO_INDEX)
        return index;
    uint32_t used = load_relaxed(&depot->crates_used);
    /* Acquire: pairs with the release in weir__depot_provide(). */
    while (used < load_acquire(&depot->crates_provided))
        if (cas_relaxed(&depot->crates_used, &used, used + 1))
            return used;
    for (struct shelf *shelf = depot_shelves(depot); shelf && index == NO_INDEX;
         shelf = shelf->next)
        index = stack_pop_one(&shelf->empty, &depot->crates);
    return index;
}

void weir__depot_put_batch(struct depot *depot, struct shelf *own, void *const *objects) {
    uint32_t index = find_crate(depot, own);
    if (index == NO_INDEX) {
        weir__depot_put_loose(depot, objects, depot->batch);
        return;
    }
    memcpy(crate_at(depot, index)->objects, objects, depot->batch * sizeof *objects);
    stack_push_one(&own->full, &depot->crates, index);
}

/* The crate goes back where it came from, so a thread that only releases never runs out. */
static bool unpack_from(struct depot *depot, struct shelf *shelf, void **objects) {
    uint32_t index = stack_pop_one(&shelf->full, &depot->crates);
    if (index == NO_INDEX)
        return false;
    memcpy(objects, crate_at(depot, index)->objects, depot->batch * sizeof *objects);
    stack_push_one(&shelf->empty, &depot->crates, index);
    return true;
}

uint32_t weir__depot_get_batch(struct depot *depot, struct shelf *own, void **objects,
                               uint32_t most_loose) {
    if (unpack_from(depot, own, objects) ||
        (own->supplier && unpack_from(depot, own->supplier, objects)))
        return depot->batch;

    size_t count;
    if (weir__depot_get_loose(depot, objects, 1, most_loose, &count)) {
        reverse_pointers(objects, count);
        return (uint32_t)count;
    }

    /* Last, because it is the one step whose cost grows with the number of threads. */
    for (struct shelf *shelf = depot_shelves(depot); shelf; shelf = shelf->next) {
        if (unpack_from(depot, shelf, objects)) {
            own->supplier = shelf;
            return depot->batch;
        }
    }
    return 0;
}

size_t weir__depot_unshelve(struct depot *depot, size_t wanted) {
    size_t moved = 0;
    for (struct shelf *shelf = depot_shelves(depot); shelf && moved < wanted;) {
        uint32_t index = stack_pop_one(&shelf->full, &depot->crates);
        if (index == NO_INDEX) {
            shelf = shelf->next;
            continue;
        }
        weir__depot_put_loose(depot, crate_at(depot, index)->objects, depot->batch);
        stack_push_one(&shelf->empty, &depot->crates, index);
        moved += depot->batch;
    }
    return moved;
}
