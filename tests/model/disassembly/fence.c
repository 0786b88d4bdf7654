/* The gate, with its atomics turned into plain accesses. Today's compilers happen not to move
 * atomics, so only this shows that the compiler fence alone keeps the store before the load. */
#define __atomic_store_n(at, value, order) (*(at) = (value))
#define __atomic_load_n(at, order) (*(at))
#ifdef WITHOUT_FENCE
#define __atomic_signal_fence(order) ((void)0)
#endif

#include <weir/cache.h>

uint32_t gate(struct weir_front_ *front) {
    uint32_t limit = weir_enter_(front, &front->pop_limit);
    weir_leave_(front);
    return limit;
}
