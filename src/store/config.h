/* Checks a caller's config, and works out everything that follows from it. */
#ifndef WEIR_CONFIG_H
#define WEIR_CONFIG_H

#include <weir/weir.h>

/* How objects lie in memory. */
struct layout {
    size_t size, alignment, stride;
    size_t trailer;    /* from an object to its generation; 0 if there is none, or it is apart */
    uintptr_t inverse; /* for weir_divide_() */
    uint32_t shift;
    bool checked;
    bool guarded; /* a memory checker is watching, so slots have red zones */
};

struct settings {
    weir_config config; /* `growth` is WEIR_GROW_DEFAULT only with `construct` */
    struct layout layout;
    size_t most_objects;               /* the highest that the capacity can be */
    uint32_t cache_size;               /* 0: no caches */
    bool watched;                      /* some tool needs annotations */
    bool plain_acquire, plain_release; /* the inline code does all that is needed */
};

/* Returns NULL, or what is wrong. */
const char *weir__settings_from(struct settings *settings, const weir_config *config, size_t size);

#endif
