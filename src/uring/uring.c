/* Keeps an io_uring provided-buffer ring filled from a buffer pool.
 *
 * The kernel takes buffers from the ring in the order in which they were posted, and a completion
 * names one by its id. There are as many ids as entries, and each is either posted or spare. An id
 * becomes spare only through a completion, by which time the kernel has consumed its entry, so the
 * ring's tail cannot overrun the kernel's head.
 *
 * Most completions name one buffer and say how many of its bytes were filled. The rest of this file
 * is for the two kinds that leave something unsaid:
 *
 *   - A result above the buffer's size is a bundle, which goes on through the buffers posted next;
 *     or else a datagram's full length, under MSG_TRUNC. See "Bundles".
 *   - A completion without bytes may name a buffer that the kernel has kept for the next request,
 *     as Linux 6.12 did after a failed read. See "Doubts". */
#include <weir/uring.h>

#include "../base/list.h"
#include <errno.h>
#include <liburing.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { URING_MAX_ENTRIES = 32768 }; /* the kernel's limit */

/* From the kernel's interface, which an older liburing's headers lack. */
enum {
    URING_FEAT_RECVSEND_BUNDLE = 1 << 14,
    URING_CQE_F_BUF_MORE = 1 << 4,
    URING_REGISTER_PBUF_STATUS = 26,
};

/* MSan sees neither our stores nor the kernel's. The symbol is null unless the program has it. */
__attribute__((weak, visibility("default"))) void __msan_unpoison(const volatile void *, size_t);

static void uring_written(const void *start, size_t size) {
    if (__msan_unpoison)
        __msan_unpoison(start, size);
}

struct uring_buf_status {
    uint32_t group, head, reserved[8];
};

/* What is known of one id. */
struct posting {
    weir_buf buf;      /* what the kernel has yet to hand over; zeroed while the id is spare */
    uint32_t position; /* how many were posted before it */
    uint16_t previous,
        next;            /* the ids posted just before and after it, which may have gone since */
    bool refused;        /* by weir_uring_take(), as perhaps the start of a bundle */
    bool doubted;        /* it is in `doubts`, and the three fields below count */
    unsigned settled_at; /* the position in the completion queue by which the doubt is over */
    struct posting *next_doubt, *previous_doubt;
};

struct weir_uring {
    struct io_uring *ring;
    weir_bufpool *pool;
    weir_account *account;            /* or NULL */
    struct io_uring_buf_ring *shared; /* with the kernel */
    struct posting *posted;           /* by id */
    size_t size;                      /* of each buffer */
    unsigned entries;
    uint16_t group;
    uint16_t last_id; /* that was posted */
    uint32_t tail;    /* the next position */

    struct {
        struct posting *first, *last;
    } doubts;

    unsigned spare_count;
    uint16_t spare[]; /* ids */
};

static size_t uring_shared_bytes(const weir_uring *uring) {
    return uring->entries * sizeof(struct io_uring_buf);
}

