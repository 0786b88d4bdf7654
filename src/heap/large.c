/* Large blocks: their charge, and the system calls that map, move and give back their pages.
 * runs.h says how the pages are kept track of. No foreign pointer is ever read.
 *
 * The budget's lock guards everything, and is dropped for each system call and each long write. The
 * run that such a call works on is then either the caller's own block, or busy.
 *
 * A block is charged by a claim on the budget, which may be served later by another thread. That
 * thread must make no system call, so it gives the block a free run if there is one, and otherwise
 * only a token for the charge. The claimant then maps the pages itself. A block that grows is
 * charged the difference. */
#include "layout.h"

#include "../base/tuning.h"
#include "../budget/note.h"
#include "../os/annotate.h"
#include "../os/memory.h"
#include "../os/os.h"

/* What a heap keeps with no budget to say, beside half of what its large blocks have in use. */
#define MOST_KEPT_UNBOUNDED ((size_t)64 << 20)
/* A new mapping has at least this much to spare, for later blocks and for growth. */
#define LEAST_MAPPED_AHEAD ((size_t)4 << 20)
/* Up to this size a copy into kept pages costs less than the faults on new ones that it saves. */
#define MOST_COPIED_BY_CHOICE ((size_t)4 << 20)
/* Above this size the system zeroes pages, as their user may never touch most of them. */
#define MOST_ZEROED_BY_HAND ((size_t)32 << 20)

enum { RECORDS_IN_A_SHEET = 64 };

struct sheet {
    struct sheet *next;
    struct run records[RECORDS_IN_A_SHEET];
};

/* Records. Each run needs one, and they are mapped a sheet at a time. A call gets all that it may
 * need before it changes anything, so that it cannot fail half way. */

/* Sees to RECORDS_FOR_A_CHANGE unused records, and may step out. False if out of memory. */
static bool provide_records(weir_heap *heap) {
    struct large_store *store = &heap->large;
    if (store->runs.unused_count >= RECORDS_FOR_A_CHANGE)
        return true;
    weir__budget_step_out(&heap->budget);
    struct sheet *sheet = weir__map_block(sizeof *sheet);
    for (size_t i = 1; sheet && i < RECORDS_IN_A_SHEET; i++)
        sheet->records[i].after = &sheet->records[i - 1];
    budget_step_in(&heap->budget);
    if (!sheet)
        return false;
    sheet->records[0].after = store->runs.unused;
    store->runs.unused = &sheet->records[RECORDS_IN_A_SHEET - 1];
    store->runs.unused_count += RECORDS_IN_A_SHEET;
    sheet->next = store->sheets;
    store->sheets = sheet;
    store->sheet_count++;
    add_relaxed(&heap->budget.footprint.books, sizeof *sheet);
    return true;
}

/* Drops the lock, but keeps other threads from using up the records that the caller has provided.
 */
static void step_out_with_records(weir_heap *heap) {
    heap->large.runs.unused_count -= RECORDS_FOR_A_CHANGE;
    weir__budget_step_out(&heap->budget);
}

static void step_in_with_records(weir_heap *heap) {
    budget_step_in(&heap->budget);
    heap->large.runs.unused_count += RECORDS_FOR_A_CHANGE;
}

static void unmap_sheets(struct sheet *sheet) {
    for (struct sheet *next; sheet; sheet = next) {
        next = sheet->next;
        weir__unmap_block(sheet, sizeof *sheet);
    }
}

/* Unmaps the sheets once no run is left. A single one stays, for a heap that is often empty. */
static void shed_records(weir_heap *heap) {
    struct large_store *store = &heap->large;
    if (store->sheet_count < 2 ||
        store->runs.unused_count < store->sheet_count * RECORDS_IN_A_SHEET)
        return;
    struct sheet *sheets = store->sheets;
    add_relaxed(&heap->budget.footprint.books, -(store->sheet_count * sizeof *sheets));
    store->sheets = NULL;
    store->runs.unused = NULL;
    store->sheet_count = store->runs.unused_count = 0;
    weir__budget_step_out(&heap->budget);
    unmap_sheets(sheets);
    budget_step_in(&heap->budget);
}

size_t weir__large_record_bytes(const weir_heap *heap) {
    return heap->large.sheet_count * sizeof(struct sheet);
}

/* Giving pages back. */

/* A system allows a process only so many mappings, and a hole or a move makes one more. Each must
 * be for more bytes than the last, so their number grows only as the root of the heap's size. */
static bool earns_a_mapping(const weir_heap *heap, size_t size) {
    return size / WEIR_MAPPING_STEP >= WEIR_FIRST_MAPPING_STEPS + heap->large.runs.stretches;
}

