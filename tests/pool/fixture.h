/* What the Criterion tests of a pool share: hooks that count, and the configs that reach each path.
 * Tests assert with CHECK, which unlike cr_assert may fail on any thread and inside a hook. */
#ifndef TESTS_POOL_FIXTURE_H
#define TESTS_POOL_FIXTURE_H

#include "pools.h"
#include <criterion/criterion.h>

/* Under ASan a pool adds red zones, and the process's memory is ASan's. */
#if UNDER_ASAN
#define SKIP_UNDER_ASAN() cr_skip_test("ASan changes the layout and the memory figures")
#else
#define SKIP_UNDER_ASAN() (void)0
#endif

/* Configs that must behave alike, though each takes another path through the library. */
extern const weir_config paths[5];

#define FOR_EACH_PATH(config)                                                                      \
    for (size_t path_ = 0; path_ < LENGTH(paths) && ((config) = paths[path_], true); path_++)

/* The context of the hooks below. */
struct probe {
    _Atomic size_t constructs, resets, destructs, misuses; /* calls, whatever they returned */
    size_t fail_every;                                     /* of constructs; 0: none fails */
    int error;                                             /* what those return */
    size_t discard_every;                                  /* of resets; 0: none discards */
    pthread_t constructor;                                 /* the last thread to construct */
    weir_misuse misuse;                                    /* the last; its texts are below */
    char name[64], message[256];
};

/* What probe_construct() puts at the start of an object, and the other hooks expect there. */
#define CONSTRUCTED 0xc0ffee11u

int probe_construct(void *object, void *context);
int probe_reset(void *object, void *context);
void probe_destruct(void *object, void *context);
void probe_misuse(const weir_misuse *misuse, void *context);

/* Fields of a weir_config. */
#define WATCHED_BY(probe) .on_misuse = probe_misuse, .context = (probe)
#define HOOKED_TO(probe)                                                                           \
    .construct = probe_construct, .reset = probe_reset, .destruct = probe_destruct,                \
    WATCHED_BY(probe)

#endif
