/* weir: io_uring provided-buffer rings, fed from a buffer pool.
 *
 * This is libweir-uring (pkg-config name weir-uring), which needs liburing and Linux 5.19. One
 * thread at a time may use a weir_uring; the buffers that it hands out may go to any thread. */
#ifndef WEIR_URING_H
#define WEIR_URING_H

#include <weir/account.h>

#ifdef __cplusplus
extern "C" {
#endif

struct io_uring;
struct io_uring_cqe;

/** A provided-buffer ring, and the buffers that are posted to it. */
typedef struct weir_uring weir_uring;

/**
 * Registers a ring of `entries` buffers of `size` bytes as buffer group `group`.
 *
 * Fills it as far as the budget allows. Posted buffers count as in use even while nothing arrives,
 * so keep all of a pool's rings well below its budget. Allocates and makes system calls.
 *
 * @return The ring, or NULL with errno set: EINVAL unless `entries` is a power of two up to 32768
 *         and `size` is from 1 to INT32_MAX; EEXIST if the group is taken; ENOSYS or EPERM if the
 *         kernel or a sandbox refuses buffer rings; or an error of weir_buf_acquire() other than
 *         ENOBUFS.
 */
WEIR_API_ weir_uring *weir_uring_create(struct io_uring *ring, weir_bufpool *pool, uint16_t group,
                                        unsigned entries, size_t size);

/**
 * Registers a ring as weir_uring_create() does, but acquires its buffers through an account.
 *
 * They stay charged to it after they are taken, unless weir_account_adopt() passes them on. So its
 * limit bounds the ring and all that came out of it. Close the account only after the ring.
 *
 * @return As weir_uring_create().
 */
WEIR_API_ weir_uring *weir_uring_create_with_account(struct io_uring *ring, weir_account *account,
                                                     uint16_t group, unsigned entries, size_t size);

/**
 * Takes the buffer that a completion carries.
 *
 * Call it once for every completion of a request on this group, whatever its result: an error or
 * an end of file can name a buffer too. `*out` is then zeroed, since the kernel may yet write to
 * that one, and weir_uring_refill() replaces it when it is sure not to. Otherwise `len` is the
 * number of bytes received. The caller releases the buffer. Never blocks or allocates.
 *
 * A result above the buffer's size is a bundle, or a datagram that was cut short under MSG_TRUNC.
 * A system call then tries to rule out a bundle. If it can, `len` is what the buffer holds.
 *
 * @return 0; or, with `*out` zeroed: ENODATA if the completion carries no buffer; EINVAL if it
 *         names one that is not posted; or EMSGSIZE if it may be a bundle, which is left for
 *         weir_uring_take_bundle(). If it was a cut datagram, later takes release its buffer.
 */
WEIR_API_ int weir_uring_take(weir_uring *uring, const struct io_uring_cqe *cqe, weir_buf *out);

/**
 * Appends to a chain all the bytes that a completion carries, in however many buffers.
 *
 * Call it in place of weir_uring_take() for a receive with IORING_RECVSEND_BUNDLE, and never for
 * one with MSG_TRUNC. It appends as weir_chain_move() does, and never blocks.
 *
 * Never give a bundle IOSQE_ASYNC. Its buffers then need not follow each other, and the kernel does
 * not say where they are. This call notices if one of those that it would take has been taken, or
 * is named by a completion that follows `cqe` in the queue. It cannot notice if that other request
 * has yet to complete, or `cqe` is a copy, and the chain then gets another request's bytes.
 *
 * @return 0; or, taking nothing: ENODATA if the completion carries no buffer, EINVAL if its buffers
 *         are not all posted or not all its own, or an error of weir_chain_move(), after which it
 * may be tried again.
 */
WEIR_API_ int weir_uring_take_bundle(weir_uring *uring, const struct io_uring_cqe *cqe,
                                     weir_chain *to);

/**
 * Posts new buffers in place of those taken.
 *
 * Call it after taking every completion that has been marked as seen.
 * Unless it is NULL, `*available` gets the number posted and not yet taken, even after an error.
 * A receive that found the ring empty has ended with -ENOBUFS, multishot or not. Submit it again
 * only once `*available` is above 0, or it fails again at once. Blocks and allocates as
 * weir_buf_acquire().
 *
 * @return 0 if the ring is full, or an error of weir_buf_acquire(). After ENOBUFS,
 *         weir_bufpool_notify() or weir_account_notify() says when to try again.
 */
WEIR_API_ int weir_uring_refill(weir_uring *uring, unsigned *available);

/**
 * Unregisters the ring, and releases the buffers that are still posted.
 *
 * Call it after every request on the group has completed, and before io_uring_queue_exit() and
 * weir_bufpool_destroy(). Buffers already taken live on. NULL does nothing.
 *
 * @return 0, or the error of io_uring_unregister_buf_ring(). Nothing is then freed, since the
 *         kernel could still write to it.
 */
WEIR_API_ int weir_uring_destroy(weir_uring *uring);

#ifdef __cplusplus
}
#endif

#endif
