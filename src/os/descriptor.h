/* All the system calls of chain I/O. They know nothing of chains, and change errno.
 *
 * Descriptors that carry messages are told from streams, since a read that is too short for a
 * message loses the rest of it, and two writes make two messages. */
#ifndef WEIR_OS_DESCRIPTOR_H
#define WEIR_OS_DESCRIPTOR_H

#include "../base/base.h"
#include <weir/io.h>

/* `cleanup` runs if the thread is cancelled between these two, which are in one block. PIECE_MAX is
 * the longest that one entry of a vector can be. */
#ifdef _WIN32
#define BEGIN_CANCELLABLE(cleanup, argument) (void)(argument)
#define END_CANCELLABLE() (void)0
#define PIECE_MAX ((size_t)UINT32_MAX)
#define PIPE_MESSAGE_MAX 0
#else
#include <limits.h>
#include <pthread.h>
#define BEGIN_CANCELLABLE(cleanup, argument) pthread_cleanup_push(cleanup, argument)
#define END_CANCELLABLE() pthread_cleanup_pop(0)
#define PIECE_MAX SIZE_MAX
#define PIPE_MESSAGE_MAX PIPE_BUF
#endif

static inline weir_iovec vector_entry(void *start, size_t size) {
    return (weir_iovec){.iov_base = start, .iov_len = size & PIECE_MAX};
}

/* For a function that blocks beneath a cleanup handler, and takes the address of a variable.
 * Cancellation skips its return, which would leave ASan's red zones on the handler's stack. */
#define CANCELLABLE NO_ASAN

enum descriptor_kind {
    DESCRIPTOR_STREAM,
    DESCRIPTOR_MESSAGE_SOCKET,
    DESCRIPTOR_PIPE,    /* carries packets if its writer has O_DIRECT, which a reader cannot see */
    DESCRIPTOR_DEVICE,  /* neither a terminal nor seekable, so perhaps like tun(4) */
    DESCRIPTOR_RECORDS, /* no file at all, such as inotify(7), which refuses a read that is short */
};

enum descriptor_kind weir__descriptor_kind(weir_fd fd);

/* Where a read comes from, and where it goes. */
struct source {
    weir_fd fd;
    weir_iovec *vector;
    int count;
    size_t size;      /* of `vector` in all */
    size_t wanted;    /* what `size` would be if room were not short */
    size_t longest;   /* what it could ever be; at most `wanted` */
    bool may_drop;    /* a message above `longest`, though room is short */
    size_t *needed;   /* after MESSAGE_LEFT, the `size` that would do; untouched if unknown */
    bool *not_socket; /* says which call to try first, and is kept for the next read */
};

#define MESSAGE_LEFT (-1) /* in place of an error number */

/* One read, tried again after EINTR. Returns 0; MESSAGE_LEFT if room is too short for the next
 * message, which it has not taken; EMSGSIZE if it has dropped one; or an error of the system. */
int weir__descriptor_read(const struct source *from, size_t *n);

/* Where a write goes, and how. */
struct target {
    weir_fd fd;
    bool is_socket;
    int flags; /* of sendmsg() */
};

/* One write, tried again after EINTR. Returns 0 or an error of the system. */
int weir__descriptor_write(const struct target *to, weir_iovec *vector, int count, size_t *n);

#endif
