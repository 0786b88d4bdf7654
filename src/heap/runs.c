/* Finds, splits and joins runs.
 *
 * The three trees are those of budget/order.h, which sorts its entries by `ticket` and finds the
 * first whose `need` is within a bound. Here the ticket is a run's address, or its size. */
#include "runs.h"

#include "../os/annotate.h"
#include "../os/os.h"

/* The start of a free run that is left for the block before it. With half of that block's size, a
 * block that creeps is moved only each time that it has grown by a half. */
static size_t headroom(const struct run *run) {
    const struct run *block = run->before;
    return block && block->creeps ? round_up(block->size / 2, weir__os_page_size()) : 0;
}

/* Sorts a run by how many of its `bytes` a new block could use. The `need` counts down from
 * SIZE_MAX, so the first entry that needs at most SIZE_MAX - n is the smallest that has n bytes.
 * The address only tells equals apart, which the tree needs for its balance. */
static void place_by_bytes(struct place **root, struct place *place, const struct run *run,
                           size_t bytes) {
    bytes = excess(bytes, headroom(run));
    place->ticket = (uint64_t)min_size(bytes / SMALLEST_PAGE, UINT32_MAX) << 32 |
                    (uint32_t)((uintptr_t)run->start / SMALLEST_PAGE);
    place->need = SIZE_MAX - bytes;
    weir__order_add(root, place);
}

/* Enters a run in the counts, and a free one in the trees by size and the list by age. Its state,
 * its size and its kept pages change only between unlist_run() and this. */
static void list_run(struct runs *runs, struct run *run) {
    if (run->state == RUN_IN_USE) {
        runs->in_use += run->size;
        runs->peak_in_use = max_size(runs->peak_in_use, runs->in_use);
        weir__annotate_add_root(run->start, run->size);
    }
    if (run->state != RUN_FREE)
        return;
    /* Only runs that have kept pages go back to the system, and an empty stretch must. */
    if (!run->kept && !run->before && !run->after)
        run->kept = weir__os_page_size();
    place_by_bytes(&runs->by_size, &run->by_size, run, run->size);
    if (run->kept) {
        place_by_bytes(&runs->by_kept, &run->by_kept, run, run->kept);
        list_insert(&runs->by_age, run, runs->by_age.last, newer, older);
        runs->budget->kept += run->kept;
    }
}

static void unlist_run(struct runs *runs, struct run *run) {
    if (run->state == RUN_IN_USE) {
        runs->in_use -= run->size;
        weir__annotate_remove_root(run->start, run->size);
    }
    if (run->state != RUN_FREE)
        return;
    weir__order_remove(&runs->by_size, &run->by_size);
    if (run->kept) {
        weir__order_remove(&runs->by_kept, &run->by_kept);
        list_remove(&runs->by_age, run, newer, older);
        runs->budget->kept -= run->kept;
    }
}

/* After a change to what lies beside it. */
static void relist_if_free(struct runs *runs, struct run *run) {
    if (run && run->state == RUN_FREE) {
        unlist_run(runs, run);
        list_run(runs, run);
    }
}

/* A free run that is in no stretch, and is not listed. */
static struct run *new_run(struct runs *runs, char *start, size_t size, size_t kept) {
    struct run *run = runs->unused;
    INVARIANT(runs->unused_count);
    runs->unused = run->after;
    runs->unused_count--;
    *run = (struct run){.start = start, .size = size, .kept = kept};
    run->by_address.ticket = (uintptr_t)start;
    weir__order_add(&runs->by_address, &run->by_address);
    return run;
}

static void delete_run(struct runs *runs, struct run *run) {
    run->after = runs->unused;
    runs->unused = run;
    runs->unused_count++;
}

/* From here to carve_block(), the runs that are passed in are not listed. */

/* Returns the part from `at` on, as a free run. */
static struct run *split_run(struct runs *runs, struct run *run, size_t at) {
    struct run *rest = new_run(runs, run->start + at, run->size - at, excess(run->kept, at));
    run->size = at;
    run->kept = min_size(run->kept, at);
    rest->before = run;
    rest->after = run->after;
    run->after = rest;
    if (rest->after)
        rest->after->before = rest;
    return rest;
}

static void join_next_run(struct runs *runs, struct run *run) {
    struct run *next = run->after;
    if (next->kept)
        run->kept = run->size + next->kept;
    run->size += next->size;
    run->after = next->after;
    if (run->after)
        run->after->before = run;
    weir__order_remove(&runs->by_address, &next->by_address);
    delete_run(runs, next);
}

/* Makes a block of a run's first `size` bytes, of which `had` were one already. */
static struct run *use_front(struct runs *runs, struct run *run, size_t size, size_t had) {
    run->state = RUN_IN_USE;
    if (run->size > size)
        list_run(runs, split_run(runs, run, size));
    list_run(runs, run);
    weir__annotate_reveal(run->start + had, size - had);
    weir__annotate_written(run->start + had, size - had);
    runs->budget->unneeded_kept = min_size(runs->budget->unneeded_kept, runs->budget->kept);
    return run;
}

/* Where in a free run a new block would start. */
static size_t offset_of_block(const struct run *run, size_t alignment) {
    size_t skipped = headroom(run);
    return skipped + (-((uintptr_t)run->start + skipped) & (alignment - 1));
}

