/* Stands in for the primitives of src/base/sync.h, and for the builtins of <weir/inline.h>. The
 * compiler includes it ahead of every file of the library and the checks. */
#ifndef MODEL_PORT_H
#define MODEL_PORT_H

#include "model.h"
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* So that a few objects and operations go through all that many would; see src/base/tuning.h. The
 * last thread to ask for an id gets none. */
#define WEIR_MAX_THREADS MODEL_THREADS
#define WEIR_CALM_OPERATIONS 3
#define WEIR_BUDGET_STEP 1
#define WEIR_IDLE_STEP ((size_t)32)
#define WEIR_STARTER_BYTES 128
#define WEIR_MOST_OVERTAKEN 2
#define WEIR_FEW_WAITERS 0
#define WEIR_MOST_SUSPICION 1
#define WEIR_PATIENCE_NS INT64_C(10000000000) /* only a sleep takes so long */
#define WEIR_DRAIN_SPINS 1
#define WEIR_FAMILY_LOOKS 1
#define WEIR_FAMILY_SPINS 1
#define WEIR_LOCK_LOOKS 0
#define WEIR_LOCK_SPINS 0
#define WEIR_LINGER_LOOKS 1
#define WEIR_LINGER_SPINS 0
#define WEIR_GROUP_MOMENT_NS 200000
#define WEIR_STEP 4
#define WEIR_FEWEST_PLACES 2
#define WEIR_PLACES_PER_CPU 0
#define WEIR_FEWEST_SHARERS 1
#define WEIR_SMALLEST_SHRUNK_BATCH 1
#define WEIR_STRAYS 2
#define WEIR_SMALL_EXTENT_BYTES ((size_t)256)
#define WEIR_CHUNK_BYTES ((size_t)256)
#define WEIR_SHELVED_BLOCKS 2
#define WEIR_TRAY_SLOTS 4
#define WEIR_MAPPING_STEP ((size_t)1)
#define WEIR_FIRST_MAPPING_STEPS 0
#define WEIR_COMMIT_STEP ((size_t)1)
#define WEIR_TABLE_FIRST_BITS 0
#define WEIR_STAMPS_AT_ONCE 2

#define INVARIANT(condition) ((condition) ? (void)0 : model_fail(#condition, MODEL_HERE))
#define WEIR_CHECK_INVARIANTS

/* The comma drops qualifiers. */
#define MODEL_TYPE(at) __typeof__((void)0, *(at))
#define MODEL_BITS(at, value) ((uint64_t)(MODEL_TYPE(at))(value))

#define SYNC_LOAD(at, order)                                                                       \
    ({ (MODEL_TYPE(at)) model_load(at, sizeof(MODEL_TYPE(at)), order, MODEL_HERE); })
#define SYNC_STORE(at, value, order)                                                               \
    model_store(at, sizeof(MODEL_TYPE(at)), MODEL_BITS(at, value), order, MODEL_HERE)
#define SYNC_ADD(at, value, order)                                                                 \
    ({                                                                                             \
        (MODEL_TYPE(at))                                                                           \
            model_add(at, sizeof(MODEL_TYPE(at)), MODEL_BITS(at, value), order, MODEL_HERE);       \
    })
#define SYNC_SWAP(at, value, order)                                                                \
    ({                                                                                             \
        (MODEL_TYPE(at))                                                                           \
            model_swap(at, sizeof(MODEL_TYPE(at)), MODEL_BITS(at, value), order, MODEL_HERE);      \
    })
#define SYNC_CAS(at, expected, value, order)                                                       \
    model_cas(at, sizeof(MODEL_TYPE(at)), expected, MODEL_BITS(at, value), order, MODEL_HERE)

#define __atomic_load_n SYNC_LOAD
#define __atomic_store_n SYNC_STORE
#define __atomic_compare_exchange_n(at, expected, value, weak, order, failure)                     \
    SYNC_CAS(at, expected, value, order)

/* The compiler cannot move one call into the model past another, so a compiler fence has no effect
 * here. The disassembly check covers it. */
#define light_fence() ((void)0)
#define __atomic_signal_fence(order) light_fence()
#define full_fence() model_fence(MODEL_HERE)
#define WEIR_FULL_FENCE_() full_fence()
#define fence_after_swap() model_fence(MODEL_HERE)
#define cpu_relax() model_spin()

#define SYNC_TLS
#define PER_THREAD(name) name[MODEL_THREADS + 1]
#define this_thread(name) ((name)[model_thread()])

extern int PER_THREAD(model_errno);
#undef errno
#define errno this_thread(model_errno)

typedef int sync_mutex;
#define SYNC_MUTEX_INIT 0
#define sync_mutex_init(mutex) model_memset(mutex, 0, sizeof(int))
#define sync_mutex_destroy sync_mutex_init
#define sync_lock(mutex) model_lock(mutex, MODEL_HERE)
#define sync_trylock(mutex) model_trylock(mutex, MODEL_HERE)
#define sync_unlock(mutex) model_unlock(mutex, MODEL_HERE)

typedef int sync_cond;
#define sync_cond_init(cond) (sync_mutex_init(cond) != NULL)
#define SYNC_COND_INIT 0
#define sync_cond_reset sync_mutex_init
#define sync_cond_destroy sync_mutex_init
#define sync_signal(cond) model_signal(cond, MODEL_HERE)
#define sync_broadcast(cond) model_broadcast(cond, MODEL_HERE)
#define sync_wait(...) model_wait(__VA_ARGS__, MODEL_HERE)

#define malloc model_malloc
#define calloc(count, size) model_malloc((count) * (size))
#define free(block) model_free(block)

/* The compiler leaves these for TSan's runtime to intercept. */
#define memcpy model_memmove
#define memmove model_memmove
#define memset model_memset

#endif
