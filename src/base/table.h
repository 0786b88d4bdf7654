/* An array that grows without moving, so that it can be read without a lock. Each segment is twice
 * as long as the last. Entries start as zero.
 *
 * One thread at a time grows it. A reader must have learnt of an index through something that was
 * published after the table grew to hold it. */
#ifndef WEIR_TABLE_H
#define WEIR_TABLE_H

#include "compiler.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table {
    size_t entry_size;
    struct memory *memory;
    uint32_t first_bits; /* the first segment has 2^first_bits entries */
    uint32_t held;       /* how many entries the segments have in all; only for its grower */
    char *segments[29];  /* segments[n] has 2^n */
};

static inline struct table table_of(size_t entry_size, uint32_t first_bits, struct memory *memory) {
    return (struct table){.entry_size = entry_size, .memory = memory, .first_bits = first_bits};
}

static inline void *table_at(const struct table *table, uint32_t index) {
    uint32_t position = index + (UINT32_C(1) << table->first_bits);
    unsigned bits = highest_bit(position);
    return table->segments[bits] + (position - (UINT32_C(1) << bits)) * table->entry_size;
}

/* Makes room for `count` entries. False if out of memory, or for more than 2^28. */
bool weir__table_grow(struct table *table, size_t count);
/* Leaves it empty. */
void weir__table_free(struct table *table);

#endif
