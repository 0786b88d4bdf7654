/* What linux.c does, with nothing but POSIX. There are no huge pages. */
#include "../os.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int64_t weir__os_coarse_now(void) {
    return weir__os_now();
}

uint64_t weir__os_thread_number(void) {
    return (uint64_t)(uintptr_t)pthread_self();
}

void weir__os_describe_call(const void *return_address, char *text, size_t size) {
    snprintf(text, size, "%p", return_address);
}

size_t weir__os_cpu_count(void) {
    long online = KEEPING_ERRNO(sysconf(_SC_NPROCESSORS_ONLN));
    return online > 0 ? (size_t)online : 1;
}

size_t weir__os_huge_page_size(void) {
    return weir__os_page_size();
}

void weir__os_advise_huge(void *start, size_t size, bool huge) {
    (void)start;
    (void)size;
    (void)huge;
}

void *weir__os_remap(void *start, size_t size, size_t new_size) {
    (void)start, (void)size, (void)new_size;
    return NULL;
}

/* posix_madvise may do nothing, and on glibc does. Mapping fresh pages over the old always works.
 */
bool weir__os_give_back(void *start, size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    return KEEPING_ERRNO(mmap(start, size, PROT_READ | PROT_WRITE, flags, -1, 0)) != MAP_FAILED;
}