static void uring_free(weir_uring *uring) {
    for (unsigned id = 0; uring->posted && id < uring->entries; id++)
        weir_buf_release(&uring->posted[id].buf);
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

static weir_uring *uring_create(struct io_uring *ring, weir_bufpool *pool, weir_account *account,
                                uint16_t group, unsigned entries, size_t size) {
    bool entries_valid = entries && entries <= URING_MAX_ENTRIES && !(entries & (entries - 1));
    if (!ring || !pool || !entries_valid || size == 0 || size > INT32_MAX) {
        errno = EINVAL;
        return NULL;
    }
    int saved = errno;
    weir_uring *uring = malloc(sizeof *uring + entries * sizeof *uring->spare);
    if (!uring) {
        errno = ENOMEM;
        return NULL;
    }
    *uring = (weir_uring){.ring = ring,
                          .pool = pool,
                          .account = account,
                          .size = size,
                          .entries = entries,
                          .group = group};
    int error = uring_fill_and_register(uring);
    if (error) {
        uring_free(uring);
        errno = error;
        return NULL;
    }
    errno = saved;
    return uring;
}

weir_uring *weir_uring_create(struct io_uring *ring, weir_bufpool *pool, uint16_t group,
                              unsigned entries, size_t size) {
    return uring_create(ring, pool, NULL, group, entries, size);
}

weir_uring *weir_uring_create_with_account(struct io_uring *ring, weir_account *account,
                                           uint16_t group, unsigned entries, size_t size) {
    weir_bufpool *pool = account ? weir_account_pool(account) : NULL;
    return uring_create(ring, pool, account, group, entries, size);
}

int weir_uring_destroy(weir_uring *uring) {
    if (!uring)
        return 0;
    int saved = errno;
    int error = -io_uring_unregister_buf_ring(uring->ring, uring->group);
    if (!error)
        uring_free(uring);
    errno = saved;
    return error;
}

/* Posted buffers. */

/* The buffer with this id, if it is still posted at this position. */
static struct posting *uring_posted_at(weir_uring *uring, uint16_t id, uint32_t position) {
    struct posting *posting = &uring->posted[id];
    return posting->buf.data && posting->position == position ? posting : NULL;
}

static struct posting *uring_after(weir_uring *uring, const struct posting *posting) {
    return uring_posted_at(uring, posting->next, posting->position + 1);
}

static void uring_end_doubt(weir_uring *uring, struct posting *posting) {
    if (posting->doubted)
        list_remove(&uring->doubts, posting, next_doubt, previous_doubt);
    posting->doubted = false;
}

static void uring_spare(weir_uring *uring, struct posting *posting) {
    uring_end_doubt(uring, posting);
    weir_buf_release(&posting->buf);
    uring->spare[uring->spare_count++] = (uint16_t)(posting - uring->posted);
}

static size_t uring_received(const struct io_uring_cqe *cqe) {
    return cqe->res > 0 ? (size_t)cqe->res : 0;
}

/* How many buffers the kernel has taken, from `posting` on. False before Linux 6.8. */
static bool uring_taken_from(weir_uring *uring, const struct posting *posting, unsigned *count) {
    struct uring_buf_status status = {.group = uring->group};
    int saved = errno;
    bool known = syscall(SYS_io_uring_register, uring->ring->ring_fd, URING_REGISTER_PBUF_STATUS,
                         &status, 1) >= 0;
    errno = saved;
    uint16_t left = (uint16_t)(uring->tail - status.head);
    uint32_t posted = uring->tail - posting->position;
    *count = posted > left ? posted - left : 0;
    return known;
}

/* The position of the next completion. */
static unsigned uring_completed(const weir_uring *uring) {
    /* Acquire: pairs with the kernel's release, which follows its writing of the entries. */
    return io_uring_smp_load_acquire(uring->ring->cq.ktail);
}

/* Doubts. If the kernel has kept the buffer of a completion without bytes, it will write there, and
 * name it again. So such a buffer stays posted. It is released only once the kernel's head has
 * passed it, and the program has seen every completion that there was by then. */

static void uring_doubt(weir_uring *uring, const struct io_uring_cqe *cqe,
                        struct posting *posting) {
    unsigned taken;
    if (cqe->flags & URING_CQE_F_BUF_MORE || (uring_taken_from(uring, posting, &taken) && !taken))
        return;
    uring_end_doubt(uring, posting);
    posting->doubted = true;
    posting->settled_at = uring_completed(uring);
    list_insert(&uring->doubts, posting, uring->doubts.last, next_doubt, previous_doubt);
    /* What the kernel holds back for want of space is to come after all of that. */
    if (io_uring_cq_has_overflow(uring->ring))
        posting->settled_at += *uring->ring->cq.kring_entries;
}

static void uring_settle_doubts(weir_uring *uring) {
    for (struct posting *posting = uring->doubts.first, *next;
         posting && !io_uring_cq_has_overflow(uring->ring); posting = next) {
        next = posting->next_doubt;
        if ((int)(IO_URING_READ_ONCE(*uring->ring->cq.khead) - posting->settled_at) >= 0)
            uring_spare(uring, posting);
    }
}

/* Bundles. A completion does not say whether it is one, nor which buffers it filled after the
 * first. These use the kernel's head, and the other completions, to rule out what they can. */

/* The buffer in which `n` bytes from `posting` on would end, or NULL if too few are posted. */
static struct posting *uring_last(weir_uring *uring, struct posting *posting, size_t n) {
    for (; posting && n > posting->buf.len; posting = uring_after(uring, posting))
        n -= posting->buf.len;
    return posting;
}

/* For a result that is more than its buffer holds. False only if it is sure to be no bundle. */
static bool uring_may_be_bundle(weir_uring *uring, const struct io_uring_cqe *cqe,
                                struct posting *first) {
    const struct posting *last = uring_last(uring, first, uring_received(cqe));
    if (!last || !(uring->ring->features & URING_FEAT_RECVSEND_BUNDLE))
        return false;
    /* A bundle would have taken the kernel's head past its last buffer, or to it if that goes on.
     */
    uint32_t needed = last->position - first->position + !(cqe->flags & URING_CQE_F_BUF_MORE);
    unsigned taken;
    return !uring_taken_from(uring, first, &taken) || taken >= needed;
}

/* Whether a completion that follows `cqe` in the queue names a buffer after `first`, up to `last`.
 * It adds to `*buffers` all that those completions filled. False if it cannot tell: `cqe` is a
 * copy, or they filled too many to be all of this group. */
static bool uring_named_later(weir_uring *uring, const struct io_uring_cqe *cqe,
                              const struct posting *first, const struct posting *last,
                              size_t *buffers) {
    const struct io_uring_cq *cq = &uring->ring->cq;
    unsigned shift = !!(uring->ring->flags & IORING_SETUP_CQE32), mask = *cq->kring_mask;
    uintptr_t index = ((uintptr_t)cqe - (uintptr_t)cq->cqes) / sizeof *cqe >> shift;
    unsigned end = uring_completed(uring);
    bool named = false;
    if (index > mask || io_uring_cq_has_overflow(uring->ring))
        return false;
    for (unsigned at = (unsigned)index + 1; (at ^ end) & mask; at++) {
        const struct io_uring_cqe *later = &cq->cqes[(at & mask) << shift];
        unsigned id = later->flags >> IORING_CQE_BUFFER_SHIFT;
        if (!(later->flags & IORING_CQE_F_BUFFER))
            continue;
        *buffers += later->res > 0 ? ((size_t)later->res - 1) / uring->size + 1 : 1;
        if (id >= uring->entries || *buffers > uring->entries)
            return false;
        /* Positions wrap, so only their distance from the first can be compared. */
        uint32_t distance = uring->posted[id].position - first->position;
        if (uring->posted[id].buf.data && distance && distance <= last->position - first->position)
            named = true;
    }
    return named;
}

/* Whether a bundle is sure to lie elsewhere than from `first` to `last`. A worker thread of the
 * kernel's takes its buffers one at a time, and other requests may come in between. A completion
 * does not say which group it is of, so one counts only if this group has given enough for all. */
static bool uring_is_scattered(weir_uring *uring, const struct io_uring_cqe *cqe,
                               const struct posting *first, const struct posting *last) {
    size_t own = last->position - first->position + 1, buffers = own;
    unsigned taken;
    if (!uring_named_later(uring, cqe, first, last, &buffers) ||
        !uring_taken_from(uring, first, &taken))
        return false;
    /* Again, since more may have completed before the kernel answered. */
    buffers = own;
    return uring_named_later(uring, cqe, first, last, &buffers) && buffers <= taken;
}

/* Taking and refilling. */

/* Finds the buffer that a completion names. */
static int uring_first(weir_uring *uring, const struct io_uring_cqe *cqe, struct posting **out) {
    if (!(cqe->flags & IORING_CQE_F_BUFFER))
        return ENODATA;
    unsigned id = cqe->flags >> IORING_CQE_BUFFER_SHIFT;
    if (id >= uring->entries || !uring->posted[id].buf.data)
        return EINVAL;
    struct posting *first = *out = &uring->posted[id];
    /* This has a completion of its own, so the one before it began no bundle, and is done with. */
    struct posting *before = uring_posted_at(uring, first->previous, first->position - 1);
    if (before && before->refused)
        uring_spare(uring, before);
    return 0;
}

/* Gives up a buffer's first `n` bytes. The rest stays posted only if the kernel has `more` to write
 * there, as it does in a ring that is consumed incrementally. */
static void uring_consume(weir_uring *uring, struct posting *posting, size_t n, bool more) {
    posting->refused = false;
    uring_end_doubt(uring, posting);
    if (more) {
        posting->buf.data += n;
        posting->buf.len -= n;
    } else {
        uring_spare(uring, posting);
    }
}

int weir_uring_take(weir_uring *uring, const struct io_uring_cqe *cqe, weir_buf *out) {
    *out = (weir_buf){0};
    uring_written(out, sizeof *out);
    struct posting *first;
    int error = uring_first(uring, cqe, &first);
    if (error)
        return error;
    size_t n = uring_received(cqe);
    if (!n) {
        uring_doubt(uring, cqe, first);
        return 0;
    }
    if (n > first->buf.len) {
        first->refused = uring_may_be_bundle(uring, cqe, first);
        if (first->refused)
            return EMSGSIZE;
        n = first->buf.len;
    }
    bool more = cqe->flags & URING_CQE_F_BUF_MORE;
    if (more) {
        weir_buf_slice(&first->buf, 0, n, out);
    } else { /* moving the reference saves two locked instructions */
        *out = first->buf;
        out->len = n;
        first->buf = (weir_buf){0};
    }
    uring_written(out, sizeof *out); /* again, as a copy may bring the shadow of its source */
    uring_written(out->data, n);
    uring_consume(uring, first, n, more);
    return 0;
}

/* Appends references to `n` bytes from `posting` on, all or none. */
static int uring_share(weir_uring *uring, const struct posting *posting, size_t n, weir_chain *to) {
    weir_chain all = {0};
    int error = 0;
    for (; n && !error; posting = uring_after(uring, posting)) {
        weir_buf part;
        weir_buf_slice(&posting->buf, 0, n < posting->buf.len ? n : posting->buf.len, &part);
        n -= part.len;
        uring_written(part.data, part.len);
        error = weir_chain_append(&all, &part);
        weir_buf_release(&part);
    }
    if (!error)
        error = weir_chain_move(to, &all, all.len);
    weir_chain_clear(&all);
    return error;
}

int weir_uring_take_bundle(weir_uring *uring, const struct io_uring_cqe *cqe, weir_chain *to) {
    struct posting *posting;
    int error = uring_first(uring, cqe, &posting);
    if (error)
        return error;
    size_t n = uring_received(cqe);
    if (!n) {
        uring_doubt(uring, cqe, posting);
        return 0;
    }
    struct posting *last = uring_last(uring, posting, n);
    if (!last || (last != posting && uring_is_scattered(uring, cqe, posting, last)))
        return EINVAL;
    if ((error = uring_share(uring, posting, n, to)))
        return error;
    while (posting != last) {
        struct posting *next = uring_after(uring, posting);
        n -= posting->buf.len;
        uring_spare(uring, posting);
        posting = next;
    }
    uring_consume(uring, last, n, cqe->flags & URING_CQE_F_BUF_MORE);
    return 0;
}

int weir_uring_refill(weir_uring *uring, unsigned *available) {
    int mask = io_uring_buf_ring_mask(uring->entries);
    int added = 0;
    int error = 0;
    uring_settle_doubts(uring);
    while (uring->spare_count > 0) {
        weir_buf buf;
        error = uring->account ? weir_account_acquire(uring->account, uring->size, &buf)
                               : weir_buf_acquire(uring->pool, uring->size, &buf);
        if (error)
            break;
        uint16_t id = uring->spare[--uring->spare_count];
        uring->posted[uring->last_id].next = id;
        uring->posted[id] =
            (struct posting){.buf = buf, .position = uring->tail++, .previous = uring->last_id};
        uring->last_id = id;
        io_uring_buf_ring_add(uring->shared, buf.data, (unsigned)buf.len, id, mask, added++);
    }
    if (added > 0)
        io_uring_buf_ring_advance(uring->shared, added);
    if (available) {
        *available = uring->entries - uring->spare_count;
        uring_written(available, sizeof *available);
    }
    return error;
}
