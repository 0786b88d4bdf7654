/* What hit_plugin.c gives its host. */
#ifndef TESTS_PROCESS_HIT_PLUGIN_H
#define TESTS_PROCESS_HIT_PLUGIN_H

#include <stddef.h>

enum { HITS_IN_A_TRIAL = 4 };

struct hit_trial {
    void *pool, *heap;
    void *object, *block; /* what the hits got from each */
    size_t calls;         /* from the plugin to the library */
};

struct hit_plugin {
    void (*create)(struct hit_trial *trial);
    void *(*hit)(void *trial);
};

#endif
