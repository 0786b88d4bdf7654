/* Allocates and frees a table's segments. */
#include "../base/table.h"

#include "memory.h"

bool weir__table_grow(struct table *table, size_t count) {
    size_t held = 0;
    for (uint32_t bits = table->first_bits; held < count; held += (size_t)1 << bits++) {
        if (!table->segments[bits] && table->entry_size <= SIZE_MAX >> bits)
            table->segments[bits] = weir__alloc(table->entry_size << bits);
        if (!table->segments[bits])
            return false;
    }
    return true;
}

void weir__table_free(struct table *table) {
    for (size_t bits = 0; bits < sizeof table->segments / sizeof *table->segments; bits++)
        weir__free(table->segments[bits], table->entry_size << bits);
}
