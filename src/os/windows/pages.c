/* Memory on Windows.
 *
 * A reservation is made of whole granules of 64 KiB, and can be neither grown nor split. So a range
 * that has been extended is several reservations in a row, and no call may span two of them. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include "win32.h"
#include <malloc.h>

enum { GRANULE = 64 * 1024 };

void *weir__os_alloc(size_t size, size_t alignment) {
    int saved = errno;
    void *block = _aligned_malloc(size, alignment);
    errno = saved;
    return block;
}

void weir__os_free(void *block) {
    int saved = errno;
    _aligned_free(block);
    errno = saved;
}

static SYSTEM_INFO system_info(void) {
    SYSTEM_INFO info;
    GetSystemInfo(&info);
    return info;
}

size_t weir__os_page_size(void) {
    static _Atomic size_t size;
    if (!load_relaxed(&size))
        store_relaxed(&size, system_info().dwPageSize);
    return load_relaxed(&size);
}

/* Large pages need a privilege, and can be neither committed in steps nor given back. */
size_t weir__os_huge_page_size(void) {
    return weir__os_page_size();
}

uint64_t weir__os_top_address(void) {
    return (uintptr_t)system_info().lpMaximumApplicationAddress;
}

void *weir__os_map(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

static char *reserve_granules(void *at, size_t size) {
    return VirtualAlloc(at, round_up(size, GRANULE), MEM_RESERVE, PAGE_NOACCESS);
}

/* What is reserved only for the sake of alignment stays so until the range is released. */
void *weir__os_reserve(size_t size, size_t alignment, bool apart) {
    size_t slack = excess(alignment, GRANULE);
    if (size > SIZE_MAX - GRANULE - slack)
        return NULL;
    char *start = NULL;
    if (apart && os_can_extend())
        start = reserve_granules(weir__os_place_apart(weir__os_top_address(), alignment), size);
    if (!start)
        start = reserve_granules(NULL, size + slack);
    return start ? start + (-(uintptr_t)start & (alignment - 1)) : NULL;
}

/* The rest of the granule that the range ended in is ours already. */
bool weir__os_extend(void *start, size_t size) {
    size_t owned = -(uintptr_t)start % GRANULE;
    return size <= owned || reserve_granules((char *)start + owned, size - owned);
}

/* The start of the reservation that has the byte before `end`. Callers work downwards: looking
 * upwards takes time for each page, and might find what another thread has since mapped. */
static char *reservation_before(char *end) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery(end - 1, &region, sizeof region) ? region.AllocationBase : NULL;
}

void weir__os_unreserve(void *start, size_t size) {
    for (char *end = (char *)start + size; end > (char *)start && (end = reservation_before(end));)
        VirtualFree(end, 0, MEM_RELEASE);
}

static bool in_each_reservation(char *start, size_t size, bool (*act)(char *start, size_t size)) {
    for (char *end = start + size, *from; end > start; end = from) {
        from = reservation_before(end);
        from = from > start ? from : start;
        if (!act(from, (size_t)(end - from)))
            return false;
    }
    return true;
}

/* A reservation can be released only whole, so that waits until none of it is committed. */
static bool unmap_in_reservation(char *start, size_t size) {
    char *base = reservation_before(start + size);
    MEMORY_BASIC_INFORMATION first, next;
    if (!VirtualFree(start, size, MEM_DECOMMIT))
        return false;
    if (VirtualQuery(base, &first, sizeof first) && first.State == MEM_RESERVE &&
        (!VirtualQuery(base + first.RegionSize, &next, sizeof next) || next.AllocationBase != base))
        VirtualFree(base, 0, MEM_RELEASE);
    return true;
}

/* The lock keeps two threads that unmap the last two parts from both releasing the whole. */
bool weir__os_unmap(void *start, size_t size) {
    static SRWLOCK unmapping = SRWLOCK_INIT;
    AcquireSRWLockExclusive(&unmapping);
    bool done = in_each_reservation(start, size, unmap_in_reservation);
    ReleaseSRWLockExclusive(&unmapping);
    return done;
}

/* A page that is reset may keep its bytes, and one that is decommitted may not be had again. */
bool weir__os_clear(void *start, size_t size) {
    (void)start, (void)size;
    return false;
}

void *weir__os_remap(void *start, size_t size, size_t new_size) {
    (void)start, (void)size, (void)new_size;
    return NULL;
}

bool weir__os_could_commit(size_t size) {
    void *probe = weir__os_map(size);
    return probe && VirtualFree(probe, 0, MEM_RELEASE);
}

static bool commit_pages(char *start, size_t size) {
    return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE);
}

/* Only weir__os_decommit() would have asked for `lock`. */
bool weir__os_commit(void *start, size_t size, bool huge, bool lock) {
    (void)huge, (void)lock;
    return in_each_reservation(start, size, commit_pages);
}

/* A page that is reset keeps its contents until the system takes it, and then reads as zero.
 * Unlocking pages that are not locked takes them out of the working set at once. */
static bool reset_pages(char *start, size_t size) {
    if (!VirtualAlloc(start, size, MEM_RESET, PAGE_READWRITE))
        return false;
    VirtualUnlock(start, size);
    return true;
}

bool weir__os_give_back(void *start, size_t size) {
    return in_each_reservation(start, size, reset_pages);
}

/* A page that is not committed cannot be read, and handles and walks read vacant slots. */
bool weir__os_decommit(void *start, size_t size, bool *locked) {
    (void)start, (void)size, (void)locked;
    return false;
}
