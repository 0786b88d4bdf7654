/* All the system calls of chain I/O. They know nothing of chains, and change errno.
 *
 * Descriptors that carry messages are told from streams, since a read that is too short for a
 * message loses the rest of it, and two writes make two messages. */
#ifndef WEIR_BUF_DESCRIPTOR_H
#define WEIR_BUF_DESCRIPTOR_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

/* For a function that blocks beneath a cleanup handler, and takes the address of a variable.
 * Cancellation skips its return, which would leave ASan's red zones on the handler's stack. */
#define CANCELLABLE __attribute__((no_sanitize_address))

enum descriptor_kind {
    DESCRIPTOR_STREAM,
    DESCRIPTOR_MESSAGE_SOCKET,
    DESCRIPTOR_PIPE,   /* carries packets if its writer has O_DIRECT, which a reader cannot see */
    DESCRIPTOR_DEVICE, /* neither a terminal nor seekable, so perhaps like tun(4) */
};

enum descriptor_kind weir__descriptor_kind(int fd);
bool weir__descriptor_is_message_socket(int fd); /* with one system call */

/* Whether a read to `vector`, of `size` bytes in all, would lose nothing. Takes nothing from the
 * descriptor, but may write to the vector, and blocks as a read does.
 * Returns 0, EMSGSIZE if it would or might lose bytes, or an error of the system. */
int weir__descriptor_fits(int fd, struct iovec *vector, int count, size_t size);

/* One read to `vector`, of `size` bytes in all. `*not_socket` is a hint that it keeps for the next.
 * Returns 0, EMSGSIZE if a socket cut a message short, or an error of the system. */
int weir__descriptor_read(int fd, int *not_socket, struct iovec *vector, int count, size_t size,
                          size_t *n);

/* Where a write goes, and how. */
struct target {
    int fd;
    bool is_socket;
    int flags; /* of sendmsg() */
};

/* One write, tried again after EINTR. Returns 0 or an error of the system. */
int weir__descriptor_write(const struct target *to, struct iovec *vector, int count, size_t *n);

#endif
