/* What weir_maintain() keeps of a pool between calls. All of it is under the pool's lock. */
#ifndef WEIR_AGE_H
#define WEIR_AGE_H

#include "../pool/pool.h"

/* One look at the age of every object. It may take many calls, and whichever comes goes on with it.
 */
struct look {
    enum { LOOK_ENDED, LOOK_READS, LOOK_GATHERS, LOOK_JUDGES } stage;

    uint32_t index;               /* of the next record to read */
    size_t expired, idle, others; /* free objects, by those that were read */
    size_t idle_to_keep;          /* for `min_idle` */
    size_t left;                  /* to judge */
    struct call sweep;            /* listed in the last two stages, and GATHERING */
};

struct schedule {
    /* When each part of maintenance is next due. */
    int64_t ageing_due, leaks_due, unplaced_due, keepalive_due;
    struct look look;
    struct demand demand;
    uint64_t kept_alive;    /* the rank up to which a pass for `keepalive_ns` has got, or 0 */
    int64_t load_since;     /* when the load was last judged, */
    uint64_t acquires_then; /* and the meter's count */
};

/* weir_maintain() for a pool that needs any, as the `maintain` of its place in the registry. */
int64_t weir__maintain_pool(struct member *member);
/* The `judge_load` of the seam. */
int64_t weir__judge_load(weir_pool *pool);

static inline void look_end(weir_pool *pool, struct look *look) {
    if (look->stage >= LOOK_GATHERS)
        weir__call_forget(pool, &look->sweep);
    look->stage = LOOK_ENDED;
}

/* The next call begins a new one. No thread has the look for its own, so the child of a fork must
 * do this. */
static inline void look_abandon(weir_pool *pool, struct schedule *schedule) {
    if (schedule->look.stage != LOOK_ENDED)
        schedule->ageing_due = 0;
    look_end(pool, &schedule->look);
}

#endif
