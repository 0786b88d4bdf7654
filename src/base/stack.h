/* A Treiber stack of indices. Every operation is lock-free.
 *
 * The head is one word: 28 bits of index, and 36 of a tag that every change advances, so a pop that
 * stalled fails its CAS even if the same index is back on top. Links are the first word of a
 * table's entries, never part of an object, so a stale read of one is harmless.
 *
 * An empty stack can be marked. It then refuses pushes, and otherwise still looks empty. */
#ifndef WEIR_STACK_H
#define WEIR_STACK_H

#include "base.h"
#include "sync.h"
#include "table.h"

enum { INDEX_BITS = 28, NO_INDEX = (1 << INDEX_BITS) - 1, STACK_MARK = NO_INDEX - 1 };

struct stack {
    _Alignas(8) _Atomic uint64_t head;
};

/* Linked indices that belong to the caller. Only `count` says where they end. */
struct slot_list {
    uint32_t first, last;
    size_t count;
};

static inline _Atomic uint32_t *link_at(const struct table *links, uint32_t index) {
    return table_at(links, index);
}

static inline uint32_t link_get(const struct table *links, uint32_t index) {
    /* Acquire: pairs with the release in link_set(). A stalled walk may follow a link that is
     * newer than the head it read, into a segment of the table that is newer too. */
    return load_acquire(link_at(links, index));
}

static inline void link_set(const struct table *links, uint32_t index, uint32_t next) {
    /* Release: pairs with the acquire in link_get(). */
    store_release(link_at(links, index), next);
}

static inline void slot_list_join(struct slot_list *list, const struct table *links,
                                  struct slot_list more) {
    if (!more.count)
        return;
    if (list->count)
        link_set(links, list->last, more.first);
    else
        list->first = more.first;
    list->last = more.last;
    list->count += more.count;
}

static inline void slot_list_append(struct slot_list *list, const struct table *links,
                                    uint32_t index) {
    slot_list_join(list, links, (struct slot_list){index, index, 1});
}

/* Takes the first index off a list that is not empty. */
static inline uint32_t slot_list_shift(struct slot_list *list, const struct table *links) {
    uint32_t index = list->first;
    if (--list->count)
        list->first = link_get(links, index);
    return index;
}

static inline uint32_t head_top(uint64_t head) {
    return (uint32_t)head & NO_INDEX;
}

static inline uint64_t head_after(uint64_t head, uint32_t top) {
    return ((head | NO_INDEX) + 1) | top;
}

/* Lets the thread that won the CAS go on for a while with the cache line. */
static inline void back_off(unsigned *spins) {
    *spins = (unsigned)min_size(*spins * 2 + 4, 256);
    for (unsigned i = 0; i < *spins; i++)
        cpu_relax();
}

static inline void stack_init(struct stack *stack) {
    store_relaxed(&stack->head, NO_INDEX);
}

/* How often the stack has changed, modulo 2^32. */
static inline uint32_t stack_changes(const struct stack *stack) {
    return (uint32_t)(load_relaxed(&stack->head) >> INDEX_BITS);
}

static inline bool stack_is_empty(const struct stack *stack) {
    return head_top(load_relaxed(&stack->head)) >= STACK_MARK;
}

/* A glance, which may be out of date. The table must not be growing. */
static inline bool stack_has_several(const struct stack *stack, const struct table *links) {
    uint32_t top = head_top(load_relaxed(&stack->head));
    return top < STACK_MARK && link_get(links, top) < STACK_MARK;
}

/* Pushes a list that is not empty, and returns what was on top: an index or NO_INDEX. If that is
 * STACK_MARK, it has pushed nothing. */
static ALWAYS_INLINE uint32_t stack_push(struct stack *stack, const struct table *links,
                                         struct slot_list list) {
    for (unsigned spins = 0;; back_off(&spins)) {
        /* Acquire: pairs with the release of the last push, so that link_set() passes on the
         * table's growth along with the index; and with that in stack_touch(). */
        uint64_t head = load_acquire(&stack->head);
        if (head_top(head) == STACK_MARK)
            return STACK_MARK;
        link_set(links, list.last, head_top(head));
        /* Release: pairs with the acquire in stack_pop(), whose caller uses the entries next. */
        if (cas_release(&stack->head, &head, head_after(head, list.first)))
            return head_top(head);
    }
}

/* Pops up to `most` in one step, and none only if the stack was empty. A long walk loses to a busy
 * neighbour every time, so each retry asks for half as many. */
static ALWAYS_INLINE struct slot_list stack_pop(struct stack *stack, const struct table *links,
                                                size_t most) {
    for (unsigned spins = 0;; back_off(&spins), most = (most + 1) / 2) {
        /* Acquire: pairs with the release in stack_push(), and with that of the CAS below. */
        uint64_t head = load_acquire(&stack->head);
        uint32_t next = head_top(head);
        struct slot_list list = {.first = next};
        for (; list.count < most && next < STACK_MARK; list.count++) {
            list.last = next;
            next = link_get(links, next);
        }
        /* Release: pairs with the acquire above, so that whoever finds the stack empty also sees
         * the change of mode that came before these were taken. */
        if (!list.count || cas_release(&stack->head, &head, head_after(head, next)))
            return list;
    }
}

static ALWAYS_INLINE bool stack_push_one(struct stack *stack, const struct table *links,
                                         uint32_t index) {
    return stack_push(stack, links, (struct slot_list){index, index, 1}) != STACK_MARK;
}

/* NO_INDEX if the stack is empty. */
static ALWAYS_INLINE uint32_t stack_pop_one(struct stack *stack, const struct table *links) {
    struct slot_list list = stack_pop(stack, links, 1);
    return list.count ? list.first : NO_INDEX;
}

/* Changes only the tag. A push then either came before, or sees all that the caller has done. */
static inline void stack_touch(struct stack *stack) {
    /* Release: pairs with the acquire in stack_push(). */
    add_release(&stack->head, UINT64_C(1) << INDEX_BITS);
}

/* Sets or clears the mark, and orders nothing else. False if the stack is not empty. */
static inline bool stack_set_mark(struct stack *stack, bool marked) {
    uint32_t wanted = marked ? STACK_MARK : NO_INDEX;
    uint64_t head = load_relaxed(&stack->head);
    while (head_top(head) != wanted) {
        if (head_top(head) < STACK_MARK)
            return false;
        if (cas_relaxed(&stack->head, &head, head_after(head, wanted)))
            break;
    }
    return true;
}

#endif
