/* Checks a caller's config, and works out everything that follows from it. */
#ifndef WEIR_CONFIG_H
#define WEIR_CONFIG_H

#include "../base/base.h"
#include <weir/weir.h>

/* Where a pool records whether an object is in use. */
enum marks {
    MARKS_NONE,
    MARKS_IN_TRAILER,    /* a generation behind the object */
    MARKS_IN_TABLE,      /* a generation apart from it */
    MARKS_IN_FIRST_WORD, /* a secret, while it is free */
};

/* How objects lie in memory. */
struct layout {
    size_t size, alignment, stride;
    size_t trailer;    /* from an object to its generation; 0 if there is none, or it is apart */
    uintptr_t inverse; /* for weir_divide_() */
    uint32_t shift;
    enum marks marks;
    bool has_handles;
    bool guarded; /* a memory checker is watching, so slots have red zones */
};

/* Asks for extents at addresses that have these `bits` under `mask`. It may not be granted. */
struct address_wish {
    uint64_t mask, bits;
};

struct settings {
    weir_config config; /* `growth` is WEIR_GROW_DEFAULT only if it is `costly` */
    struct layout layout;
    struct address_wish wish; /* none if its mask is 0 */
    size_t most_objects;      /* the highest that the capacity can be */
    size_t cpus;
    size_t most_shelved; /* objects; any more go to the loose stack. 0: no limit */
    uint32_t batch;      /* 0: no caches */
    uint32_t cache_size; /* the most; with `shared_out`, a cache may get as few as two batches */
    size_t shared_out;   /* how many objects all caches together should hold at most, or 0 */
    bool watched;        /* some tool needs annotations */
    bool costly;         /* it has `construct` or `start_construct` */
    bool timed;          /* each object's times are recorded */
    bool coarse;         /* and the coarse clock is good enough for them */
    bool recorded;       /* each slot has a record */
    bool observed; /* every acquire and release is a call, for the records, walks or a trace */
    const char *given_name;
    weir_allocator allocator; /* `config` points here */
    int64_t secret;           /* for first words and handles; below WEIR_BY_LIBRARY_ */
    int64_t mark;             /* these two are for weir_front_ */
    int32_t unmark;
};

/* Returns NULL, or what is wrong. Leaves the rest to weir__settings_finish(). */
const char *weir__settings_from(struct settings *settings, const weir_config *config);
/* Fills in what depends on the machine and the tools, once the settings are in their pool. */
void weir__settings_finish(struct settings *settings);

#endif
