/* Where an arena's blocks come from: a heap, an account's buffer pool, or malloc(). */
#ifndef WEIR_ARENA_BLOCKS_H
#define WEIR_ARENA_BLOCKS_H

#include "../base/base.h"
#include <weir/arena.h>

/* The start of each block. */
struct weir_arena_block_ {
    struct weir_arena_block_ *older;
    weir_buf buf; /* all of the block; from a heap, it has only `data` and `len` */
};

/* Puts a block of at least `need` bytes first in the arena's list. Returns as weir_arena_alloc(),
 * and leaves errno alone. */
int weir__arena_add_block(weir_arena *arena, size_t need);
/* Frees those that are newer than `kept`, which may be NULL. */
void weir__arena_free_blocks(weir_arena *arena, const struct weir_arena_block_ *kept);

/* Tells the `on_misuse` of its heap or buffer pool. */
COLD void weir__arena_report(const weir_arena *arena, weir_misuse_kind kind, const char *what);

#endif
