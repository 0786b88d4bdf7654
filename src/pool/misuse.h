/* Reports a caller's mistakes. No lock may be held. */
#ifndef WEIR_MISUSE_H
#define WEIR_MISUSE_H

#include "pool.h"

/* Returns the error that the refused call is to return. */
int weir__misuse_pointer(weir_pool *pool, weir_misuse_kind kind, const void *pointer);
void weir__misuse_leak(weir_pool *pool, size_t count);

#endif
