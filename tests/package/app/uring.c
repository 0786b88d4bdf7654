/* Shows that libweir-uring and liburing link, without asking the kernel for a ring. */
#include <liburing.h>
#include <weir/uring.h>

int main(void) {
    void (*volatile from_liburing)(struct io_uring *) = io_uring_queue_exit;
    return weir_uring_destroy(NULL) != 0 || !from_liburing;
}
