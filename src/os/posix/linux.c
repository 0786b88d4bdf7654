/* What Linux adds to POSIX: huge pages, madvise, mremap, a quick clock, and the names of things. */
#include "../os.h"

#include "../../base/sync.h"
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From a header that a musl toolchain, or an older glibc, may lack. */
enum { ADVICE_DONTNEED_LOCKED = 24 };

int64_t weir__os_coarse_now(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

uint64_t weir__os_thread_number(void) {
    return (uint64_t)KEEPING_ERRNO(syscall(SYS_gettid));
}

struct call_text {
    uintptr_t address;
    char *text;
    size_t size;
};

static int describe_if_inside(struct dl_phdr_info *module, size_t size, void *argument) {
    const struct call_text *call = argument;
    uintptr_t offset = call->address - module->dlpi_addr;
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz) {
            char program[400] = "";
            const char *file = module->dlpi_name;
            if (!file || !*file) /* the program itself */
                file = readlink("/proc/self/exe", program, sizeof program - 1) > 0
                           ? program
                           : program_invocation_name;
            snprintf(call->text, call->size, "%s+%#" PRIxPTR, file, offset);
            return 1;
        }
    }
    return 0;
}

void weir__os_describe_call(const void *return_address, char *text, size_t size) {
    struct call_text call = {(uintptr_t)return_address - 1, text, size};
    if (!dl_iterate_phdr(describe_if_inside, &call))
        snprintf(text, size, "%p", return_address);
}

size_t weir__os_cpu_count(void) {
    cpu_set_t allowed[8]; /* for the 8,192 processors that Linux can have */
    if (KEEPING_ERRNO(sched_getaffinity(getpid(), sizeof allowed, allowed)))
        return 1;
    return (size_t)CPU_COUNT_S(sizeof allowed, allowed);
}

static size_t read_huge_page_size(void) {
    char text[32] = "";
    struct os_caller caller = weir__os_enter_hook();
    int file = open("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", O_RDONLY | O_CLOEXEC);
    bool got = file >= 0 && read(file, text, sizeof text - 1) > 0;
    size_t size = got ? strtoul(text, NULL, 10) : 0, page = weir__os_page_size();
    if (file >= 0)
        close(file);
    weir__os_leave_hook(caller);
    /* Without /sys: what one page of 8-byte entries in a page table covers. */
    return size >= page && !(size & (size - 1)) ? size : page / 8 * page;
}

size_t weir__os_huge_page_size(void) {
    static _Atomic size_t size;
    if (!load_relaxed(&size))
        store_relaxed(&size, read_huge_page_size());
    return load_relaxed(&size);
}

void weir__os_advise_huge(void *start, size_t size, bool huge) {
    KEEPING_ERRNO(madvise(start, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE));
}

void *weir__os_remap(void *start, size_t size, size_t new_size) {
    void *moved = KEEPING_ERRNO(mremap(start, size, new_size, MREMAP_MAYMOVE));
    return moved == MAP_FAILED ? NULL : moved;
}

/* Not mprotect or mmap: the holes that they make run into vm.max_map_count. */
bool weir__os_give_back(void *start, size_t size) {
    return !KEEPING_ERRNO(madvise(start, size, MADV_DONTNEED)) ||
           !KEEPING_ERRNO(madvise(start, size, ADVICE_DONTNEED_LOCKED));
}
