/* Finds out where weir_thread_ lies from the thread pointer, for <weir/thread_inline.h>. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include <weir/thread_inline.h>

#if defined(__ELF__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))
extern EXPORTED_TLS SYNC_TLS struct weir_local_ weir_thread_;

static uintptr_t thread_pointer(void) {
    uintptr_t pointer;
#ifdef __x86_64__
    __asm__ volatile("{movq %%fs:0, %0|mov %0, qword ptr fs:[0]}" : "=r"(pointer));
#else
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer;
}

/* A variable's descriptor is a function and its argument. If the loader has put the variable at one
 * distance from the thread pointer in all threads, the argument is that distance, and otherwise it
 * is a pointer. In an executable the linker replaces the descriptor's address by the distance. */
static bool is_the_same_in_all_threads(uintptr_t distance) {
#if !defined(__linux__) || defined(__ANDROID__) /* the loader may not know descriptors */
    (void)distance;
    return false;
#elif defined(__x86_64__)
    const uintptr_t *descriptor;
    /* `distance` is an input so that the variable has been used: an old loader fills a descriptor
     * in only then. */
    __asm__ volatile("{leaq weir_thread_@tlsdesc(%%rip), %0|lea %0, [rip+weir_thread_@tlsdesc]}"
                     : "=a"(descriptor)
                     : "r"(distance)
                     : "memory");
    return (uintptr_t)descriptor == distance || descriptor[1] == distance;
#else /* linkers expect the whole sequence, and replace its load along with the rest */
    const uintptr_t *descriptor;
    uintptr_t function;
    __asm__ volatile("mov x1, #0\n\t"
                     "adrp x0, :tlsdesc:weir_thread_\n\t"
                     "ldr x1, [x0, #:tlsdesc_lo12:weir_thread_]\n\t"
                     "add x0, x0, #:tlsdesc_lo12:weir_thread_\n\t"
                     "mov %0, x0\n\t"
                     "mov %1, x1\n\t"
                     ".tlsdesccall weir_thread_\n\t"
                     "blr x1"
                     : "=&r"(descriptor), "=&r"(function)
                     :
                     : "x0", "x1", "x30", "cc", "memory");
    return !function || descriptor[1] == distance;
#endif
}

/* No two variables lie at one distance in the same thread. So if a key has all of the distance, the
 * copy that an executable was linked with is the only one whose pools match its threads. */
NOINLINE void weir__os_locate_thread(struct weir_head_ *head, bool has_places) {
    uintptr_t distance = (uintptr_t)&weir_thread_ - thread_pointer();
    if (!has_places || !distance || (intptr_t)distance != (int32_t)distance)
        return;
    head->key = (uint32_t)(distance + 1);
    if (is_the_same_in_all_threads(distance))
        head->where = distance + 1;
}
#else
void weir__os_locate_thread(struct weir_head_ *head, bool has_places) {
    (void)head, (void)has_places;
}
#endif
