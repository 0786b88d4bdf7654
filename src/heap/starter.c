/* Starter blocks. A class's pool costs a dozen system calls and some pages, which is far more than
 * a small heap puts in it. So each class's first blocks are cut from one mapping that all share.
 *
 * None is ever used again, so the mapping needs no lists, and a class that is busy soon has its
 * pool. They are charged as large blocks are, and the budget's lock guards them. */
#include "layout.h"

#include "../budget/note.h"
#include "../os/annotate.h"
#include "../os/os.h"

enum {
    CLASS_SHARE = WEIR_STARTER_BYTES / 8, /* the most that one class gets */
    /* Each block takes the lock twice, so even the smallest uses up this much of the share. */
    LEAST_SHARE = CLASS_SHARE / 256,
    STARTER_FREED = UINT8_MAX,
};

struct starter_pages {
    unsigned char blocks[WEIR_STARTER_BYTES];
    /* For each place where a block can start: 1 + its class, STARTER_FREED, or 0 for none. They
     * change under the lock, and order nothing: whoever holds a block has seen its state. */
    _Atomic uint8_t states[WEIR_STARTER_BYTES / WEIR_HEAP_ALIGNMENT];
};

static size_t starter_mapping(void) {
    return round_up(sizeof(struct starter_pages), weir__os_page_size());
}

static struct starter_pages *provide_starter_pages(weir_heap *heap) {
    struct starter *starter = &heap->starter;
    struct starter_pages *pages = load_relaxed(&starter->pages);
    /* Sanitizers and Valgrind know a block only through its pool, so they get none of these. */
    if (pages || weir__annotate_checks_memory() || weir__annotate_checks_races() ||
        weir__annotate_checks_writes())
        return pages;
    if ((pages = weir__os_map(starter_mapping()))) {
        weir__annotate_add_root(pages, starter_mapping());
        add_relaxed(&heap->budget.footprint.books, starter_mapping());
    }
    store_relaxed(&starter->pages, pages);
    return pages;
}

/* NULL if the class has had its share, or the mapping is used up. */
static unsigned char *cut_starter(weir_heap *heap, const struct size_class *cls, size_t alignment) {
    struct starter *starter = &heap->starter;
    uint16_t *had = &starter->had[cls - heap->classes];
    /* Processors fetch cache lines in pairs, and two threads' blocks should not share one. */
    const void *thread = weir__os_thread_self();
    size_t apart = thread == starter->thread ? 1 : 2 * CACHE_LINE;
    size_t start = round_up(starter->cut, max_size(alignment, apart));
    if (*had + cls->size > CLASS_SHARE || start + cls->size > WEIR_STARTER_BYTES ||
        alignment > weir__os_page_size())
        return NULL;
    struct starter_pages *pages = provide_starter_pages(heap);
    if (!pages)
        return NULL;
    *had = (uint16_t)(*had + max_size(cls->size, LEAST_SHARE));
    starter->thread = thread;
    starter->cut = start + cls->size;
    return pages->blocks + start;
}

static _Atomic uint8_t *starter_state(const weir_heap *heap, const void *block) {
    struct starter_pages *pages = load_relaxed(&heap->starter.pages);
    return &pages->states[((uintptr_t)block - (uintptr_t)pages) / WEIR_HEAP_ALIGNMENT];
}

int weir__starter_allocate(const struct size_class *cls, size_t alignment, bool optional,
                           void **out) {
    weir_heap *heap = heap_of(cls->budget);
    budget_enter(&heap->budget);
    void *block = cut_starter(heap, cls, alignment);
    struct claim claim = {.cost = cls->cost, .optional = optional};
    int error = block ? weir__claim_locked(&heap->budget, &claim) : NO_STARTER;
    if (!error) {
        store_relaxed(starter_state(heap, block), (uint8_t)(cls - heap->classes + 1));
        heap->starter.in_use++;
        heap->starter.charged += cls->cost;
    }
    *out = error ? NULL : block;
    budget_leave(&heap->budget);
    if (error == ENOBUFS)
        note_refused_claim(&heap->budget, &claim);
    return error;
}

int weir__starter_class(weir_heap *heap, const void *block, struct size_class **cls) {
    uint8_t state =
        (uintptr_t)block % WEIR_HEAP_ALIGNMENT ? 0 : load_relaxed(starter_state(heap, block));
    if (!state || state == STARTER_FREED)
        return state ? EALREADY : EINVAL;
    *cls = &heap->classes[state - 1];
    return 0;
}

int weir__starter_free(weir_heap *heap, void *block, size_t size) {
    struct size_class *cls;
    budget_enter(&heap->budget);
    int error = weir__starter_class(heap, block, &cls);
    if (!error && cls->size < size)
        error = EINVAL;
    if (!error) {
        if (heap->flags & WEIR_WIPE)
            memset(block, 0, cls->size);
        store_relaxed(starter_state(heap, block), STARTER_FREED);
        heap->starter.in_use--;
        heap->starter.charged -= cls->cost;
        weir__budget_uncharge_large(&heap->budget, cls->cost);
    }
    budget_leave(&heap->budget);
    return error;
}

size_t weir__starter_bytes(const weir_heap *heap) {
    const struct starter *starter = &heap->starter;
    size_t states = starter->cut / WEIR_HEAP_ALIGNMENT;
    return starter->cut + states - starter->charged;
}

size_t weir__starter_destroy(weir_heap *heap) {
    struct starter_pages *pages = load_relaxed(&heap->starter.pages);
    if (pages) {
        weir__annotate_remove_root(pages, starter_mapping());
        weir__os_unreserve(pages, starter_mapping());
    }
    return heap->starter.in_use;
}
