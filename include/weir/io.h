/* Scatter and gather I/O between chains and file descriptors.
 *
 * These calls block if the descriptor does, and are then cancellation points. They retry after
 * EINTR, though a socket's timeout still comes, within twice its time. They return the system's
 * other errors as they are: EAGAIN is always the descriptor's. */
#ifndef WEIR_IO_H
#define WEIR_IO_H

#include <weir/buf.h>

#ifndef _WIN32
#include <sys/uio.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef _WIN32
/** A file descriptor. On Windows it is a SOCKET, and Winsock's errors come as errno values. */
typedef int weir_fd;
/** Some bytes, as `iov_base` and `iov_len`. On Windows it has the layout of a WSABUF. */
typedef struct iovec weir_iovec;
#else
typedef uintptr_t weir_fd;

typedef struct weir_iovec {
    unsigned long iov_len;
    void *iov_base;
} weir_iovec;
#endif

/**
 * Describes a chain's first pieces, up to `max` of them, for the caller's own I/O.
 *
 * The entries stay valid while more is appended, until their bytes are consumed, moved or pulled
 * up. Never locks or allocates.
 *
 * @return How many entries it filled.
 */
WEIR_API_ size_t weir_chain_iovec(const weir_chain *chain, weir_iovec *vector, size_t max);

/**
 * Reads up to `max` bytes to the end of a chain, with one read.
 *
 * It fills the last piece's block, then new ones, or if none is to be had, unused parts of the
 * chain's own blocks. It asks for less than `max` if the budget is short, or if that is more than
 * 16 blocks of the largest class. A read that gets nothing keeps no block, and one that gets little
 * is copied to a small block if the budget has room for that.
 *
 * From a socket or a pipe that carries messages, it takes one whole message or fails. A short
 * budget cuts no message of a device either, but a device does not tell of one that is too long for
 * `max`.
 *
 * @return 0 with the count in `*n`, which is 0 at end of file or for an empty message. Otherwise,
 *         with `*n` 0: ENOBUFS if the budget has no room even for the smallest class, or too little
 *         for the next message, which stays queued; EMSGSIZE if a message has been dropped, as too
 *         long for `max`, for 16 blocks, or for all that the limits and others' guarantees leave;
 *         EINVAL if `max` is 0, or for a device, is more than those could ever allow; another error
 *         of weir_chain_add(); or one of recvmsg(2) or readv(2).
 */
WEIR_API_ int weir_chain_read(weir_chain *chain, weir_fd fd, size_t max, size_t *n);

/**
 * Writes from the front of a chain, and consumes what was written.
 *
 * It goes on until the chain is empty, or a write is short or fails. One system call takes up to
 * 256 pieces. To a descriptor that carries messages, the whole chain goes as one message; if it has
 * more pieces than that, it allocates a copy. Needs no budget. Raises SIGPIPE as write(2) does.
 *
 * @return 0 with the count in `*n`, if anything was written or the chain is empty. Otherwise, with
 *         `*n` 0: ENOMEM, EMSGSIZE, or an error of writev(2).
 */
WEIR_API_ int weir_chain_write(weir_chain *chain, weir_fd fd, size_t *n);

/**
 * Sends from the front of a chain to a socket, as weir_chain_write() does, but never raises
 * SIGPIPE.
 *
 * `flags` are those of sendmsg(2). Sent bytes are released at once, so for MSG_ZEROCOPY use
 * weir_chain_iovec() instead.
 *
 * @return As weir_chain_write(), with the errors of sendmsg(2).
 */
WEIR_API_ int weir_chain_send(weir_chain *chain, weir_fd fd, int flags, size_t *n);

#ifdef __cplusplus
}
#endif

#endif
