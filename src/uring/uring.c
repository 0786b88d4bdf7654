/* Keeps an io_uring provided-buffer ring filled from a buffer pool.
 *
 * There are as many buffer ids as entries, and each is either posted or spare. An id becomes spare
 * only through a completion, by which time the kernel has consumed its entry, so the tail cannot
 * overrun the kernel's head. */
#include <weir/uring.h>

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { URING_MAX_ENTRIES = 32768 }; /* the kernel's limit */

struct weir_uring {
    struct io_uring *ring;
    weir_bufpool *pool;
    struct io_uring_buf_ring *shared; /* with the kernel */
    weir_buf *posted;                 /* by id; zeroed while the id is spare */
    size_t size;
    unsigned entries;
    unsigned spare_count;
    uint16_t group;
    uint16_t spare[];
};

static size_t uring_shared_bytes(const weir_uring *uring) {
    return uring->entries * sizeof(struct io_uring_buf);
}

static void uring_free(weir_uring *uring) {
    for (unsigned id = 0; uring->posted && id < uring->entries; id++)
        weir_buf_release(&uring->posted[id]);
    if (uring->shared != MAP_FAILED)
        munmap(uring->shared, uring_shared_bytes(uring));
    free(uring->posted);
    free(uring);
}

/* Registering comes last, so that a failure never has to take buffers back from the kernel. */
static int uring_fill_and_register(weir_uring *uring) {
    uring->posted = calloc(uring->entries, sizeof *uring->posted);
    uring->shared = mmap(NULL, uring_shared_bytes(uring), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!uring->posted || uring->shared == MAP_FAILED)
        return ENOMEM;
    io_uring_buf_ring_init(uring->shared);
    for (unsigned id = uring->entries; id-- > 0;)
        uring->spare[uring->spare_count++] = (uint16_t)id;

    int error = weir_uring_refill(uring, NULL);
    if (error && error != ENOBUFS)
        return error;

    struct io_uring_buf_reg request = {
        .ring_addr = (uintptr_t)uring->shared,
        .ring_entries = uring->entries,
        .bgid = uring->group,
    };
    error = -io_uring_register_buf_ring(uring->ring, &request, 0);
    /* The arguments are valid, so EINVAL comes from a kernel that does not know the request. */
    return error == EINVAL ? ENOSYS : error;
}

weir_uring *weir_uring_create(struct io_uring *ring, weir_bufpool *pool, uint16_t group,
                              unsigned entries, size_t size) {
    bool entries_valid = entries && entries <= URING_MAX_ENTRIES && !(entries & (entries - 1));
    if (!ring || !pool || !entries_valid || size == 0 || size > INT32_MAX) {
        errno = EINVAL;
        return NULL;
    }
    weir_uring *uring = malloc(sizeof *uring + entries * sizeof *uring->spare);
    if (!uring) {
        errno = ENOMEM;
        return NULL;
    }
    *uring =
        (weir_uring){.ring = ring, .pool = pool, .size = size, .entries = entries, .group = group};
    int error = uring_fill_and_register(uring);
    if (error) {
        uring_free(uring);
        errno = error;
        return NULL;
    }
    return uring;
}

int weir_uring_take(weir_uring *uring, const struct io_uring_cqe *cqe, weir_buf *out) {
    *out = (weir_buf){0};
    if (!(cqe->flags & IORING_CQE_F_BUFFER))
        return ENODATA;
    unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    if (id >= uring->entries || !uring->posted[id].data)
        return EINVAL;

    *out = uring->posted[id];
    uring->posted[id] = (weir_buf){0};
    uring->spare[uring->spare_count++] = (uint16_t)id;

    /* With MSG_TRUNC the result is the datagram's length, which can exceed the buffer's. */
    size_t received = cqe->res > 0 ? (size_t)cqe->res : 0;
    if (received < out->len)
        out->len = received;
    return 0;
}

int weir_uring_refill(weir_uring *uring, unsigned *available) {
    int mask = io_uring_buf_ring_mask(uring->entries);
    int added = 0;
    int error = 0;
    while (uring->spare_count > 0) {
        weir_buf buf;
        error = weir_buf_acquire(uring->pool, uring->size, &buf);
        if (error)
            break;
        uint16_t id = uring->spare[--uring->spare_count];
        uring->posted[id] = buf;
        io_uring_buf_ring_add(uring->shared, buf.data, (unsigned)buf.len, id, mask, added++);
    }
    if (added > 0)
        io_uring_buf_ring_advance(uring->shared, added);
    if (available)
        *available = uring->entries - uring->spare_count;
    return error;
}

int weir_uring_destroy(weir_uring *uring) {
    if (!uring)
        return 0;
    int error = -io_uring_unregister_buf_ring(uring->ring, uring->group);
    if (!error)
        uring_free(uring);
    return error;
}
