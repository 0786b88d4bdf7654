/* Keeps a chunk mapped while a thread may be reading the mark of a freed block in it.
 *
 * To learn whether a block is in use, a thread first finds that its slot is not vacant, and then
 * reads its first word. If the block is free, another thread may vacate the slot and unmap its
 * chunk between the two. So the reader says beforehand what it is doing, and the other thread asks
 * before it unmaps. Either that sees the reader, or the reader sees that the slot is vacant.
 *
 * A thread that has a cache of the class announces the pointer in its cell, with a plain store: a
 * hazard pointer. It never withdraws it, which keeps at most that one chunk's addresses, and none
 * of its pages. Any other thread counts itself among the class's `readers` while it reads.
 *
 * The page may still go back, and then reads as zeros, which look like a block in use. So a reader
 * that finds one in use looks at the slot again. It needs only a light fence for that, since a page
 * goes by a system call that waits for every processor. */
#ifndef WEIR_HEAP_READERS_H
#define WEIR_HEAP_READERS_H

#include "layout.h"

/* Comes before the look at the cell's window, or at the slot. */
static ALWAYS_INLINE void cell_announce(struct weir_cell_ *cell, const void *pointer) {
    store_relaxed(as_atomic_address(&cell->checking), (uintptr_t)pointer);
    /* Pairs with the heavy fence in weir__class_may_be_read(). */
    light_fence();
}

/* Whether the cell's window covers a block, and that is in use. Only the cell's own thread can open
 * a window that was closed. */
static ALWAYS_INLINE bool cell_vouches_for(struct weir_cell_ *cell, const void *pointer) {
    cell_announce(cell, pointer);
    const weir_mark_ *mark = weir_mark_of_(&cell->front, pointer, true);
    if (!likely(mark && WEIR_LOAD_(uint64_t, mark) != cell->front.free_mark))
        return false;
    light_fence();
    return WEIR_COMPARE_(uintptr_t, (uintptr_t)0, !=, "ne", &cell->front.limit);
}

/* weir_check() of a pointer into a class. */
int weir__class_check(struct size_class *cls, const void *pointer);
/* The `may_be_read` of a class's slots. */
bool weir__class_may_be_read(const struct slots *slots, const char *start, size_t size);
/* The `forget_threads` of a heap's budget. */
void weir__readers_forget(struct budget *budget);

#endif
