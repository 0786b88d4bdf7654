/* Moves objects between arrays of pointers, the shelves and the loose stack. */
#include "depot.h"

enum { FEWEST_SHELVES = 4, MOST_SHELVES = 128 };

struct batch {
    _Atomic uint32_t link;
    void *objects[];
};

static void **batch_at(const struct depot *depot, uint32_t index) {
    return ((struct batch *)table_at(&depot->batches, index))->objects;
}

static struct shelf *shelf_at(const struct depot *depot, uint32_t number) {
    return &depot->shelves[number & (depot->shelf_count - 1)];
}

static uint32_t batches_provided(const struct depot *depot) {
    /* Acquire: pairs with the release in weir__depot_provide(). We use its tables next. */
    return load_acquire(&depot->batches_provided);
}

static void use_batches_of(struct depot *depot, size_t batch) {
    depot->batch = (uint32_t)batch;
    depot->batches =
        table_of(sizeof(struct batch) + batch * sizeof(void *), 0, depot->slots->memory);
}

static void clear_shelves(struct depot *depot) {
    for (uint32_t i = 0; depot->shelves && i < depot->shelf_count; i++) {
        stack_init(&depot->shelves[i].full);
        stack_init(&depot->shelves[i].empty);
        stack_init(&depot->shelves[i].trays);
    }
}

void weir__depot_init(struct depot *depot, const struct slots *slots) {
    stack_init(&depot->loose);
    stack_init(&depot->for_waiters);
    depot->slots = slots;
    depot->gauged = slots->settings->gauged;
    use_batches_of(depot, slots->settings->batch);
    /* Enough for running threads to have one each, and few enough to search. */
    depot->shelf_count = FEWEST_SHELVES;
    while (depot->shelf_count < min_size(2 * slots->settings->cpus, MOST_SHELVES))
        depot->shelf_count *= 2;
}

void weir__depot_destroy(struct depot *depot) {
    weir__table_free(&depot->batches);
    weir__trays_free(&depot->trays, depot->slots);
    weir__memory_give(depot->slots->memory, depot->shelves,
                      depot->shelf_count * sizeof(struct shelf));
}

/* One word for each object, links included. The few batches that find no room go loose. */
bool weir__depot_provide(struct depot *depot, size_t objects) {
    struct footprint *footprint = depot->slots->settings->footprint;
    size_t most = depot->slots->settings->most_shelved;
    if (most && depot->shelves && (objects > most || load_relaxed(&depot->trays.count)) &&
        !weir__trays_provide(&depot->trays, depot->slots))
        return false;
    objects = most ? min_size(objects, most) : objects;
    size_t batches = depot->batch ? objects / (depot->batch + 1) : 0;
    if (batches <= load_relaxed(&depot->batches_provided))
        return true;
    if (!depot->shelves) {
        if (!(depot->shelves = weir__memory_take(depot->slots->memory,
                                                 depot->shelf_count * sizeof(struct shelf))))
            return false;
        clear_shelves(depot);
    }
    if (!weir__table_grow(&depot->batches, batches))
        return false;
    if (footprint)
        add_relaxed(&footprint->books,
                    (batches - load_relaxed(&depot->batches_provided)) * depot->batches.entry_size);
    /* Release: pairs with the acquire in batches_provided(). */
    store_release(&depot->batches_provided, (uint32_t)batches);
    return true;
}

/* Only a cache's owner in a miss uses the shelves without the lock, and only if the mode is open.
 */
void weir__depot_set_batch(struct depot *depot, size_t batch) {
    struct table old = depot->batches;
    store_relaxed(&depot->batches_used, 0);
    store_relaxed(&depot->batches_provided, 0);
    clear_shelves(depot);
    use_batches_of(depot, batch);
    weir__table_free(&old);
}

static uint32_t find_empty_batch(struct depot *depot, uint32_t own) {
    uint32_t provided = batches_provided(depot);
    if (!provided)
        return NO_INDEX;
    uint32_t index = stack_pop_one(&shelf_at(depot, own)->empty, &depot->batches);
    if (index != NO_INDEX)
        return index;
    for (uint32_t used = load_relaxed(&depot->batches_used); used < provided;)
        if (cas_relaxed(&depot->batches_used, &used, used + 1))
            return used;
    for (uint32_t i = 1; i < depot->shelf_count && index == NO_INDEX; i++)
        index = stack_pop_one(&shelf_at(depot, own + i)->empty, &depot->batches);
    return index;
}

