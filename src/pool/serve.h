/* Decides which waiter gets what. */
#ifndef WEIR_SERVE_H
#define WEIR_SERVE_H

#include "state.h"

/* The `serve` of a pool's waiters, and so the end of every critical section. */
void weir__serve(struct waiters *waiters);

#endif
