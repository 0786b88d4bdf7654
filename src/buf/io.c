/* Scatter and gather I/O between chains and file descriptors. */
#include "chain.h"

#include <sys/socket.h>
#include <weir/io.h>

#define READ_BLOCKS 16
#define WRITE_PIECES 256               /* under IOV_MAX, and small enough for a fiber's stack */
#define MAX_TRANSFER ((size_t)1 << 30) /* the lengths of one call must add up within a ssize_t */

size_t weir_chain_iovec(const weir_chain *queue, struct iovec *vector, size_t max) {
    struct byte_chain *chain = chain_of(queue);
    const weir_buf *pieces = &chain_pieces(chain)[chain->head];
    size_t count = min_size(max, chain->tail - chain->head);
    for (size_t i = 0; i < count; i++)
        vector[i] = (struct iovec){pieces[i].data, pieces[i].len};
    return count;
}

/* Where one read can go: the room in the chain's last block, then new blocks. */
struct landing {
    struct byte_chain *chain;
    struct iovec vector[1 + READ_BLOCKS];
    weir_buf bufs[READ_BLOCKS];
    size_t count;   /* of `bufs` */
    weir_buf small; /* held back, so that a tiny read can always give up a large block */
};

static void release_landing(void *argument) {
    struct landing *landing = argument;
    if (!landing->chain->len)
        weir__chain_reset(landing->chain);
    for (size_t i = 0; i < landing->count; i++)
        weir_buf_release(&landing->bufs[i]);
    weir_buf_release(&landing->small);
}

/* Acquires blocks for up to `wanted` bytes. An error means that it got none. */
static int acquire_landing(struct landing *landing, weir_bufpool *pool, size_t wanted) {
    if (!pool)
        return EINVAL;
    if (wanted > pool->classes->size && pool->largest > pool->classes) {
        int error = weir_buf_acquire(pool, pool->classes->size, &landing->small);
        if (error)
            return error;
    }
    int error = 0;
    while (wanted && landing->count < READ_BLOCKS) {
        weir_buf *buf = &landing->bufs[landing->count];
        if ((error = weir__buf_acquire_some(pool, wanted, buf)))
            break;
        landing->count++;
        wanted -= buf->len;
        if (buf->len < pool->largest->size)
            break; /* that is all, or the budget is short: leave the crumbs to others */
    }
    if (!landing->count && landing->small.len) {
        landing->bufs[landing->count++] = landing->small;
        landing->small = (weir_buf){NULL, 0, NULL};
    }
    return landing->count ? 0 : error;
}

/* Moves the bytes of a mostly empty block to a smaller one, if one is to be had. */
static void shrink_landed(weir_buf *buf, weir_buf *small) {
    weir_bufpool *pool = block_of(buf)->pool;
    if (buf->len > small->len) {
        if (class_holding(pool, buf->len)->size > block_of(buf)->cls->size / 4)
            return;
        weir_buf_release(small);
        if (weir_buf_acquire(pool, buf->len, small))
            return;
    }
    weir_buf large = *buf;
    *buf = (weir_buf){memcpy(small->data, large.data, large.len), large.len, small->private_};
    *small = large;
}

/* Appends the first `n` bytes of the new blocks. */
static void keep_landed(struct byte_chain *chain, struct landing *landing, size_t n) {
    for (size_t i = 0; i < landing->count && n; i++) {
        weir_buf *buf = &landing->bufs[i];
        if (n < buf->len) {
            while (landing->count > i + 1)
                weir_buf_release(&landing->bufs[--landing->count]);
            buf->len = n;
            shrink_landed(buf, &landing->small);
        }
        n -= buf->len;
        chain_push(chain, buf);
        *buf = (weir_buf){NULL, 0, NULL};
    }
}

/* Apart from its caller, whose variables the setjmp() in pthread_cleanup_push() would spoil. */
static NOINLINE int read_landing(struct landing *landing, int fd, size_t room, size_t *n) {
    int error;
    pthread_cleanup_push(release_landing, landing);
    ssize_t got;
    do
        got = readv(fd, landing->vector + !room, (int)landing->count + !!room);
    while (got < 0 && errno == EINTR);
    error = got < 0 ? errno : 0;
    *n = got < 0 ? 0 : (size_t)got;
    pthread_cleanup_pop(0);
    return error;
}

int weir_chain_read(weir_chain *queue, int fd, size_t max, size_t *n) {
    struct byte_chain *chain = chain_of(queue);
    *n = 0;
    if (!max)
        return EINVAL;
    max = min_size(max, MAX_TRANSFER);
    unsigned char *at;
    size_t room = min_size(chain_room(chain, &at), max);

    struct landing landing;
    landing.chain = chain;
    landing.count = 0;
    landing.small = (weir_buf){NULL, 0, NULL};
    int error = room < max ? acquire_landing(&landing, chain->pool, max - room) : 0;
    if (error && (!room || error == ECANCELED))
        return error;
    landing.vector[0] = (struct iovec){at, room};
    for (size_t i = 0; i < landing.count; i++)
        landing.vector[i + 1] = (struct iovec){landing.bufs[i].data, landing.bufs[i].len};

    /* Beforehand, since bytes that have been read cannot be put back. */
    error = chain_reserve(chain, landing.count, max);
    if (!error)
        error = read_landing(&landing, fd, room, n);
    chain_fill(chain, min_size(*n, room));
    keep_landed(chain, &landing, excess(*n, room));
    release_landing(&landing);
    return error;
}

/* Describes as much of a chain as one call may write. Returns how many bytes that is. */
static size_t gather_pieces(const weir_chain *chain, struct msghdr *message) {
    size_t count = weir_chain_iovec(chain, message->msg_iov, WRITE_PIECES), bytes = 0;
    struct iovec *entry = message->msg_iov;
    for (; count && bytes < MAX_TRANSFER; count--, entry++) {
        entry->iov_len = min_size(entry->iov_len, MAX_TRANSFER - bytes);
        bytes += entry->iov_len;
        message->msg_iovlen++;
    }
    return bytes;
}

static int write_chain(weir_chain *chain, int fd, bool is_socket, int flags, size_t *n) {
    struct iovec vector[WRITE_PIECES];
    *n = 0;
    while (chain->len) {
        struct msghdr message = {.msg_iov = vector};
        size_t offered = gather_pieces(chain, &message);
        ssize_t written = is_socket ? sendmsg(fd, &message, flags | MSG_NOSIGNAL)
                                    : writev(fd, vector, (int)message.msg_iovlen);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0)
            return *n ? 0 : errno;
        *n += (size_t)written;
        weir_chain_consume(chain, (size_t)written);
        if ((size_t)written < offered)
            break;
    }
    return 0;
}

int weir_chain_write(weir_chain *chain, int fd, size_t *n) {
    return write_chain(chain, fd, false, 0, n);
}

int weir_chain_send(weir_chain *chain, int fd, int flags, size_t *n) {
    return write_chain(chain, fd, true, flags, n);
}
