/* The acquire of one object, for the calls that go on to wait if it fails. */
#ifndef WEIR_ACQUIRE_H
#define WEIR_ACQUIRE_H

#include "screen.h"

/* As weir_acquire(), but returns the error. */
int weir__acquire_one(weir_pool *pool, struct asker *asker, void **out);
/* The same, but it uses up any room that is kept for a waiter. */
int weir__acquire_again(weir_pool *pool, struct waiter *waiter, struct asker *asker, void **out);

#endif