static bool unmap_pages(char *start, size_t size) {
    weir__annotate_reveal(start, size); /* for whoever gets those addresses next */
    return weir__os_unmap(start, size);
}

/* Whether a free run that is losing all of its pages should lose its addresses too. Not if the
 * block before it is about to grow there. At the end of a stretch, that makes no new mapping. */
static bool should_unmap(const weir_heap *heap, const struct run *run) {
    if (run->before && run->before->creeps && run->size <= run->before->size)
        return false;
    return !run->before || !run->after || earns_a_mapping(heap, run->size);
}

/* Gives back the last `bytes` of a free run's kept pages. If that is all of them, the addresses go
 * too where they can. Returns how many bytes went: 0 if the system refused, and they stay kept. */
static size_t give_back_run(weir_heap *heap, struct run *run, size_t bytes) {
    struct runs *runs = &heap->large.runs;
    size_t kept = run->kept;
    bool unmaps = bytes == kept && should_unmap(heap, run);
    weir__runs_set_state(runs, run, RUN_BUSY);
    weir__budget_step_out(&heap->budget);
    /* The system may refuse either way, so each stands in for the other. */
    bool unmapped = unmaps && unmap_pages(run->start, run->size);
    bool cleared = !unmapped && weir__os_clear(run->start + kept - bytes, bytes);
    if (!cleared && !unmaps)
        unmapped = unmap_pages(run->start, run->size);
    budget_step_in(&heap->budget);
    if (unmapped) {
        weir__runs_drop(runs, run);
        return kept;
    }
    run->kept -= cleared ? bytes : 0;
    weir__runs_set_state(runs, run, RUN_FREE);
    return cleared ? bytes : 0;
}

/* It stops at as many bytes as there were at first, or it could go on for ever beside a busy
 * thread. */
size_t weir__large_give_back(struct budget *budget, size_t bytes) {
    weir_heap *heap = heap_of(budget);
    bytes = weir__large_cost(min_size(bytes, budget->kept));
    size_t given = 0;
    for (struct run *oldest; given < bytes && (oldest = heap->large.runs.by_age.first);) {
        size_t step = give_back_run(heap, oldest, min_size(oldest->kept, bytes - given));
        if (!step)
            break;
        given += step;
    }
    shed_records(heap);
    return given;
}

/* Follows a use of new pages, and holds large blocks and kept pages to one and a half times the
 * blocks' peak. Kept pages that fit no request would otherwise pile up as far as the budget. An
 * eighth more goes, or a block that creeps would make a system call at each step. */
static void stay_near_peak(weir_heap *heap) {
    struct budget *budget = &heap->budget;
    size_t peak = heap->large.runs.peak_in_use;
    size_t over = excess(budget->kept, excess(peak, budget->large) + peak / 2);
    budget_give_back_kept(budget, over ? over + peak / 8 : 0);
}

/* Ends the section, after a free or after a charge that found no memory. */
static void uncharge_and_leave(weir_heap *heap, size_t bytes) {
    struct budget *budget = &heap->budget;
    weir__budget_uncharge_large(budget, bytes);
    if (budget->limit == SIZE_MAX)
        budget_give_back_kept(budget,
                              excess(budget->kept, MOST_KEPT_UNBOUNDED + budget->large / 2));
    budget_leave(budget);
}

/* Taking pages. */

static void zero_pages(char *start, size_t size) {
    if (size <= MOST_ZEROED_BY_HAND || !weir__os_clear(start, size))
        memset(start, 0, size);
}

/* How much more to map than `size`. It grows with the heap, which keeps the mappings few. But a
 * block that `moves` gets a mapping however much is free, and so gets only space for its own
 * growth. */
static size_t map_ahead(const weir_heap *heap, size_t size, bool moves) {
    size_t ahead = max_size(max_size(size / 2, heap->large.runs.mapped / 4), LEAST_MAPPED_AHEAD);
    return min_size(moves ? size : ahead, excess(heap->budget.limit, size)) & -weir__os_page_size();
}

static char *map_or_move(const struct run *from, size_t size) {
    return from ? weir__os_remap(from->start, from->size, size) : weir__os_map(size);
}

/* Takes a block from a new mapping, or returns NULL. If `from` is not NULL, the mapping starts with
 * that busy run's pages. Needs records, and steps out. */
static struct run *map_block(weir_heap *heap, size_t size, size_t alignment, struct run *from) {
    size_t least = size + excess(alignment, weir__os_page_size());
    size_t mapped = least + map_ahead(heap, size, from);
    step_out_with_records(heap);
    char *start = map_or_move(from, mapped);
    if (!start && mapped > least) {
        mapped = least;
        start = map_or_move(from, mapped);
    }
    step_in_with_records(heap);
    return start ? weir__runs_add(&heap->large.runs, start, mapped, size, alignment) : NULL;
}

