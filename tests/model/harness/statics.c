/* Gives every schedule a fresh process, by restoring the static variables of the shared object that
 * holds the library and the checks. It must be linked with -z now and -z norelro. */
#include "harness.h"
#include <link.h>
#include <stdlib.h>
#include <string.h>

static void *data, *saved;
static size_t data_size;

static int find_data(struct dl_phdr_info *object, size_t size, void *address) {
    (void)size;
    bool holds_address = false;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        holds_address |= (uintptr_t)address - start < segment->p_memsz;
        if (segment->p_flags & PF_W) {
            data = (void *)start;
            data_size = segment->p_memsz;
        }
    }
    return holds_address;
}

bool statics_save(const void *address) {
    if (!dl_iterate_phdr(find_data, (void *)address) || !(saved = malloc(data_size)))
        return false;
    memcpy(saved, data, data_size);
    return true;
}

void statics_restore(void) {
    memcpy(data, saved, data_size);
}
