/* Reports a caller's mistakes. No lock may be held. */
#ifndef WEIR_MISUSE_H
#define WEIR_MISUSE_H

#include "pool.h"

/* Escapes a name, so that a message stays one line whatever it holds. */
void weir__quote_name(char *to, size_t size, const char *name);
/* Returns the error that the refused call is to return. */
int weir__misuse_pointer(weir_pool *pool, weir_misuse_kind kind, const void *pointer);
void weir__misuse_leak(weir_pool *pool, size_t count);

#endif
