/* While anyone waits for room, every class that has blocks is kept drained, every free block is
 * unbuilt and every family of accounts is settled. So the room is exact and only those who hold the
 * lock can take it.
 *
 * Room goes to the oldest blocked thread that fits in it. Once the oldest of all has been overtaken
 * often enough it is starved, and the room is kept until it fits. A callback takes no room, so each
 * one that fits is told. Waiters queue by class, so their number adds nothing to a release. */
#include "room.h"

#include "../base/tuning.h"
#include "../os/memory.h"
#include "blocked.h"
#include <errno.h>

void weir__room_drain_all(struct budget *budget) {
    for_each_class (cls, budget)
        if (class_pool(cls))
            weir__pool_keep_drained(class_pool(cls), true);
}

/* Unbuilds a class's free blocks until the room is `wanted`, or `*steps` runs out. */
static ALWAYS_INLINE void unbuild_free(struct size_class *cls, size_t wanted, bool drain,
                                       size_t *steps) {
    for (; cls->built && budget_room(cls->budget) < wanted && *steps; --*steps) {
        if (pool_is_bare(class_pool(cls)))
            return;
        if (drain)
            weir__pool_keep_drained(class_pool(cls), true);
        void *block = weir__pool_reclaim(class_pool(cls));
        if (!block)
            return;
        weir__class_unbuild(cls, block);
    }
}

/* The same for all classes but `cls`. Large blocks go first, since few of them make much room. */
static void unbuild_others(struct budget *budget, const struct size_class *cls, size_t wanted,
                           bool drain, size_t *steps) {
    for (struct size_class *other = budget->largest + 1;
         other > budget->smallest && budget_room(budget) < wanted;)
        if (--other != cls)
            unbuild_free(other, wanted, drain, steps);
}

/* If it leaves both steps and too little room, there is no more to be had. A drain closes caches,
 * so it comes last, and starts with the class that is short. */
static void gather_room(struct budget *budget, struct size_class *cls, size_t wanted,
                        size_t *steps) {
    unbuild_others(budget, cls, wanted, false, steps);
    for (; budget->listed && budget_room(budget) < wanted && *steps; --*steps)
        weir__share_settle_one(budget);
    if (cls)
        unbuild_free(cls, wanted, true, steps);
    unbuild_others(budget, cls, wanted, true, steps);
}

/* The class of the oldest blocked thread whose block costs at most `most`, or NULL. */
static struct size_class *oldest_within(const struct budget *budget, size_t most) {
    struct size_class *oldest = NULL;
    for (struct size_class *cls = budget->waited_on; cls; cls = cls->next_waited_on)
        if (cls->threads.first && cls->cost <= most &&
            (!oldest || cls->threads.first->since < oldest->threads.first->since))
            oldest = cls;
    return oldest;
}

/* The most room that there can be, while the guarantees stand. */
static size_t unpromised(const struct budget *budget) {
    return excess(budget->limit, budget->promised);
}

/* Keeping room for one that cannot fit would only stop everyone else. */
static struct size_class *oldest_hopeful(const struct budget *budget) {
    return oldest_within(budget, unpromised(budget));
}

static size_t room_to_resume(const struct budget *budget) {
    return min_size(budget->resume_room, unpromised(budget));
}

/* A blocked thread's `wanted` counts the times that it was overtaken while it was the oldest. */
static bool is_starved(const struct size_class *oldest) {
    return oldest && oldest->threads.first->wanted >= WEIR_MOST_OVERTAKEN;
}

bool weir__room_is_kept(const struct budget *budget) {
    return is_starved(oldest_hopeful(budget));
}

size_t weir__room_free(const struct budget *budget) {
    return weir__room_is_kept(budget) ? 0 : budget_room(budget);
}

void *weir__room_find_free(struct size_class *cls) {
    if (!budget_is_short(cls->budget))
        return weir__pool_reclaim(class_pool(cls));
    /* Where the heavy fence was refused, a miss may have emptied a cache that no drain could. */
    weir__room_collect(cls);
    return NULL;
}

