/* Reads and writes descriptors of every kind, so that no message is cut or split unnoticed.
 *
 * Each kind tells of a message that is too long in its own way: a socket by a flag, a pipe not at
 * all, and a record descriptor by EINVAL. A number may be closed and opened as another kind between
 * any two calls, so nothing is believed about it that this very call has not found out. To spare
 * the common case a system call, a descriptor is first tried as a socket. */
#include "../descriptor.h"

#include "../../base/sync.h"
#include "../os.h"
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

/* A device cannot be asked how long its next message is. This is the longest IP packet. */
#define DEVICE_MESSAGE 65535

/* Returns -1 if it is no socket. */
static int socket_type(int fd) {
    int type;
    socklen_t size = sizeof type;
    weir__annotate_written(&size, sizeof size);
    return getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) ? -1 : type;
}

/* For one that is no socket. */
static enum descriptor_kind kind_of_file(int fd, mode_t mode) {
    if (S_ISFIFO(mode))
        return DESCRIPTOR_PIPE;
    if (!(mode & S_IFMT))
        return DESCRIPTOR_RECORDS;
    bool device = S_ISCHR(mode) && !isatty(fd) && lseek(fd, 0, SEEK_CUR) < 0;
    return device ? DESCRIPTOR_DEVICE : DESCRIPTOR_STREAM;
}

/* If that fails, the read or the write will say what is wrong. */
static CANCELLABLE mode_t mode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) ? S_IFREG : status.st_mode;
}

enum descriptor_kind weir__descriptor_kind(int fd) {
    int type = socket_type(fd);
    if (type >= 0)
        return type == SOCK_STREAM ? DESCRIPTOR_STREAM : DESCRIPTOR_MESSAGE_SOCKET;
    return kind_of_file(fd, mode_of(fd));
}

/* MSan checks what is passed to the system, but has not seen us write it. */
static struct msghdr *shown(struct msghdr *message) {
    weir__annotate_written(message, sizeof *message);
    return message;
}

static int result_of(ssize_t count, size_t *n) {
    if (count < 0)
        return errno;
    *n = (size_t)count;
    return 0;
}

/* Follows EINTR, and returns 0 to try again. A socket's timeout would then begin anew, and under
 * steady signals never come. So this waits out the time since the first, and gives EAGAIN. */
static CANCELLABLE int outlast_signal(int fd, short events, int64_t *first_at) {
    struct timeval timeout = {0, 0};
    socklen_t size = sizeof timeout;
    weir__annotate_written(&size, sizeof size);
    if (getsockopt(fd, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout, &size) ||
        !(timeout.tv_sec || timeout.tv_usec) || timeout.tv_sec >= INT_MAX / 1000)
        return 0;
    *first_at = *first_at ? *first_at : weir__os_now();
    struct pollfd ready = {.fd = fd, .events = events};
    weir__annotate_written(&ready, sizeof ready);
    for (;;) {
        int64_t left_ms = (int64_t)timeout.tv_sec * 1000 + (timeout.tv_usec + 999) / 1000 -
                          (weir__os_now() - *first_at) / 1000000;
        int count = left_ms > 0 ? poll(&ready, 1, (int)left_ms) : 0;
        if (count >= 0 || errno != EINTR)
            return count > 0 ? 0 : count ? errno : EAGAIN;
    }
}

/* Sockets. One says if it cut a message short, but only to recvmsg(). */

static CANCELLABLE int receive_from(int fd, struct iovec *vector, int count, int flags, size_t *n) {
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = (unsigned short)count};
    ssize_t got = recvmsg(fd, shown(&message), flags);
    return got >= 0 && message.msg_flags & MSG_TRUNC ? EMSGSIZE : result_of(got, n);
}

static int try_socket(struct source *from, struct iovec *vector, int count, size_t size) {
    (void)size;
    return receive_from(from->fd, vector, count, MSG_PEEK | MSG_DONTWAIT, &from->needed);
}

/* Threads that are short of room take turns at a socket, so that each reads the message that it has
 * judged. A lock is held only for a few calls that do not block. It holds the id of its process, so
 * the child of a fork can break one that its parent held. */
static _Atomic uint32_t *lock_socket(int fd) {
    static _Atomic uint32_t locks[64];
    struct stat status;
    _Atomic uint32_t *lock = &locks[fstat(fd, &status) ? 0 : status.st_ino % 64];
    for (uint32_t self = (uint32_t)getpid();; weir__os_nap()) {
        uint32_t holder = load_relaxed(lock);
        /* Acquire: pairs with the release in read_message(). */
        if (holder != self && cas_acquire(lock, &holder, self))
            return lock;
    }
}