/* A free run or else a new mapping, or NULL. A free run must have `space` bytes for the block. */
static struct run *take_or_map(weir_heap *heap, size_t size, size_t space, size_t alignment) {
    if (!provide_records(heap))
        return NULL;
    struct run *run = weir__runs_take(&heap->large.runs, size, space, alignment);
    return run ? run : map_block(heap, size, alignment, NULL);
}

/* Finds pages for a block that is charged already. NULL if out of memory. */
static struct run *place_block(weir_heap *heap, size_t size, size_t space, size_t alignment) {
    struct run *run = take_or_map(heap, size, space, alignment);
    /* What the system lacks may be the very memory that is kept. */
    if (!run && budget_give_back_kept(&heap->budget, SIZE_MAX))
        run = take_or_map(heap, size, space, alignment);
    return run;
}

/* A token is odd, and so is no run. */
static void *token_for(size_t cost) {
    return (void *)(uintptr_t)(cost + 1);
}

static bool is_token(const void *result) {
    return (uintptr_t)result % 2;
}

/* An `alignment` of 0 asks for the charge alone, for a block that grows or for a starter block. */
void *weir__large_construct(struct budget *budget, size_t cost, size_t alignment) {
    struct large_store *store = &heap_of(budget)->large;
    struct run *run = alignment && store->runs.unused_count >= RECORDS_FOR_A_CHANGE
                          ? weir__runs_take(&store->runs, cost, cost, alignment)
                          : NULL;
    return run ? run : token_for(cost);
}

void weir__large_release(struct budget *budget, void *result) {
    weir_heap *heap = heap_of(budget);
    budget_enter(budget);
    struct run *run = is_token(result) ? NULL : result;
    size_t cost = run ? run->size : (uintptr_t)result - 1;
    if (run)
        weir__runs_set_state(&heap->large.runs, run, RUN_FREE);
    uncharge_and_leave(heap, cost);
}

size_t weir__large_cost(size_t size) {
    return round_up(max_size(size, 1), weir__os_page_size());
}

int weir__large_allocate(weir_heap *heap, size_t size, size_t alignment, int64_t timeout_ns,
                         bool zeroed, void **out) {
    size = weir__large_cost(size);
    struct claim claim = {.cost = size, .alignment = alignment, .timeout_ns = timeout_ns};
    int error = weir__claim(&heap->budget, &claim);
    if (error == ENOBUFS && size % alignment)
        note_notify_sizes(round_up(size, alignment), round_up(size, alignment));
    if (error)
        return error;
    struct run *run = is_token(claim.block) ? NULL : claim.block;
    if (!run || run->kept < size) { /* it is to touch new pages */
        budget_enter(&heap->budget);
        if (!run && !(run = place_block(heap, size, size, alignment))) {
            uncharge_and_leave(heap, size);
            return ENOMEM;
        }
        stay_near_peak(heap);
        budget_leave(&heap->budget);
    }
    /* Only kept pages can hold old bytes, and WEIR_WIPE has zeroed those already. */
    if (zeroed && !(heap->flags & WEIR_WIPE))
        zero_pages(run->start, run->kept);
    *out = run->start;
    return 0;
}

/* Freeing and resizing. */

/* Finds a block in use that has at least `size` bytes. Returns with the lock, unless it fails. */
static int lock_block(weir_heap *heap, const void *block, size_t size, struct run **run) {
    budget_enter(&heap->budget);
    int error = weir__runs_find(&heap->large.runs, block, run);
    if (!error && (*run)->size < size)
        error = EINVAL;
    if (error)
        budget_leave(&heap->budget);
    return error;
}

int weir__large_size(weir_heap *heap, const void *block, size_t *size) {
    struct run *run;
    int error = lock_block(heap, block, 0, &run);
    if (!error) {
        *size = run->size;
        budget_leave(&heap->budget);
    }
    return error;
}

/* Leaves the charge to the caller. */
static void free_run(weir_heap *heap, struct run *run) {
    if (heap->flags & WEIR_WIPE) {
        weir__runs_set_state(&heap->large.runs, run, RUN_BUSY);
        weir__budget_step_out(&heap->budget);
        zero_pages(run->start, run->size);
        budget_step_in(&heap->budget);
    }
    weir__runs_set_state(&heap->large.runs, run, RUN_FREE);
}

int weir__large_free(weir_heap *heap, void *block, size_t size) {
    struct run *run;
    int error = lock_block(heap, block, size, &run);
    if (!error) {
        size = run->size;
        free_run(heap, run);
        uncharge_and_leave(heap, size);
    }
    return error;
}