void weir__room_glean(struct size_class *cls) {
    struct budget *budget = cls->budget;
    if (budget_room(budget) < cls->cost && !budget_is_short(budget))
        unbuild_others(budget, cls, cls->cost * (1 + cls->batch), false,
                       &(size_t){WEIR_BUDGET_STEP});
}

static void *build_in_room(struct size_class *cls) {
    if (budget_is_short(cls->budget) && !cls->large_alignment)
        weir__pool_keep_drained(class_pool(cls), true);
    void *block = weir__class_build(cls);
    /* The system has no more, but other threads' caches may. */
    return block || !cls->built || !weir_acquire_timed(class_pool(cls), 0, &block) ? block : NULL;
}

void weir__room_overtake(struct budget *budget, size_t bytes) {
    struct size_class *oldest = oldest_hopeful(budget);
    if (oldest && bytes)
        oldest->threads.first->wanted++;
}

void *weir__room_use(struct size_class *cls, size_t bytes) {
    weir__room_overtake(cls->budget, bytes);
    return build_in_room(cls);
}

int weir__room_make(struct budget *budget, struct size_class *cls, size_t wanted) {
    while (!budget->shut_down) {
        if (wanted > budget->limit)
            return EMSGSIZE;
        if (weir__room_is_kept(budget))
            return ENOBUFS;
        size_t steps = WEIR_BUDGET_STEP;
        if (budget_room(budget) < wanted)
            gather_room(budget, cls, wanted, &steps);
        if (budget_room(budget) >= wanted)
            return 0;
        if (steps)
            return ENOBUFS;
        /* Others may build in our room meanwhile. What they release becomes room again at once, so
         * the free blocks only grow fewer, and this loop ends. */
        weir__room_drain_all(budget);
        budget->making_room++;
        budget_let_others_in(budget);
        budget->making_room = excess(budget->making_room, 1); /* a callback may have forked */
    }
    return ECANCELED;
}

void weir__room_collect(struct size_class *cls) {
    unbuild_free(cls, SIZE_MAX, false, &(size_t){WEIR_BUDGET_STEP});
}

void weir__room_note_release(struct size_class *cls) {
    struct budget *budget = cls->budget;
    if (budget_is_short(budget))
        weir__room_collect(cls);
    else if (budget->making_room)
        unbuild_free(cls, SIZE_MAX, false, &(size_t){1});
    else if (!budget->shut_down)
        weir__pool_keep_drained(class_pool(cls), false);
}

/* Large requests of one cost share a class. It is never freed, as a cancel may be reading it. */
static struct size_class *lasting_copy(const struct size_class *large) {
    struct budget *budget = large->budget;
    struct size_class *cls = budget->spare_classes;
    if (cls) {
        budget->spare_classes = cls->next_waited_on;
    } else if ((cls = weir__alloc(sizeof *cls))) {
        cls->budget = budget;
        cls->threads.monitor = cls->callbacks.monitor = &budget->monitor;
        cls->large_alignment = large->large_alignment;
    } else {
        return NULL;
    }
    cls->cost = large->cost;
    return cls;
}

struct size_class *weir__room_expect_waiter(struct size_class *cls) {
    struct size_class **link = &cls->budget->waited_on;
    for (; *link; link = &(*link)->next_waited_on)
        if (*link == cls ||
            (cls->large_alignment && (*link)->large_alignment && (*link)->cost == cls->cost))
            return *link;
    if ((*link = cls->large_alignment ? lasting_copy(cls) : cls))
        (*link)->next_waited_on = NULL;
    return *link;
}

