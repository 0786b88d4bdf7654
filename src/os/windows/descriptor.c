/* Reads and writes Winsock's sockets. */
#include "../descriptor.h"

#include "win32.h"
#include <errno.h>
#include <stdlib.h>

#ifdef _MSC_VER
#pragma comment(lib, "ws2_32")
#endif

_Static_assert(sizeof(weir_iovec) == sizeof(WSABUF) &&
                   offsetof(weir_iovec, iov_base) == offsetof(WSABUF, buf),
               "a vector goes to Winsock as it is");

static int socket_error(void) {
    static const struct {
        int winsock, posix;
    } errors[] = {
        {WSAEWOULDBLOCK, EAGAIN},
        {WSAEMSGSIZE, EMSGSIZE},
        {WSAECONNRESET, ECONNRESET},
        {WSAECONNABORTED, ECONNABORTED},
        {WSAECONNREFUSED, ECONNREFUSED},
        {WSAESHUTDOWN, EPIPE},
        {WSAENOTCONN, ENOTCONN},
        {WSAETIMEDOUT, ETIMEDOUT},
        {WSAEINTR, ECANCELED}, /* the socket was closed; trying again would be wrong */
        {WSAENOTSOCK, ENOTSOCK},
        {WSANOTINITIALISED, ENOTSOCK},
        {WSAEBADF, EBADF},
        {WSAEACCES, EACCES},
        {WSAEFAULT, EFAULT},
        {WSAEINVAL, EINVAL},
        {WSAENOBUFS, ENOMEM}, /* ENOBUFS speaks of the budget */
        {WSAEOPNOTSUPP, EOPNOTSUPP},
        {WSAEDESTADDRREQ, EDESTADDRREQ},
        {WSAENETDOWN, ENETDOWN},
        {WSAENETRESET, ENETRESET},
        {WSAENETUNREACH, ENETUNREACH},
        {WSAEHOSTUNREACH, EHOSTUNREACH},
    };

    int error = WSAGetLastError();
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].winsock == error)
            return errors[i].posix;
    return EIO;
}

static bool is_message_socket(weir_fd fd) {
    int type, size = sizeof type;
    return !getsockopt(fd, SOL_SOCKET, SO_TYPE, (char *)&type, &size) && type != SOCK_STREAM;
}

enum descriptor_kind weir__descriptor_kind(weir_fd fd) {
    return is_message_socket(fd) ? DESCRIPTOR_MESSAGE_SOCKET : DESCRIPTOR_STREAM;
}

/* A socket that is shut down for reading is at its end, as on other systems; and so is one for
 * messages whose peer has begun to close it. */
static int receive_vector(weir_fd fd, weir_iovec *vector, int count, DWORD flags, size_t *n) {
    DWORD got;
    if (WSARecv(fd, (WSABUF *)vector, (DWORD)count, &got, &flags, NULL, NULL))
        return WSAGetLastError() == WSAESHUTDOWN || WSAGetLastError() == WSAEDISCON
                   ? 0
                   : socket_error();
    *n = got;
    return 0;
}

/* 0 if the next message is to be read: it fits, or it never could. */
static int check_message(const struct source *from) {
    size_t n;
    int error = receive_vector(from->fd, from->vector, from->count, MSG_PEEK, &n);
    if (error != EMSGSIZE || !from->may_drop)
        return error == EMSGSIZE ? MESSAGE_LEFT : error;
    if (from->longest <= from->size)
        return 0;
    weir_iovec trial = vector_entry(malloc(from->longest), from->longest);
    error = trial.iov_base ? receive_vector(from->fd, &trial, 1, MSG_PEEK, from->needed) : ENOMEM;
    free(trial.iov_base);
    return error == EMSGSIZE ? 0 : error ? error : MESSAGE_LEFT;
}

int weir__descriptor_read(const struct source *from, size_t *n) {
    int error = from->size < from->wanted && is_message_socket(from->fd) ? check_message(from) : 0;
    return error ? error : receive_vector(from->fd, from->vector, from->count, 0, n);
}

int weir__descriptor_write(const struct target *to, weir_iovec *vector, int count, size_t *n) {
    DWORD sent;
    if (WSASend(to->fd, (WSABUF *)vector, (DWORD)count, &sent, (DWORD)to->flags, NULL, NULL))
        return socket_error();
    *n = sent;
    return 0;
}
