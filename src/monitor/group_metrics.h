/* The rows for groups in the table of metrics.c. */
/* clang-format off */
    {"capacity", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.capacity),
     "The most objects that may exist over all members, or 0 for no limit."},
    {"members", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.members), "Pools in the group."},
    {"in_use", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.in_use), "Objects in use."},
    {"built", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.built), "Objects that exist."},
    {"peak_built", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.peak_built),
     "The most objects that ever existed."},
    {"constructing", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.constructing),
     "Constructions in progress."},
    {"waiters", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.waiters), "Threads and callbacks waiting."},
    {"moved_total", OF_GROUP, SHAPE_COUNTER, SAMPLE(group.moved),
     "Objects destructed to make room for another member."},
    /* clang-format on */
