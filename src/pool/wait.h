/* What a pool's waiters need of it. */
#ifndef WEIR_WAIT_H
#define WEIR_WAIT_H

#include "pool.h"

/* The monitor's `screen`: it judges a callback's object before the callback sees it. */
bool weir__screen_answer(struct monitor *monitor, struct waiter *waiter);

#endif
