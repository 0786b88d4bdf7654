/* Tells the sanitizers and Valgrind what they cannot see for themselves. They are found at run
 * time, so a program needs no special build of this library. Each call does nothing without them.
 */
#ifndef WEIR_ANNOTATE_H
#define WEIR_ANNOTATE_H

#include <stdbool.h>
#include <stddef.h>

/* ASan or Valgrind is checking memory accesses. */
bool weir__annotate_checks_memory(void);
/* TSan is running but cannot see this library's atomics. False if the library is itself built
 * with TSan: its real orderings must then satisfy it. */
bool weir__annotate_checks_races(void);

/* Makes it an error, or no longer one, to touch some memory. */
void weir__annotate_hide(const void *start, size_t size);
void weir__annotate_reveal(const void *start, size_t size);
/* A leak check is coming, which would skip hidden memory and report all that it points to. */
void weir__annotate_stop_hiding(void);

/* As reveal and hide, but Valgrind also remembers where the object was acquired and released. */
void weir__annotate_pool_created(const void *pool);
void weir__annotate_pool_destroyed(const void *pool);
void weir__annotate_acquired(const void *pool, const void *object, size_t size);
void weir__annotate_released(const void *pool, const void *object, size_t size);

/* What a thread did before happens_before(key) precedes what follows happens_after(key). */
void weir__annotate_happens_before(const void *key);
void weir__annotate_happens_after(const void *key);

/* TSan takes a mapping for a write to all of it, though the system swaps each page in one step.
 * These go around one that replaces pages that other threads may be reading. */
void weir__annotate_begin_remap(void);
void weir__annotate_end_remap(void);

/* MSan cannot see this library's stores. These tell it of what a caller is given: memory, and the
 * arguments of the hook that is called next. */
bool weir__annotate_checks_writes(void);
void weir__annotate_written(const void *start, size_t size);
void weir__annotate_arguments(void);

/* Mapped memory that may hold the only pointer to something on the heap. */
void weir__annotate_add_root(const void *start, size_t size);
void weir__annotate_remove_root(const void *start, size_t size);

#endif
