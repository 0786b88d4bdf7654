/* While anyone waits, every class that has blocks is kept drained and every free block is unbuilt,
 * so the room is exact and only those who hold the lock can take it.
 *
 * Room goes to the oldest blocked thread that fits in it. Once the oldest of all has been overtaken
 * often enough it is starved, and the room is kept until it fits. A callback takes no room, so each
 * one that fits is told. Waiters queue by class, so their number adds nothing to a release. */
#include "room.h"

#include "../base/tuning.h"
#include <errno.h>

void weir__room_drain_all(struct budget *budget) {
    for_each_class (cls, budget)
        if (class_pool(cls))
            weir__pool_keep_drained(class_pool(cls), true);
}

/* Unbuilds a class's free blocks until the room is `wanted`, or `*steps` runs out. */
static void unbuild_free(struct size_class *cls, size_t wanted, bool drain, size_t *steps) {
    for (; cls->built && cls->budget->room < wanted && *steps; --*steps) {
        if (drain)
            weir__pool_keep_drained(class_pool(cls), true);
        void *block = weir__pool_reclaim(class_pool(cls));
        if (!block)
            return;
        weir__class_unbuild(cls, block);
    }
}

/* The same for all other classes. Large blocks go first, since few of them make much room. */
static void unbuild_others(const struct size_class *cls, bool drain, size_t *steps) {
    struct budget *budget = cls->budget;
    for (struct size_class *other = budget->largest + 1;
         other > budget->smallest && budget->room < cls->cost;)
        if (--other != cls)
            unbuild_free(other, cls->cost, drain, steps);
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

/* A blocked thread's `wanted` counts the times that it was overtaken while it was the oldest. */
static bool is_starved(const struct size_class *oldest) {
    return oldest && oldest->threads.first->wanted >= WEIR_MOST_OVERTAKEN;
}

bool weir__room_is_kept(const struct budget *budget) {
    return is_starved(oldest_within(budget, SIZE_MAX));
}

static void *build_in_room(struct size_class *cls) {
    if (cls->budget->waited_on)
        weir__pool_keep_drained(class_pool(cls), true);
    return weir__class_build(cls);
}

void *weir__room_use(struct size_class *cls) {
    struct size_class *oldest = oldest_within(cls->budget, SIZE_MAX);
    if (oldest)
        oldest->threads.first->wanted++;
    return build_in_room(cls);
}

int weir__room_make(struct size_class *cls) {
    struct budget *budget = cls->budget;
    while (!budget->shut_down) {
        if (weir__room_is_kept(budget))
            return ENOBUFS;
        /* A drain closes caches, so it comes last, and starts with the class that is short. */
        size_t steps = WEIR_BUDGET_STEP;
        unbuild_others(cls, false, &steps);
        unbuild_free(cls, cls->cost, true, &steps);
        unbuild_others(cls, true, &steps);
        if (budget->room >= cls->cost)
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
    if (budget->waited_on)
        weir__room_collect(cls);
    else if (budget->making_room)
        unbuild_free(cls, SIZE_MAX, false, &(size_t){1});
    else if (!budget->shut_down)
        weir__pool_keep_drained(class_pool(cls), false);
}

void weir__room_expect_waiter(struct size_class *cls) {
    struct size_class **link = &cls->budget->waited_on;
    while (*link && *link != cls)
        link = &(*link)->next_waited_on;
    if (!*link) {
        *link = cls;
        cls->next_waited_on = NULL;
    }
}

static void hand_out_blocks(struct budget *budget, size_t *steps) {
    for (; *steps; --*steps) {
        struct size_class *oldest = oldest_within(budget, SIZE_MAX);
        struct size_class *cls = oldest_within(budget, budget->room);
        if (!cls || (cls != oldest && is_starved(oldest)))
            return;
        void *block = cls == oldest ? build_in_room(cls) : weir__room_use(cls);
        weir__waiter_answer(cls->threads.first, block, block ? 0 : ENOMEM, NULL);
    }
}

static void answer_all(struct queue *queue, int error, size_t *steps) {
    for (; queue->first && *steps; --*steps)
        weir__waiter_answer(queue->first, NULL, error, NULL);
}

/* Also takes the classes that have no waiter left off the list. */
static void answer_the_rest(struct budget *budget, size_t *steps) {
    bool resume = budget->room >= budget->resume_room && !weir__room_is_kept(budget);
    for (struct size_class **link = &budget->waited_on, *cls; (cls = *link);) {
        if (budget->shut_down) {
            answer_all(&cls->threads, ECANCELED, steps);
            answer_all(&cls->callbacks, ECANCELED, steps);
        } else if (resume && cls->cost <= budget->room) {
            answer_all(&cls->callbacks, 0, steps);
        }
        if (cls->threads.first || cls->callbacks.first)
            link = &cls->next_waited_on;
        else
            *link = cls->next_waited_on;
    }
}

static inline bool releases_reach_waiters(const struct budget *budget) {
    for_each_class (cls, budget)
        if (budget->waited_on ? cls->built && !pool_is_kept_drained(class_pool(cls))
                              : cls->threads.first || cls->callbacks.first)
            return false;
    return true;
}

bool weir__room_serve(struct monitor *monitor) {
    struct budget *budget = container_of(monitor, struct budget, monitor);
    size_t steps = WEIR_BUDGET_STEP;
    if (!budget->shut_down && oldest_within(budget, budget->room)) {
        /* A pool would run the callbacks that an earlier step answered, under our lock. */
        bool deferred = weir__defer_callbacks(true);
        hand_out_blocks(budget, &steps);
        weir__defer_callbacks(deferred);
    }
    answer_the_rest(budget, &steps);
    INVARIANT(weir__budget_balances(budget));
    INVARIANT(releases_reach_waiters(budget));
    return !steps;
}
