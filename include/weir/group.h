/* Groups: one exact limit on the objects of many pools, such as a pool for each backend.
 *
 * A pool becomes a member through `group` in its config, and stays one until it is destroyed. The
 * objects that exist, or are being constructed or destructed, never pass the group's capacity.
 *
 * When the group is full, a member that has room of its own destructs the free object that has been
 * idle longest in another member, and constructs its own in that room. So a call on one member may
 * run the hooks and callbacks of another, and none of those may destroy a member.
 *
 * All members share one lock, which every acquire and release takes. A member's `allocator` must
 * therefore use no member. Errors are reported as in <weir/weir.h>. */
#ifndef WEIR_GROUP_H
#define WEIR_GROUP_H

#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/** How a group behaves. */
typedef struct weir_group_config {
    const char *name; /* for the metrics; copied */
    size_t capacity;  /* most objects that may exist over all members; 0: no limit */
} weir_group_config;

/** A group's counters, all of one instant. */
typedef struct weir_group_stats {
    const char *name;      /* valid until the group is destroyed */
    uint64_t capacity;     /* 0: no limit */
    uint64_t members;      /* pools */
    uint64_t built;        /* objects that exist */
    uint64_t peak_built;   /* the most that ever did */
    uint64_t in_use;       /* those that are neither free nor being destructed */
    uint64_t constructing; /* constructions in progress */
    uint64_t waiters;      /* waiting now, in any member */
    uint64_t moved;        /* objects destructed to make room for another member; it only rises */
} weir_group_stats;

/**
 * Says what is wrong with a config.
 *
 * @return NULL if it is valid, or a static message that names the field and its limit.
 */
WEIR_API_ const char *weir_group_config_error(const weir_group_config *config);

/**
 * Creates a group that has no members.
 *
 * @return The group, or NULL with errno set: EINVAL (weir_group_config_error() says why) or ENOMEM.
 */
WEIR_API_ weir_group *weir_group_create(const weir_group_config *config);

/**
 * Destroys a group.
 *
 * No other call may be given the group from then on. Members that are left go on under its limit,
 * and the last of them frees it. NULL does nothing.
 *
 * @return How many members were left.
 */
WEIR_API_ size_t weir_group_destroy(weir_group *group);

/**
 * Changes the capacity.
 *
 * 0 lifts the limit. Lowering it destructs the objects that have been idle longest, and raising it
 * serves waiters. An object that an overlapping call is destructing may outlast this one.
 *
 * @return 0; or, changing nothing, EBUSY if more than that many are in use or being constructed, or
 *         EINVAL above WEIR_MAX_OBJECTS.
 */
WEIR_API_ int weir_group_set_capacity(weir_group *group, size_t capacity);

/**
 * Lowers the capacity even while more than that many objects are in use.
 *
 * Free objects above it are destructed now, and the rest as they are released. Until then no
 * acquire succeeds. Otherwise it is weir_group_set_capacity().
 *
 * @return 0, or EINVAL for a capacity of 0 or above WEIR_MAX_OBJECTS.
 */
WEIR_API_ int weir_group_shrink(weir_group *group, size_t capacity);

/**
 * Reads the group's counters.
 *
 * Takes its lock briefly, however many members there are.
 */
WEIR_API_ void weir_group_get_stats(const weir_group *group, weir_group_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
