/* Reports a caller's mistakes, for pools, buffer pools and heaps alike. No lock may be held. */
#ifndef WEIR_MISUSE_H
#define WEIR_MISUSE_H

#include "../base/sync.h"
#include <weir/weir.h>

struct reporter {
    const char *name;
    void (*on_misuse)(const weir_misuse *, void *context);
    void *context;
    _Atomic uint64_t *count;
};

/* Tells `on_misuse`. With none, the first mistake and every leak go to stderr. The caller fills in
 * the kind, the pointer, the count, and the pool if it is one. */
void weir__report_misuse(struct reporter reporter, weir_misuse misuse, const char *what);
/* Escapes a name, so that a message stays one line whatever it holds. */
void weir__quote_name(char *to, size_t size, const char *name);

#endif