bool weir__depot_shelve(struct depot *depot, const struct shelf_choice *choice,
                        void *const *objects) {
    uint32_t index = find_empty_batch(depot, choice->own);
    if (index == NO_INDEX)
        return false;
    memcpy(batch_at(depot, index), objects, depot->batch * sizeof *objects);
    return stack_push_one(&shelf_at(depot, choice->own)->full, &depot->batches, index);
}

/* The empty batch goes back where it came from, so a thread that only releases never runs out. */
static bool take_batch(struct depot *depot, uint32_t number, void **objects,
                       struct slot_list *list) {
    struct shelf *shelf = shelf_at(depot, number);
    uint32_t index = stack_pop_one(&shelf->full, &depot->batches);
    if (index == NO_INDEX)
        return false;
    if (objects)
        memcpy(objects, batch_at(depot, index), depot->batch * sizeof *objects);
    else if (list)
        slot_list_join(list, &depot->slots->links,
                       weir__depot_list_of(depot, batch_at(depot, index), depot->batch));
    return stack_push_one(&shelf->empty, &depot->batches, index);
}

bool weir__depot_unshelve(struct depot *depot, struct shelf_choice *choice, void **objects,
                          bool search) {
    if (!batches_provided(depot))
        return false;
    if (!search)
        return take_batch(depot, choice->own, objects, NULL) ||
               take_batch(depot, choice->supplier, objects, NULL);
    for (uint32_t i = 0; i < depot->shelf_count; i++)
        if (take_batch(depot, ++choice->supplier, objects, NULL))
            return true;
    return false;
}

void weir__depot_put_singly(struct depot *depot, const struct shelf_choice *choice,
                            void *const *objects, size_t n) {
    if (trays_exist(&depot->trays))
        weir__trays_put(&depot->trays, depot->slots, &shelf_at(depot, choice->own)->trays, objects,
                        n);
    else
        weir__depot_put_loose(depot, weir__depot_list_of(depot, objects, n));
}

size_t weir__depot_get_sorted(struct depot *depot, const struct shelf_choice *choice,
                              void **objects, size_t most, bool search) {
    size_t n = 0;
    uint32_t end = !trays_exist(&depot->trays) ? 0 : search ? depot->shelf_count : 1;
    for (uint32_t i = search; i < end && !n; i++)
        n = weir__trays_get(&depot->trays, depot->slots, &shelf_at(depot, choice->own + i)->trays,
                            objects, most);
    return n;
}

static bool take_trays_to_list(struct depot *depot, struct slot_list *list) {
    static const struct shelf_choice first;
    void *objects[2 * WEIR_TRAY_SLOTS];
    size_t most = sizeof objects / sizeof *objects;
    size_t n = weir__depot_get_sorted(depot, &first, objects, most, false);
    n = n ? n : weir__depot_get_sorted(depot, &first, objects, most, true);
    slot_list_join(list, &depot->slots->links, weir__depot_list_of(depot, objects, n));
    return n;
}

bool weir__depot_unshelve_to_list(struct depot *depot, struct slot_list *list) {
    for (uint32_t i = 0; depot->shelves && i < depot->shelf_count; i++)
        if (take_batch(depot, i, NULL, list))
            return true;
    return take_trays_to_list(depot, list);
}

struct slot_list weir__depot_list_of(const struct depot *depot, void *const *objects, size_t n) {
    struct slot_list list = {0};
    struct slot slot;
    while (n--)
        /* Only an unchecked pool can have been given a pointer that is not found. */
        if (slots_find(depot->slots, objects[n], &slot))
            slot_list_append(&list, &depot->slots->links, slot.index);
    return list;
}

bool weir__depot_put_loose(struct depot *depot, struct slot_list list) {
    if (!list.count)
        return false;
    uint32_t beneath = stack_push(&depot->loose, &depot->slots->links, list);
    if (beneath == STACK_MARK) {
        stack_push(&depot->for_waiters, &depot->slots->links, list);
        return true;
    }
    /* While anybody waits, at most one object may lie here: see pool/serve.c. */
    return (beneath != NO_INDEX || list.count > 1) && load_relaxed(&depot->mode) & MODE_WAITERS;
}

size_t weir__depot_get_loose(struct depot *depot, void **objects, size_t most) {
    const struct table *links = &depot->slots->links;
    struct slot_list list = depot_pop_loose(depot, most);
    size_t count = list.count;
    while (list.count) {
        uint32_t index = slot_list_shift(&list, links);
        objects[list.count] = slots_at(depot->slots, index).object;
    }
    return count;
}