void weir__large_shrink(weir_heap *heap, void *block, size_t size) {
    struct run *run;
    size = weir__large_cost(size);
    if (lock_block(heap, block, size, &run))
        return;
    size_t freed = run->size > size && provide_records(heap) ? run->size - size : 0;
    if (freed && heap->flags & WEIR_WIPE) {
        step_out_with_records(heap);
        zero_pages(run->start + size, freed);
        step_in_with_records(heap);
    }
    if (freed)
        weir__runs_shrink(&heap->large.runs, run, size);
    uncharge_and_leave(heap, freed);
}

/* Only the larger block is charged, so a long copy gives the old pages back as it goes. */
static struct run *copy_block(weir_heap *heap, struct run *to, struct run *from) {
    weir__budget_step_out(&heap->budget);
    for (size_t done = 0, step; done < from->size; done += step) {
        step = min_size(from->size - done, MOST_COPIED_BY_CHOICE);
        memcpy(to->start + done, from->start + done, step);
        if (from->size > MOST_COPIED_BY_CHOICE)
            weir__os_give_back(from->start + done, step);
    }
    budget_step_in(&heap->budget);
    free_run(heap, from);
    return to;
}

/* Has the system move a block's pages, or returns NULL. TSan and MSan would not see that. */
static struct run *remap_block(weir_heap *heap, struct run *run, size_t size) {
    if (!earns_a_mapping(heap, run->size) || weir__annotate_checks_races() ||
        weir__annotate_checks_writes())
        return NULL;
    weir__runs_set_state(&heap->large.runs, run, RUN_BUSY);
    struct run *moved = map_block(heap, size, 1, run);
    if (moved)
        weir__runs_drop(&heap->large.runs, run);
    else
        weir__runs_set_state(&heap->large.runs, run, RUN_IN_USE);
    return moved;
}

/* Tries the ways from the cheapest on. A page fault costs several times as much as copying a page,
 * so kept pages come first. Needs records. NULL if out of memory. */
static struct run *grow_block(weir_heap *heap, struct run *run, size_t size) {
    struct runs *runs = &heap->large.runs;
    struct run *next = free_run_after(run), *moved;
    size_t more = size - run->size;
    bool kept_here = next && next->kept >= more;
    bool kept_elsewhere = most_kept(runs) >= max_size(size, 2 * run->size);
    if (!kept_here && kept_elsewhere && run->size <= MOST_COPIED_BY_CHOICE)
        return copy_block(heap, weir__runs_take(runs, size, most_kept(runs), 1), run);
    if (next && next->size >= more) {
        weir__runs_extend(runs, run, size);
        return run;
    }
    if ((moved = remap_block(heap, run, size)))
        return moved;
    /* One that is put where it cannot grow would be copied again at its next step. */
    moved = place_block(heap, size, run->creeps ? size + size / 2 : size, 1);
    return moved ? copy_block(heap, moved, run) : NULL;
}

int weir__large_grow(weir_heap *heap, void **block, size_t size) {
    struct run *run;
    int error = lock_block(heap, *block, 0, &run);
    if (error)
        return error;
    size = weir__large_cost(size);
    struct claim claim = {.cost = size - run->size};
    bool creeps = claim.cost < run->size / 2;
    if ((error = weir__claim_locked(&heap->budget, &claim))) {
        error = error == ENOBUFS && size > heap->budget.limit ? EMSGSIZE : error;
        budget_leave(&heap->budget);
        if (error == ENOBUFS) {
            note_refused_claim(&heap->budget, &claim);
            note_notify_sizes(size - weir__os_page_size() + 1, size);
        }
        return error;
    }
    weir__runs_set_creeping(&heap->large.runs, run, creeps);
    if (!provide_records(heap) || !(run = grow_block(heap, run, size))) {
        uncharge_and_leave(heap, claim.cost);
        return ENOMEM;
    }
    weir__runs_set_creeping(&heap->large.runs, run, creeps); /* again, as it may be a new run */
    *block = run->start;
    stay_near_peak(heap);
    uncharge_and_leave(heap, 0);
    return 0;
}

/* Neighbours go in one call, which at the limit on mappings is less likely to be refused. */
size_t weir__large_destroy(weir_heap *heap) {
    size_t left = 0;
    for (struct run *run = weir__runs_from(&heap->large.runs, NULL); run;) {
        char *start = run->start, *end = start;
        for (; run && run->start == end; run = weir__runs_from(&heap->large.runs, end)) {
            end += run->size;
            if (run->state == RUN_IN_USE) {
                weir__annotate_remove_root(run->start, run->size);
                left++;
            }
        }
        if (!unmap_pages(start, (size_t)(end - start)))
            weir__os_give_back(start, (size_t)(end - start));
    }
    unmap_sheets(heap->large.sheets);
    return left;
}
