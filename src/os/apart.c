/* Chooses where an extent is to start, if it is to grow in place. */
#include "os.h"

#include "../base/base.h"
#include "../base/sync.h"

/* A place in the stretch from 3/4 to 7/8 of the way up, where little else is mapped. Steps of the
 * golden ratio keep places about as far apart as they can be, however many there are. */
void *weir__os_place_apart(uint64_t top, size_t alignment) {
    static _Atomic uint32_t places;
    uint64_t eighth = top / 8;
    uint32_t fraction = add_relaxed(&places, 0x9e3779b9) + (uint32_t)mix_bits((uintptr_t)&places);
    uint64_t place = 6 * eighth + ((eighth >> 16) * fraction >> 16);
    return (void *)(uintptr_t)(place & ~(uint64_t)(max_size(alignment, 2 << 20) - 1));
}