/* After shutdown(2), Linux ends a read of datagrams that would block, but gives others EAGAIN. */
static CANCELLABLE bool is_shut_down(int fd) {
#ifdef POLLRDHUP
    struct pollfd ended = {.fd = fd, .events = POLLRDHUP};
    weir__annotate_written(&ended, sizeof ended);
    return poll(&ended, 1, 0) > 0 && ended.revents & POLLRDHUP;
#else
    (void)fd;
    return false;
#endif
}

/* For a reader that is short of room. It waits for a message without the lock, and then judges and
 * takes it under the lock. If another thread has taken it in between, it waits again. */
static CANCELLABLE int read_message(struct source *from, size_t *n) {
    for (;;) {
        size_t peeked = 0;
        int state, error = receive_from(from->fd, from->vector, 1, MSG_PEEK, &peeked); /* waits */
        if (error && error != EMSGSIZE)
            return error;
        /* Beforehand, since a last message may come between an EAGAIN and the end. */
        bool ended = !error && !peeked && is_shut_down(from->fd);
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
        _Atomic uint32_t *lock = lock_socket(from->fd);
        error = judge_message(from, try_socket);
        if (!error || error == EMSGSIZE)
            error = receive_from(from->fd, from->vector, from->count, MSG_DONTWAIT, n);
        /* Release: pairs with the acquire in lock_socket(). */
        store_release(lock, 0);
        pthread_setcancelstate(state, &state);
        if (error != EAGAIN)
            return error;
        if (ended)
            return result_of(0, n);
    }
}

/* With room to spare, a message that is cut was to be dropped anyway, so one call does for all. */
static int read_socket(struct source *from, size_t *n) {
    int type = from->size < from->wanted ? socket_type(from->fd) : SOCK_STREAM;
    if (type >= 0 && type != SOCK_STREAM)
        return read_message(from, n);
    return receive_from(from->fd, from->vector, from->count, 0, n);
}

/* Pipes. Only Linux has packets in them, of up to a page, and only Linux has tee(2). */

#ifdef SPLICE_F_NONBLOCK
/* A pipe has no peek, so try the read on a copy of its front, one byte longer than the read. If the
 * read is full and that byte has gone, a packet was cut. Never blocks. */
static int try_pipe(struct source *from, struct iovec *vector, int count, size_t size) {
    int fd = from->fd, copy[2], queued = 0, error = 0;
    if (!ioctl(fd, FIONREAD, &queued) && queued && (size_t)queued <= size)
        return 0;
    if (pipe2(copy, O_CLOEXEC | O_NONBLOCK))
        return errno;
    ssize_t copied = tee(fd, copy[1], size + 1, SPLICE_F_NONBLOCK);
    if (copied < 0)
        error = errno;
    else if ((size_t)copied > size && readv(copy[0], vector, count) == (ssize_t)size)
        error = read(copy[0], &(char){0}, 1) == 1 ? 0 : EMSGSIZE;
    close(copy[0]);
    close(copy[1]);
    return error;
}

/* As judge_message(), but it waits for bytes if the descriptor would. */
static CANCELLABLE int judge_packet(struct source *from) {
    if (from->size >= weir__os_page_size())
        return 0;
    struct pollfd readable = {.fd = from->fd, .events = POLLIN};
    weir__annotate_written(&readable, sizeof readable);
    for (;;) {
        int state;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
        int error = judge_message(from, try_pipe);
        pthread_setcancelstate(state, &state);
        if (error != EAGAIN || fcntl(from->fd, F_GETFL) & O_NONBLOCK)
            return error;
        if (poll(&readable, 1, -1) < 0)
            return errno;
    }
}
#else
static int judge_packet(struct source *from) {
    (void)from;
    return 0;
}
#endif

static CANCELLABLE int read_pipe(struct source *from, size_t *n) {
    int verdict = judge_packet(from);
    /* A process that has no descriptor left for the trial can still read with room to spare. */
    if ((verdict == EMFILE || verdict == ENFILE) && from->size == from->wanted)
        verdict = 0;
    if (verdict && verdict != EMSGSIZE)
        return verdict;
    ssize_t got = readv(from->fd, from->vector, from->count);
    return verdict && (size_t)got == from->size ? EMSGSIZE : result_of(got, n);
}

/* Devices and the like. Unless its driver takes vectors, the system makes a call of each entry. */

