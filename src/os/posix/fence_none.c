/* For a system that documents no heavy fence. Every pool then uses real fences. */
#include "../os.h"

bool weir__os_has_heavy_fence(void) {
    return false;
}

bool weir__os_heavy_fence(void) {
    return false;
}

bool weir__os_slow_fence(void) {
    return false;
}
