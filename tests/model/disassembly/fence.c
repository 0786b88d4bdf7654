/* The gate, with its atomics turned into plain accesses. Today's compilers happen not to move
 * atomics, so only this shows that the compiler fence alone keeps the store before the load. */
#define __atomic_store_n(at, value, order) (*(at) = (value))
#define __atomic_load_n(at, order) (*(at))
#define WEIR_FULL_FENCE_() ((void)0)
#undef __GCC_ASM_FLAG_OUTPUTS__
#ifdef WITHOUT_FENCE
#define __atomic_signal_fence(order) ((void)0)
#endif

#include <weir/cache.h>

/* Each undoes its move, which lets a compiler drop the first store unless the fence forbids it. */
bool gate(struct weir_front_ *front, void **object) {
    uintptr_t top = front->top;
#ifdef PUSH
    bool passed = weir_push_(front, object);
#else
    bool passed = weir_pop_(front, object);
#endif
    front->top = top;
    return passed;
}
