/* The pages that a heap has mapped for large blocks, cut into runs. This is only the bookkeeping:
 * it makes no system call, reads none of those pages, and needs the budget's lock throughout. Every
 * call takes O(log n) steps for n runs.
 *
 * A stretch is what is left in one piece of one mapping. Its runs are linked in order of address,
 * and two free ones are never neighbours. Stretches do not join, since a system moves pages only
 * within one mapping.
 *
 * A free run begins with the pages that it has `kept`, which may be resident and hold old bytes.
 * The rest read as zero and take no memory. When two runs join, all that lies before a kept page
 * counts as kept, so the count is an upper bound. The budget's `kept` is its sum. */
#ifndef WEIR_HEAP_RUNS_H
#define WEIR_HEAP_RUNS_H

#include "../budget/budget.h"

/* A busy run is one thread's, which has dropped the lock to work on its pages. It is in no tree, as
 * the system may give its addresses to someone else. The child of a fork never touches it again. */
enum run_state { RUN_FREE, RUN_IN_USE, RUN_BUSY };

struct run {
    /* While it is in use, only the block's holder changes these, and may read them with no lock. */
    char *start;
    size_t size;
    size_t kept; /* of one in use: how much was kept when it was taken */

    enum run_state state;
    bool creeps; /* it is in use, and last grew by less than half: others leave space behind it */
    struct run *before, *after; /* in its stretch; `after` also links the unused records */
    struct run *older, *newer;  /* among those that have kept pages */
    struct place by_address, by_size, by_kept;
};

enum {
    RECORDS_FOR_A_CHANGE = 3, /* the most that a new stretch and its first block take */
    RECENT_FREES = 32,
};

struct runs {
    struct budget *budget;
    struct place *by_address; /* all that are not busy */
    struct place *by_size;    /* the free ones */
    struct place *by_kept;    /* those of them that have kept pages, */

    struct {
        struct run *first, *last;
    } by_age; /* and the same, longest unused first */

    struct run *unused;  /* records */
    size_t unused_count; /* less those that are promised to a call that has dropped the lock */
    size_t stretches;
    size_t mapped, in_use, peak_in_use; /* in bytes */
    /* So that a second free is known as one even if the pages have gone. */
    const void *recent_frees[RECENT_FREES];
    size_t frees;
};

/* Finds the block at `pointer`. Returns 0, EALREADY if that seems to be freed, or else EINVAL. */
int weir__runs_find(const struct runs *runs, const void *pointer, struct run **run);
/* The first run that ends after `address`, or NULL. */
struct run *weir__runs_from(const struct runs *runs, const char *address);

/* The next four need RECORDS_FOR_A_CHANGE unused records. */

/* A block from a free run that has `space` bytes for it, on kept pages if it can be; or NULL. */
struct run *weir__runs_take(struct runs *runs, size_t size, size_t space, size_t alignment);
/* Makes a stretch of a new mapping, and takes a block from it. */
struct run *weir__runs_add(struct runs *runs, char *start, size_t mapped, size_t size,
                           size_t alignment);
/* Grows a block into the free run after it, which must be large enough. */
void weir__runs_extend(struct runs *runs, struct run *run, size_t size);
void weir__runs_shrink(struct runs *runs, struct run *run, size_t size);

/* A run that becomes free joins its free neighbours, and the pointer to it is then void. A block
 * that does so keeps all its pages; a busy run keeps what its `kept` says. */
void weir__runs_set_state(struct runs *runs, struct run *run, enum run_state state);
void weir__runs_set_creeping(struct runs *runs, struct run *run, bool creeps);
/* Forgets a busy run whose addresses have gone. */
void weir__runs_drop(struct runs *runs, struct run *run);

/* The most kept pages that one block could have. */
static inline size_t most_kept(const struct runs *runs) {
    return SIZE_MAX - order_least(runs->by_kept);
}

static inline struct run *free_run_after(const struct run *run) {
    return run->after && run->after->state == RUN_FREE ? run->after : NULL;
}

#endif
