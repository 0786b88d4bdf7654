/* Address space and pages, which are the same on every POSIX system. */
#include "../os.h"

#include "../../base/base.h"
#include "../../base/sync.h"
#include "../annotate.h"
#include <sys/mman.h>
#include <unistd.h>

size_t weir__os_page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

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

/* The system maps downwards from near the top, so its choice for one page shows where that is. */
static uint64_t top_of_address_space(void) {
    static _Atomic uintptr_t top;
    if (!load_relaxed(&top)) {
        char *probe = map_pages(NULL, weir__os_page_size(), PROT_NONE, 0);
        if (probe)
            weir__os_unreserve(probe, weir__os_page_size());
        store_relaxed(&top, (uintptr_t)probe);
    }
    return load_relaxed(&top);
}

bool weir__os_can_extend(void) {
    return top_of_address_space() >> 38;
}

void *weir__os_reserve(size_t size, size_t alignment, bool apart) {
    size_t slack = excess(alignment, weir__os_page_size());
    void *wish = apart && weir__os_can_extend()
                     ? weir__os_place_apart(top_of_address_space(), alignment)
                     : NULL;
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
    char *mapped = map_pages(start, size, PROT_NONE, 0);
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
    return make_writable(start, size) && (!lock || !KEEPING_ERRNO(mlock(start, size)));
}

/* Private pages that were never writable are not charged, and all read from one page of zeros. */
bool weir__os_decommit(void *start, size_t size, bool *locked) {
    struct os_caller caller = weir__os_enter_hook(); /* msync() is a cancellation point */
    *locked |= msync(start, size, MS_ASYNC | MS_INVALIDATE) && errno == EBUSY;
    weir__annotate_begin_remap();
    bool done = map_pages(start, size, PROT_READ, MAP_FIXED);
    weir__annotate_end_remap();
    if (done && *locked)
        munlock(start, size);
    weir__os_leave_hook(caller);
    return done;
}
