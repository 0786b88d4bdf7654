/* A queue that finds the oldest entry whose need is within a bound, however many needs there are.
 *
 * It is a treap in the order of the tickets, in which each entry also knows the least need below
 * it. Every call takes O(log n) steps, and none allocates. An empty queue is a NULL root. */
#ifndef WEIR_BUDGET_ORDER_H
#define WEIR_BUDGET_ORDER_H

#include "../base/base.h"

/* The need of one that no amount of room would serve. No bound is ever as large. */
#define UNSERVABLE SIZE_MAX

struct place {
    uint64_t ticket; /* lower is older */
    size_t need;     /* neither changes while it is in a queue */
    size_t least;    /* of the needs in its subtree */
    struct place *parent, *child[2];
};

void weir__order_add(struct place **root, struct place *place);
void weir__order_remove(struct place **root, struct place *place);
/* The oldest whose need is at most `room`, or NULL. */
struct place *weir__order_find(struct place *root, size_t room);

static inline size_t order_least(const struct place *root) {
    return root ? root->least : UNSERVABLE;
}

#endif
