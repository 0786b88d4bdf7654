/* Address space and pages, which are the same on every POSIX system. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include "../annotate.h"
#include <sys/mman.h>

/* Without MAP_FIXED, `at` is only a wish. */
static char *map_pages(void *at, size_t size, int access, int flags) {
    void *pages = KEEPING_ERRNO(mmap(at, size, access, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
    return pages == MAP_FAILED ? NULL : pages;
}

void weir__os_unreserve(void *start, size_t size) {
    KEEPING_ERRNO(munmap(start, size));
}

void *weir__os_map(size_t size) {
    void *pages = map_pages(NULL, size, PROT_READ | PROT_WRITE, 0);
    if (pages)
        weir__os_advise_huge(pages, size, false);
    return pages;
}

bool weir__os_unmap(void *start, size_t size) {
    return !KEEPING_ERRNO(munmap(start, size));
}

bool weir__os_clear(void *start, size_t size) {
    return weir__os_give_back(start, size);
}

static bool can_reserve_at(uint64_t address) {
    void *start = (void *)(uintptr_t)address;
    bool can = address <= UINTPTR_MAX && weir__os_extend(start, weir__os_page_size());
    if (can)
        weir__os_unreserve(start, weir__os_page_size());
    return can;
}

/* Linux maps downwards from near the top, so its choice for one page shows where that is. macOS and
 * FreeBSD map upwards, so there we ask for high addresses until one is granted. */
static uint64_t find_top_address(void) {
    char *page = map_pages(NULL, weir__os_page_size(), PROT_NONE, 0);
    if (!page)
        return 0;
    weir__os_unreserve(page, weir__os_page_size());
    for (uint64_t top = UINT64_C(1) << 47; top >> 36 && (uintptr_t)page < top / 2; top /= 2)
        if (can_reserve_at(top / 16 * 13))
            return top - 1;
    return (uintptr_t)page;
}

uint64_t weir__os_top_address(void) {
    static _Atomic uintptr_t top;
    uintptr_t found = load_relaxed(&top);
    /* A search that fails must not undo another thread's that has succeeded. */
    if (!found && (found = (uintptr_t)find_top_address()))
        store_relaxed(&top, found);
    return found;
}

void *weir__os_reserve(size_t size, size_t alignment, bool apart) {
    size_t slack = excess(alignment, weir__os_page_size());
    void *wish =
        apart && os_can_extend() ? weir__os_place_apart(weir__os_top_address(), alignment) : NULL;
    char *mapped = map_pages(wish, size + slack, PROT_NONE, 0);
    if (!mapped)
        return NULL;
    size_t before = slack ? -(uintptr_t)mapped & (alignment - 1) : 0;
    if (before)
        weir__os_unreserve(mapped, before);
    if (slack > before)
        weir__os_unreserve(mapped + before + size, slack - before);
    return mapped + before;
}

bool weir__os_extend(void *start, size_t size) {
#ifdef MAP_EXCL /* FreeBSD would add a random offset to a mere wish */
    char *mapped = map_pages(start, size, PROT_NONE, MAP_FIXED | MAP_EXCL);
#else
    char *mapped = map_pages(start, size, PROT_NONE, 0);
#endif
    if (mapped && mapped != start)
        weir__os_unreserve(mapped, size);
    return mapped == start;
}

static bool make_writable(void *start, size_t size) {
    return !KEEPING_ERRNO(mprotect(start, size, PROT_READ | PROT_WRITE));
}

bool weir__os_could_commit(size_t size) {
    char *probe = map_pages(NULL, size, PROT_NONE, 0);
    if (!probe)
        return false;
    KEEPING_ERRNO(munlock(probe, size)); /* or, after mlockall(), every page would be filled */
    bool could = make_writable(probe, size);
    weir__os_unreserve(probe, size);
    return could;
}

bool weir__os_commit(void *start, size_t size, bool huge, bool lock) {
    weir__os_advise_huge(start, size, huge);
    if (!make_writable(start, size))
        return false;
    /* A process that may no longer lock memory can still use it, as it could any new mapping. */
    if (lock)
        KEEPING_ERRNO(mlock(start, size));
    return true;
}

/* Private pages that were never writable are not charged, and all read from one page of zeros. */
bool weir__os_decommit(void *start, size_t size, bool *locked) {
    struct os_caller caller = weir__os_enter_hook(); /* msync() is a cancellation point */
    /* POSIX has this fail for locked pages. FreeBSD refuses the quicker MS_ASYNC here. */
    *locked |= msync(start, size, MS_SYNC | MS_INVALIDATE) && errno == EBUSY;
    weir__annotate_begin_remap();
    bool done = map_pages(start, size, PROT_READ, MAP_FIXED);
    weir__annotate_end_remap();
    if (done && *locked)
        munlock(start, size);
    weir__os_leave_hook(caller);
    return done;
}
