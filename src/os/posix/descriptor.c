/* Reads and writes descriptors, and finds out what one carries and if its next message fits. */
#include "../descriptor.h"

#include "../annotate.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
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

bool weir__descriptor_is_message_socket(int fd) {
    int type = socket_type(fd);
    return type >= 0 && type != SOCK_STREAM;
}

enum descriptor_kind weir__descriptor_kind(int fd) {
    int type = socket_type(fd);
    if (type >= 0)
        return type == SOCK_STREAM ? DESCRIPTOR_STREAM : DESCRIPTOR_MESSAGE_SOCKET;
    struct stat status;
    if (fstat(fd, &status))
        return DESCRIPTOR_STREAM; /* the read or the write will say what is wrong */
    if (S_ISFIFO(status.st_mode))
        return DESCRIPTOR_PIPE;
    bool device = S_ISCHR(status.st_mode) && !isatty(fd) && lseek(fd, 0, SEEK_CUR) < 0;
    return device ? DESCRIPTOR_DEVICE : DESCRIPTOR_STREAM;
}

/* MSan checks what is passed to the system, but has not seen us write it. */
static struct msghdr *shown(struct msghdr *message) {
    weir__annotate_written(message, sizeof *message);
    return message;
}

static CANCELLABLE int fits_socket(int fd, struct iovec *vector, int count) {
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = (unsigned short)count};
    if (recvmsg(fd, shown(&message), MSG_PEEK) < 0)
        return errno;
    return message.msg_flags & MSG_TRUNC ? EMSGSIZE : 0;
}

/* A pipe has no peek, so try the read on a copy of its front, one byte longer than the read. If the
 * read is full and that byte has gone, a packet was cut. Never blocks. */
static int try_on_copy(int fd, struct iovec *vector, int count, size_t size) {
#ifdef SPLICE_F_NONBLOCK
    int copy[2], error = 0, state;
    if (pipe2(copy, O_CLOEXEC | O_NONBLOCK))
        return errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    ssize_t copied = tee(fd, copy[1], size + 1, SPLICE_F_NONBLOCK);
    if (copied < 0)
        error = errno;
    else if ((size_t)copied > size && readv(copy[0], vector, count) == (ssize_t)size)
        error = read(copy[0], &(char){0}, 1) == 1 ? 0 : EMSGSIZE;
    close(copy[0]);
    close(copy[1]);
    pthread_setcancelstate(state, &state);
    return error;
#else /* only Linux has tee(2), and only Linux has packets in pipes */
    (void)fd, (void)vector, (void)count, (void)size;
    return 0;
#endif
}

static CANCELLABLE int fits_pipe(int fd, struct iovec *vector, int count, size_t size) {
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    weir__annotate_written(&readable, sizeof readable);
    int error;
    while ((error = try_on_copy(fd, vector, count, size)) == EAGAIN &&
           !(fcntl(fd, F_GETFL) & O_NONBLOCK))
        if (poll(&readable, 1, -1) < 0)
            return errno;
    return error;
}

CANCELLABLE int weir__descriptor_fits(int fd, struct iovec *vector, int count, size_t size) {
    switch (weir__descriptor_kind(fd)) {
    case DESCRIPTOR_MESSAGE_SOCKET:
        return fits_socket(fd, vector, count);
    case DESCRIPTOR_PIPE:
        return fits_pipe(fd, vector, count, size);
    case DESCRIPTOR_DEVICE:
        return size < DEVICE_MESSAGE ? EMSGSIZE : 0;
    default:
        return 0;
    }
}

/* A socket says if it cut a message short, but only to recvmsg(). */
CANCELLABLE int weir__descriptor_read(int fd, int *not_socket, struct iovec *vector, int count,
                                      size_t size, size_t *n) {
    bool presumed = *not_socket - 1 == fd;
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = (unsigned short)count};
    ssize_t got = presumed ? -1 : recvmsg(fd, shown(&message), 0);
    if (presumed || (got < 0 && errno == ENOTSOCK)) {
        *not_socket = fd + 1;
        got = readv(fd, vector, count);
    }
    if (got < 0)
        return errno;
    /* The number may since have gone to a socket. That matters only if the read was full. */
    if (presumed && (size_t)got == size && weir__descriptor_is_message_socket(fd)) {
        *not_socket = 0;
        return EMSGSIZE;
    }
    if (message.msg_flags & MSG_TRUNC)
        return EMSGSIZE;
    *n = (size_t)got;
    return 0;
}

CANCELLABLE int weir__descriptor_write(const struct target *to, struct iovec *vector, int count,
                                       size_t *n) {
    struct msghdr message = {.msg_iov = vector, .msg_iovlen = (unsigned short)count};
    ssize_t written;
    do
        written = to->is_socket ? sendmsg(to->fd, shown(&message), to->flags | MSG_NOSIGNAL)
                                : writev(to->fd, vector, count);
    while (written < 0 && errno == EINTR);
    if (written < 0)
        return errno;
    *n = (size_t)written;
    return 0;
}
