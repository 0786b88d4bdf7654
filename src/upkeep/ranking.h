/* A priority queue, as a binary heap, whose items know their own positions, so that any can be
 * moved or removed. Its owner provides the array. */
#ifndef WEIR_RANKING_H
#define WEIR_RANKING_H

#include "../base/base.h"

#define UNRANKED INT64_MAX

struct ranked {
    int64_t key;
    size_t position; /* from 1; 0 if it is not in the queue */
};

struct ranking {
    struct ranked **items; /* the first is not used */
    size_t count;
};

/* The item with the least key, or NULL. */
static inline struct ranked *ranking_top(const struct ranking *ranking) {
    return ranking->count ? ranking->items[1] : NULL;
}

static inline struct ranked *ranking_second(const struct ranking *ranking) {
    struct ranked **items = ranking->items;
    return ranking->count < 2 ? NULL
                              : items[2 + (ranking->count > 2 && items[3]->key < items[2]->key)];
}

static inline void ranking_put(struct ranking *ranking, struct ranked *item, size_t position) {
    ranking->items[item->position = position] = item;
}

/* Fills a hole with an item, which it moves up or down as far as it must. */
static inline void ranking_fill(struct ranking *ranking, size_t hole, struct ranked *item) {
    struct ranked **items = ranking->items;
    for (; hole > 1 && items[hole / 2]->key > item->key; hole /= 2)
        ranking_put(ranking, items[hole / 2], hole);
    for (size_t child; (child = 2 * hole) <= ranking->count; hole = child) {
        child += child < ranking->count && items[child + 1]->key < items[child]->key;
        if (items[child]->key >= item->key)
            break;
        ranking_put(ranking, items[child], hole);
    }
    ranking_put(ranking, item, hole);
}

/* Adds or moves an item; or with UNRANKED, sees that it is not there. */
static inline void ranking_set(struct ranking *ranking, struct ranked *item, int64_t key) {
    size_t position = item->position;
    if (position ? key == item->key : key == UNRANKED)
        return;
    item->key = key;
    if (key != UNRANKED) {
        ranking_fill(ranking, position ? position : ++ranking->count, item);
        return;
    }
    struct ranked *last = ranking->items[ranking->count--];
    if (last != item)
        ranking_fill(ranking, position, last);
    item->position = 0;
}

#endif
