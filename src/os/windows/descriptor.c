/* Reads and writes Winsock's sockets, which are the only descriptors here. Their errors become
 * errno values, so that callers need know nothing of Winsock. */
#include "../descriptor.h"

#include "win32.h"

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

static int try_socket(struct source *from, weir_iovec *vector, int count, size_t size) {
    (void)size;
    return receive_vector(from->fd, vector, count, MSG_PEEK, &from->needed);
}

int weir__descriptor_read(struct source *from, size_t *n) {
    if (from->size < from->wanted && is_message_socket(from->fd)) {
        int verdict = judge_message(from, try_socket);
        if (verdict && verdict != EMSGSIZE) /* to drop a message, read it */
            return verdict;
    }
    return receive_vector(from->fd, from->vector, from->count, 0, n);
}

int weir__descriptor_write(const struct target *to, weir_iovec *vector, int count, size_t *n) {
    DWORD sent;
    if (WSASend(to->fd, (WSABUF *)vector, (DWORD)count, &sent, (DWORD)to->flags, NULL, NULL))
        return socket_error();
    *n = sent;
    return 0;
}