static bool takes_one_entry(enum descriptor_kind kind) {
    return kind == DESCRIPTOR_DEVICE || kind == DESCRIPTOR_RECORDS;
}

/* One read or write, through a copy that is contiguous. */
static NOINLINE CANCELLABLE int pass_whole(int fd, const struct iovec *vector, size_t size,
                                           bool writes, size_t *n) {
    unsigned char *whole = malloc(size);
    if (!whole)
        return ENOMEM;
    const struct iovec *volatile entry = vector; /* across the setjmp() */
    for (size_t done = 0; writes && done < size; done += entry++->iov_len)
        memcpy(whole + done, entry->iov_base, entry->iov_len);
    int error;
    BEGIN_CANCELLABLE(free, whole);
    error = result_of(writes ? write(fd, whole, size) : read(fd, whole, size), n);
    END_CANCELLABLE();
    for (size_t done = 0; !writes && !error && done < *n; done += entry++->iov_len)
        memcpy(entry->iov_base, whole + done, min_size(entry->iov_len, *n - done));
    free(whole);
    return error;
}

static CANCELLABLE int read_file(struct source *from, mode_t mode, size_t *n) {
    bool is_short = from->size < from->wanted;
    if (S_ISFIFO(mode))
        return read_pipe(from, n);
    enum descriptor_kind kind =
        is_short || from->count > 1 ? kind_of_file(from->fd, mode) : DESCRIPTOR_STREAM;
    /* A device would cut a message unnoticed, so it is read only with room for the longest. */
    if (kind == DESCRIPTOR_DEVICE && is_short && from->size < DEVICE_MESSAGE) {
        from->needed = min_size(from->wanted, DEVICE_MESSAGE);
        return from->longest < from->needed ? EINVAL : MESSAGE_LEFT;
    }
    int error = takes_one_entry(kind) && from->count > 1
                    ? pass_whole(from->fd, from->vector, from->size, false, n)
                    : result_of(readv(from->fd, from->vector, from->count), n);
    /* EINVAL is how these refuse a read that is too short for the next record. */
    if (error == EINVAL && takes_one_entry(kind) && from->size < from->longest)
        return MESSAGE_LEFT;
    return error;
}

/* Reads and writes of any kind. */

/* The hint only decides whether fstat() or recvmsg() is the first to say what the descriptor is. */
static int read_any(struct source *from, size_t *n) {
    if (from->not_socket) {
        mode_t mode = mode_of(from->fd);
        if (!S_ISSOCK(mode))
            return read_file(from, mode, n);
    }
    int error = read_socket(from, n);
    from->not_socket = error == ENOTSOCK;
    return from->not_socket ? read_file(from, mode_of(from->fd), n) : error;
}

CANCELLABLE int weir__descriptor_read(struct source *from, size_t *n) {
    int64_t first_at = 0;
    int error;
    while ((error = read_any(from, n)) == EINTR &&
           !(error = outlast_signal(from->fd, POLLIN, &first_at)))
        continue;
    return error;
}

static CANCELLABLE int send_to(int fd, struct iovec *vector, int count, int flags, size_t *n) {
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = (unsigned short)count};
    return result_of(sendmsg(fd, shown(&message), flags), n);
}

/* The bytes in a vector, if they could be a device's message that writev() would split; or 0. */
static size_t splittable_size(const struct iovec *vector, int count) {
    size_t size = 0;
    for (int i = 0; count > 1 && i < count && size <= DEVICE_MESSAGE; i++)
        size += vector[i].iov_len;
    return size <= DEVICE_MESSAGE ? size : 0;
}

static CANCELLABLE int write_any(const struct target *to, struct iovec *vector, int count,
                                 size_t *n) {
    if (to->is_socket)
        return send_to(to->fd, vector, count, to->flags | MSG_NOSIGNAL, n);
    size_t size = splittable_size(vector, count);
    if (size) {
        /* Without flags, sendmsg() is a writev() that also says whether it is a socket. */
        int error = send_to(to->fd, vector, count, 0, n);
        if (error != ENOTSOCK)
            return error;
        if (takes_one_entry(kind_of_file(to->fd, mode_of(to->fd))))
            return pass_whole(to->fd, vector, size, true, n);
    }
    return result_of(writev(to->fd, vector, count), n);
}

CANCELLABLE int weir__descriptor_write(const struct target *to, struct iovec *vector, int count,
                                       size_t *n) {
    int64_t first_at = 0;
    int error;
    while ((error = write_any(to, vector, count, n)) == EINTR &&
           !(error = outlast_signal(to->fd, POLLOUT, &first_at)))
        continue;
    return error;
}
