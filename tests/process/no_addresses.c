/* The library learns where addresses end by mapping a page, which can fail. A thread whose try has
 * failed may say so late, when another has already used the true answer. */
#include "../buf/buffers.h"
#include "cases.h"
#include "meter.h"
#include <sys/mman.h>

enum { POINTS = 100 };

static atomic_bool late_is_trying, exhausted;
static _Thread_local bool is_late;
static pthread_t late;
static size_t points_left;

static void run_out_in_time(void) {
    if (points_left && !--points_left) {
        exhausted = true;
        thread_join(late);
    }
}

void *__real_mmap64(void *at, size_t size, int access, int flags, int fd, off64_t offset);

void *__wrap_mmap64(void *at, size_t size, int access, int flags, int fd, off64_t offset) {
    if (is_late && access == PROT_NONE) {
        late_is_trying = true;
        AWAIT(exhausted);
    }
    if (exhausted) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    if (size >= MIB && !is_late)
        meter.on_block = run_out_in_time;
    return __real_mmap64(at, size, access, flags, fd, offset);
}

static void *be_refused(void *pool) {
    weir_buf buf;
    is_late = true;
    CHECK_EQ(weir_buf_acquire(pool, MIB, &buf), ENOMEM);
    return NULL;
}

/* The point counts from the mapping for this thread's buffer. */
static void run_out_at(size_t point) {
    weir_bufpool *pools[2] = {BUFPOOL(CLASSES(MIB)), BUFPOOL(CLASSES(MIB))};
    late = thread_start(be_refused, pools[0]);
    AWAIT(late_is_trying);
    weir_buf buf = {0};
    points_left = point;
    int error = weir_buf_acquire(pools[1], MIB, &buf);
    CHECK(exhausted && (!error || error == ENOMEM));
    weir_buf_release(&buf);

    exhausted = false;
    for (size_t i = 0; i < 2; i++) {
        buf = take(pools[i], MIB);
        buf.data[MIB - 1] = 1;
        weir_buf_release(&buf);
        destroy_bufpool(pools[i]);
    }
}

/* A process learns it only once. */
static void addresses_run_out_at_any_point_of_a_first_large_buffer(void) {
    for (size_t point = 1; point <= POINTS; point++) {
        int status;
        pid_t child = fork();
        if (!child) {
            run_out_at(point);
            _exit(0);
        }
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        CHECKF(!status, "status %d, at point %zu", status, point);
    }
}

MAIN(CASE(addresses_run_out_at_any_point_of_a_first_large_buffer))
