/* What a refused call leaves for the notify that follows it on the same thread.
 *
 * A notify is given only a size and a waiter, and nothing ties it to the call that was refused. So
 * a note may be stale, or meant for another waiter, and its pointers are only ever compared. Each
 * part is used once. */
#ifndef WEIR_BUDGET_NOTE_H
#define WEIR_BUDGET_NOTE_H

#include "budget.h"

/* What a chain lacked, in bytes. buf/shortfall.c works out from this how much room to wait for. */
struct shortfall {
    const struct budget *budget; /* NULL if there is none */
    const weir_account *account;
    /* The bytes to be put in are from `least` to `most`; between those, the notify's size counts.
     * Only `least` can lengthen a wait, so any later claim on the thread sets it to 0. */
    size_t least, most;
    size_t own;         /* of them, those that need no new block */
    size_t most_blocks; /* that one read can fill; 0 for an addition */
};

/* What the thread's latest claim to be refused would have cost. A notify rounds its size up to a
 * class, which may be more than that, and more than there can ever be. */
struct refusal {
    const struct budget *budget; /* NULL if there is none */
    const weir_account *account;
    size_t cost;
    size_t least, most; /* the sizes of a notify that may be meant for it */
};

struct note {
    struct shortfall shortfall;
    struct refusal refusal;
    /* The account that was refused, or NULL, and its count of news at the time: see news.c. */
    const weir_account *refused;
    uint32_t news;
};

/* The calling thread's. A fiber must not keep the pointer across any of the user's code. */
struct note *weir__own_note(void);

/* Comes after budget_leave(), whose callbacks may be refused too. A chain that is refused a block
 * of one class may need several, so that says nothing about a notify. */
static inline void note_refused_claim(const struct budget *budget, const struct claim *claim) {
    weir__own_note()->refusal =
        (struct refusal){budget, claim->account, claim->cost, 0, claim->cls ? 0 : claim->cost};
}

/* For a call that was refused a claim, and whose notify may give a larger size than that cost. */
static inline void note_notify_sizes(size_t least, size_t most) {
    struct refusal *refusal = &weir__own_note()->refusal;
    refusal->least = least;
    refusal->most = most;
}

/* What a notify of `size` bytes is to wait for: `cost`, or less if the refusal needs less. */
static inline size_t cost_after_refusal(const struct budget *budget, const weir_account *account,
                                        size_t size, size_t cost) {
    struct refusal *refusal = &weir__own_note()->refusal;
    if (refusal->budget != budget || refusal->account != account || size < refusal->least ||
        size > refusal->most)
        return cost;
    refusal->budget = NULL;
    return min_size(cost, refusal->cost);
}

#endif