static void hand_out_blocks(struct budget *budget, size_t *steps) {
    for (; *steps; --*steps) {
        struct size_class *oldest = oldest_hopeful(budget);
        struct size_class *cls = oldest_within(budget, budget_room(budget));
        if (!cls || (cls != oldest && is_starved(oldest)))
            return;
        void *block = weir__room_use(cls, cls == oldest ? 0 : cls->cost);
        weir__waiter_answer(cls->threads.first, block, block ? 0 : ENOMEM, NULL);
    }
}

/* A family can come to wait for the budget at any release, so the room is found here. */
static void serve_accounts(struct budget *budget, size_t *steps) {
    while (budget->blocked && *steps) {
        size_t key = budget->blocked->key;
        if (!budget->blocked_drained) {
            gather_room(budget, NULL, key, steps);
            budget->blocked_drained = budget_room(budget) < key && *steps;
        }
        if (key > weir__room_free(budget) || !*steps)
            return;
        weir__blocked_serve(budget, weir__room_free(budget), steps);
    }
}

static void answer_all(struct queue *queue, int error, size_t *steps) {
    for (; queue->first && *steps; --*steps)
        weir__waiter_answer(queue->first, NULL, error, NULL);
}

/* For the waiters that can never be served. */
static void refuse_hopeless(struct budget *budget, size_t *steps) {
    for (struct size_class *cls = budget->waited_on; cls; cls = cls->next_waited_on) {
        if (budget->shut_down || cls->cost > budget->limit) {
            answer_all(&cls->threads, budget->shut_down ? ECANCELED : EMSGSIZE, steps);
            answer_all(&cls->callbacks, budget->shut_down ? ECANCELED : EMSGSIZE, steps);
        }
    }
}

/* Also takes the classes that have no waiter left off the list. */
static void answer_callbacks(struct budget *budget, size_t *steps) {
    size_t room = weir__room_free(budget);
    for (struct size_class **link = &budget->waited_on, *cls; (cls = *link);) {
        if (room >= room_to_resume(budget) && cls->cost <= room)
            answer_all(&cls->callbacks, 0, steps);
        if (cls->threads.first || cls->callbacks.first) {
            link = &cls->next_waited_on;
            continue;
        }
        *link = cls->next_waited_on;
        if (cls->large_alignment) {
            cls->next_waited_on = budget->spare_classes;
            budget->spare_classes = cls;
        }
    }
}

static inline bool releases_reach_waiters(const struct budget *budget) {
    bool drained = budget->waited_on || budget->blocked_drained;
    for_each_class (cls, budget)
        if ((drained && cls->built && !pool_is_kept_drained(class_pool(cls))) ||
            (!budget->waited_on && (cls->threads.first || cls->callbacks.first)))
            return false;
    return !drained || !budget->listed;
}

/* Most calls bring nobody an answer, and leave every class its waiters. */
static bool may_have_news(const struct budget *budget) {
    for (const struct size_class *cls = budget->waited_on; cls; cls = cls->next_waited_on) {
        size_t wanted =
            cls->threads.first ? cls->cost : max_size(cls->cost, room_to_resume(budget));
        if (wanted <= budget_room(budget) || cls->cost > budget->limit || budget->shut_down ||
            !(cls->threads.first || cls->callbacks.first))
            return true;
    }
    return budget->blocked;
}

bool weir__room_serve(struct monitor *monitor) {
    struct budget *budget = container_of(monitor, struct budget, monitor);
    size_t steps = WEIR_BUDGET_STEP;
    if (may_have_news(budget)) {
        /* A pool would run the callbacks that an earlier step answered, under our lock. */
        bool deferred = weir__defer_callbacks(true);
        refuse_hopeless(budget, &steps);
        hand_out_blocks(budget, &steps);
        if (!budget->shut_down)
            serve_accounts(budget, &steps);
        answer_callbacks(budget, &steps);
        weir__defer_callbacks(deferred);
    }
    budget->blocked_drained = budget->blocked_drained && budget->blocked;
    INVARIANT(weir__budget_balances(budget));
    INVARIANT(releases_reach_waiters(budget));
    return !steps;
}