static struct run *carve_block(struct runs *runs, struct run *run, size_t size, size_t alignment) {
    size_t offset = offset_of_block(run, alignment);
    if (offset) {
        run = split_run(runs, run, offset);
        list_run(runs, run->before);
    }
    return use_front(runs, run, size, 0);
}

static bool has_space(const struct run *run, size_t space, size_t alignment) {
    return run && excess(run->size, offset_of_block(run, alignment)) >= space;
}

static struct run *smallest_with_kept(const struct runs *runs, size_t bytes) {
    struct place *place = weir__order_find(runs->by_kept, SIZE_MAX - max_size(bytes, 1));
    return place ? container_of(place, struct run, by_kept) : NULL;
}

static struct run *smallest_with_size(const struct runs *runs, size_t bytes) {
    struct place *place = weir__order_find(runs->by_size, SIZE_MAX - bytes);
    return place ? container_of(place, struct run, by_size) : NULL;
}

/* It prefers the run whose kept pages fit best, then the one with the most, and then any. */
struct run *weir__runs_take(struct runs *runs, size_t size, size_t space, size_t alignment) {
    struct run *run = smallest_with_kept(runs, space);
    if (!has_space(run, space, alignment))
        run = smallest_with_kept(runs, most_kept(runs));
    if (!has_space(run, space, alignment))
        run = smallest_with_size(runs, space + excess(alignment, weir__os_page_size()));
    if (!has_space(run, space, alignment))
        return NULL;
    unlist_run(runs, run);
    return carve_block(runs, run, size, alignment);
}

struct run *weir__runs_add(struct runs *runs, char *start, size_t mapped, size_t size,
                           size_t alignment) {
    runs->stretches++;
    runs->mapped += mapped;
    return carve_block(runs, new_run(runs, start, mapped, 0), size, alignment);
}

void weir__runs_extend(struct runs *runs, struct run *run, size_t size) {
    size_t had = run->size;
    unlist_run(runs, run);
    unlist_run(runs, run->after);
    join_next_run(runs, run);
    use_front(runs, run, size, had);
}

static void list_as_free(struct runs *runs, struct run *run) {
    run->state = RUN_FREE;
    run->creeps = false;
    weir__annotate_hide(run->start, run->kept);
    if (free_run_after(run)) {
        unlist_run(runs, run->after);
        join_next_run(runs, run);
    }
    if (run->before && run->before->state == RUN_FREE) {
        run = run->before;
        unlist_run(runs, run);
        join_next_run(runs, run);
    }
    list_run(runs, run);
}

void weir__runs_shrink(struct runs *runs, struct run *run, size_t size) {
    unlist_run(runs, run);
    run->kept = run->size;
    run->creeps = false;
    list_as_free(runs, split_run(runs, run, size));
    list_run(runs, run);
}

void weir__runs_set_state(struct runs *runs, struct run *run, enum run_state state) {
    unlist_run(runs, run);
    if (run->state == RUN_IN_USE) {
        run->kept = run->size;
        runs->recent_frees[runs->frees++ % RECENT_FREES] = run->start;
    }
    if (run->state == RUN_BUSY)
        weir__order_add(&runs->by_address, &run->by_address);
    if (state == RUN_BUSY)
        weir__order_remove(&runs->by_address, &run->by_address);
    run->state = state;
    if (state == RUN_FREE)
        list_as_free(runs, run);
    else
        list_run(runs, run);
}

void weir__runs_set_creeping(struct runs *runs, struct run *run, bool creeps) {
    if (run->creeps != creeps) {
        run->creeps = creeps;
        relist_if_free(runs, run->after);
    }
}

void weir__runs_drop(struct runs *runs, struct run *run) {
    if (run->before && run->after)
        runs->stretches++;
    else if (!run->before && !run->after)
        runs->stretches--;
    runs->mapped -= run->size;
    if (run->before)
        run->before->after = NULL;
    if (run->after)
        run->after->before = NULL;
    relist_if_free(runs, run->before);
    relist_if_free(runs, run->after);
    delete_run(runs, run);
}

struct run *weir__runs_from(const struct runs *runs, const char *address) {
    struct run *found = NULL;
    for (struct place *place = runs->by_address; place;) {
        struct run *run = container_of(place, struct run, by_address);
        bool is_lower = (uintptr_t)run->start + run->size <= (uintptr_t)address;
        found = is_lower ? found : run;
        place = place->child[is_lower];
    }
    return found;
}

int weir__runs_find(const struct runs *runs, const void *pointer, struct run **run) {
    struct run *found = *run = weir__runs_from(runs, pointer);
    if (found && (uintptr_t)pointer >= (uintptr_t)found->start) {
        size_t offset = (uintptr_t)pointer - (uintptr_t)found->start;
        if (found->state == RUN_IN_USE)
            return offset ? EINVAL : 0;
        /* Free runs join, so a block may have started on any page that is kept. */
        if (offset < found->kept && offset % weir__os_page_size() == 0)
            return EALREADY;
    }
    for (size_t i = 0; i < RECENT_FREES; i++)
        if (runs->recent_frees[i] == pointer)
            return EALREADY;
    return EINVAL;
}
