/* Allocates and frees a table's segments. */
#include "../base/table.h"

#include "memory.h"

bool weir__table_grow(struct table *table, size_t count) {
    while (table->held < count) {
        unsigned bits = highest_bit(table->held + (UINT32_C(1) << table->first_bits));
        if (bits > 28 || table->entry_size > SIZE_MAX >> bits ||
            !(table->segments[bits] =
                  weir__alloc_from(table->allocator, table->entry_size << bits)))
            return false;
        table->held += UINT32_C(1) << bits;
    }
    return true;
}

void weir__table_free(struct table *table) {
    for (size_t bits = 0; bits < sizeof table->segments / sizeof *table->segments; bits++)
        weir__free_to(table->allocator, table->segments[bits], table->entry_size << bits);
}
