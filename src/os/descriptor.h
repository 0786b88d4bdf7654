/* All the system calls of chain I/O. They know nothing of chains, and change errno.
 *
 * A stream can be read and written in parts of any size. A descriptor that carries messages cannot:
 * a read that is too short loses the rest of a message, and two writes make two messages. No system
 * call takes a message only if it fits, so a reader that is short of room first makes a trial,
 * which takes nothing. */
#ifndef WEIR_OS_DESCRIPTOR_H
#define WEIR_OS_DESCRIPTOR_H

#include "../base/base.h"
#include "annotate.h"
#include <errno.h>
#include <stdlib.h>
#include <weir/io.h>

/* `cleanup` runs if the thread is cancelled between these two, which are in one block. PIECE_MAX is
 * the longest that one entry of a vector can be, and PIPE_MESSAGE_MAX the longest write that a pipe
 * keeps whole. */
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
    size_t size;   /* of `vector` in all */
    size_t wanted; /* what `size` would be if room were not short; a longer message is dropped */
    /* If room is short, a message that does not fit is left queued. But with `may_drop`, one is
     * dropped if it is above `longest`, the most that `size` could ever be. */
    bool may_drop;
    size_t longest; /* at most `wanted` */

    /* The read writes these. */
    size_t needed;   /* after MESSAGE_LEFT, the `size` that would do; untouched if unknown */
    bool not_socket; /* says which call to try first, so the caller keeps it for the next read */
};

#define MESSAGE_LEFT (-1) /* in place of an error number */

/* One read, tried again after EINTR. Returns 0; MESSAGE_LEFT if room is too short for the next
 * message, which it has not taken; EMSGSIZE if it has dropped one; or an error of the system. */
int weir__descriptor_read(struct source *from, size_t *n);

/* Where a write goes, and how. */
struct target {
    weir_fd fd;
    bool is_socket;
    int flags; /* of sendmsg() */
};

/* One write, tried again after EINTR. Returns 0 or an error of the system. */
int weir__descriptor_write(const struct target *to, weir_iovec *vector, int count, size_t *n);

/* For the ports. */

/* Tries a read into `size` bytes of a vector, and takes nothing. 0 if the read would lose nothing,
 * and EMSGSIZE if it would. A trial that learns the message's length stores it in `from->needed`.
 */
typedef int trial_read(struct source *from, weir_iovec *vector, int count, size_t size);

/* 0 if the next message fits, EMSGSIZE if it is to be dropped, or as weir__descriptor_read(). The
 * thread must not be cancelled meanwhile. */
static inline int judge_message(struct source *from, trial_read *try_read) {
    int error = try_read(from, from->vector, from->count, from->size);
    if (error != EMSGSIZE || from->size == from->wanted)
        return error;
    if (!from->may_drop)
        return MESSAGE_LEFT;
    if (from->longest <= from->size)
        return EMSGSIZE;
    /* Only a second trial can show whether it could ever fit. */
    weir_iovec most = vector_entry(malloc(from->longest), from->longest);
    weir__annotate_written(&most, sizeof most);
    error = most.iov_base ? try_read(from, &most, 1, from->longest) : ENOMEM;
    free(most.iov_base);
    return error ? error : MESSAGE_LEFT;
}

#endif
