/* Allocates and frees a table's segments. */
#include "../base/table.h"

#include "bookkeeping.h"

bool weir__table_grow(struct table *table, size_t count) {
    while (table->held < count) {
        unsigned bits = highest_bit(table->held + (UINT32_C(1) << table->first_bits));
        if (bits > 28 || table->entry_size > SIZE_MAX >> bits ||
            !(table->segments[bits] = weir__memory_take(table->memory, table->entry_size << bits)))
            return false;
        table->held += UINT32_C(1) << bits;
    }
    return true;
}

void weir__table_free(struct table *table) {
    struct table old = *table;
    *table = table_of(old.entry_size, old.first_bits, old.memory);
    for (size_t bits = 0; bits < sizeof old.segments / sizeof *old.segments; bits++)
        weir__memory_give(old.memory, old.segments[bits], old.entry_size << bits);
}
