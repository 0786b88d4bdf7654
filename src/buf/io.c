/* Reading descriptors into chains, and writing chains to them. The system calls are in os/.
 *
 * A read cannot be undone, so it first gets all the space that it may need, and afterwards gives
 * back what it has not filled. It is first tried as for a stream, which can make do with little
 * space. If the descriptor then says that a message does not fit, it is tried again *greedily*,
 * with all the room that there is. If that is too little as well, the message stays queued, unless
 * it never could fit.
 *
 * A write needs no block. It takes several system calls for a chain of many pieces, unless that
 * would split a message. */
#include "list.h"
#include "reuse.h"

#include "../os/descriptor.h"
#include "shortfall.h"
#include <stdlib.h>
#include <weir/io.h>

#define READ_BLOCKS 16
#define WRITE_PIECES 256               /* under IOV_MAX, and small enough for a fiber's stack */
#define MAX_TRANSFER ((size_t)1 << 30) /* the lengths of one call must add up within a ssize_t */

size_t weir_chain_iovec(const weir_chain *queue, weir_iovec *vector, size_t max) {
    struct byte_chain *chain = chain_of(queue);
    const weir_buf *pieces = chain_first(chain);
    size_t count = min_size(max, chain_count(chain));
    for (size_t i = 0; i < count; i++) {
        vector[i] = vector_entry(pieces[i].data, min_size(pieces[i].len, PIECE_MAX));
        if (vector[i].iov_len < pieces[i].len)
            count = i + 1;
    }
    weir__annotate_written(vector, count * sizeof *vector);
    return count;
}

/* Reading. */

/* The space for one read: the tailroom of the chain's last piece, and then `bufs`. */
struct landing {
    struct byte_chain *chain;
    bool greedy;
    unsigned char *tail; /* where the tailroom starts */
    size_t tailroom;
    weir_buf bufs[READ_BLOCKS];
    size_t count;   /* of `bufs` */
    bool is_gap;    /* the only one of them is no new block, but a gap in an old one */
    int shortage;   /* the error that kept the space below what was asked for, or 0 */
    weir_buf small; /* held back, so that a tiny read can always give up a large block */
};

/* It is also the handler for a cancellation. */
static void release_landing(void *argument) {
    struct landing *landing = argument;
    chain_fit(landing->chain);
    for (size_t i = 0; i < landing->count; i++)
        weir_buf_release(&landing->bufs[i]);
    weir_buf_release(&landing->small);
}

/* Acquires blocks for up to `wanted` bytes, and returns the shortage. Unless it is greedy, it stops
 * at the first block that is smaller than it asked for, and leaves the last of the room to others.
 */
static int acquire_blocks(struct landing *landing, size_t wanted) {
    struct byte_chain *chain = landing->chain;
    weir_bufpool *pool = chain->pool;
    if (!pool)
        return EINVAL;
    int shortage = 0;
    if (!landing->greedy && wanted > pool->classes->size && pool->largest > pool->classes &&
        (shortage = chain_acquire(chain, pool->classes->size, &landing->small)))
        return shortage;
    while (wanted && landing->count < READ_BLOCKS && (landing->greedy || !shortage)) {
        weir_buf *buf = &landing->bufs[landing->count];
        size_t size = min_size(wanted, pool->largest->size);
        /* A size above the largest class tells the budget that another request is to follow. */
        int error =
            chain_acquire_some(chain, landing->count + 1 < READ_BLOCKS ? wanted : size, buf);
        if (error) {
            shortage = error;
            break;
        }
        if (buf->len < size)
            shortage = ENOBUFS;
        landing->count++;
        wanted -= buf->len;
    }
    if (!landing->count && landing->small.len) { /* it took the last of the room */
        landing->bufs[landing->count++] = landing->small;
        landing->small = (weir_buf){NULL, 0, NULL};
    }
    return wanted ? shortage : 0;
}

/* For a read that was refused every block: it adds a gap to the tailroom, if there is one. */
static void use_own_space(struct landing *landing, size_t max) {
    struct byte_chain *chain = landing->chain;
    weir_buf *gap = landing->bufs;
    landing->is_gap = !weir__chain_take_gap(chain, 1, landing->tailroom > 0, gap);
    landing->count = landing->is_gap;
    size_t size = min_size(landing->tailroom + gap->len, max);
    if (size && !landing->greedy)
        size = weir__chain_stint(chain, 1, size);
    landing->tailroom = min_size(landing->tailroom, size);
    gap->len = size - landing->tailroom;
}

/* Finds space for up to `max` bytes. Even after an error, the landing must be released. */
static int prepare_landing(struct landing *landing, struct byte_chain *chain, size_t max,
                           bool greedy) {
    if (greedy)
        weir__chain_watch(chain); /* the message may fit once the last block is no longer shared */
    landing->chain = chain;
    landing->greedy = greedy;
    landing->tailroom = min_size(chain_tailroom(chain, &landing->tail), max);
    landing->count = 0;
    landing->is_gap = false;
    landing->small = (weir_buf){NULL, 0, NULL};
    size_t wanted = max - landing->tailroom;
    landing->shortage = wanted ? acquire_blocks(landing, wanted) : 0;
    if (!landing->count && landing->shortage == ENOBUFS)
        use_own_space(landing, max);
    if (!landing->count && (!landing->tailroom || landing->shortage == ECANCELED))
        return landing->shortage;
    return chain_prepare(chain, landing->count, max);
}

/* The most that one read could take, if the chain held nothing and nobody else used any room. */
static size_t longest_message(struct byte_chain *chain) {
    weir_bufpool *pool = chain->pool;
    size_t room = weir__space_ceiling(&pool->budget, chain->account), longest = 0;
    const struct size_class *cls = pool->largest;
    for (size_t i = 0; i < READ_BLOCKS && room >= pool->classes->cost; i++) {
        while (cls->cost > room)
            cls--;
        room -= cls->cost;
        longest += min_size(cls->size, MAX_TRANSFER - longest);
    }
    return longest;
}

/* Tells the descriptor where to read to, and how much more space there might be. */
static void describe_landing(const struct landing *landing, size_t max, struct source *from) {
    from->vector[0] = vector_entry(landing->tail, landing->tailroom);
    from->count = landing->tailroom > 0;
    from->size = landing->tailroom;
    for (const weir_buf *buf = landing->bufs; buf < landing->bufs + landing->count; buf++) {
        from->vector[from->count++] = vector_entry(buf->data, buf->len);
        from->size += buf->len;
    }
    weir__annotate_written(from->vector, (size_t)from->count * sizeof *from->vector);
    from->longest = from->wanted = landing->shortage ? max : from->size;
    if (landing->greedy && landing->shortage == ENOBUFS)
        from->longest = min_size(max, longest_message(landing->chain));
    from->may_drop = landing->greedy;
}

/* Apart from its caller, whose variables the setjmp() in BEGIN_CANCELLABLE() would spoil. */
static NOINLINE int read_landing(struct landing *landing, struct source *from, size_t *n) {
    int error;
    BEGIN_CANCELLABLE(release_landing, landing);
    error = weir__descriptor_read(from, n);
    END_CANCELLABLE();
    return error;
}

/* Copies the bytes of a mostly empty block to a smaller one, if one is to be had: `small`, or else
 * a new one. The large block is then left in `small`, to be released. */
static void shrink_landed(struct byte_chain *chain, weir_buf *buf, weir_buf *small) {
    if (buf->len > small->len) {
        if (class_holding(chain->pool, buf->len)->size > block_of(buf)->cls->size / 4)
            return;
        weir_buf_release(small);
        if (chain_acquire(chain, buf->len, small))
            return;
    }
    weir_buf large = *buf;
    *buf = (weir_buf){memcpy(small->data, large.data, large.len), large.len, small->private_};
    *small = large;
}

/* Appends the `n` bytes that have been read. */
static void keep_landed(struct landing *landing, size_t n) {
    struct byte_chain *chain = landing->chain;
    chain_lengthen(chain, min_size(n, landing->tailroom));
    n = excess(n, landing->tailroom);
    for (size_t i = 0; n && i < landing->count; i++) {
        weir_buf *buf = &landing->bufs[i];
        if (n < buf->len && !landing->is_gap) {
            /* The empty blocks go first, to make room for the smaller one. */
            while (landing->count > i + 1)
                weir_buf_release(&landing->bufs[--landing->count]);
            buf->len = n;
            shrink_landed(chain, buf, &landing->small);
        }
        size_t part = min_size(n, buf->len);
        n -= part;
        chain_take_in(chain, buf, part);
    }
}

/* Has the notify that follows wait for a message of `least` to `most` bytes, of which `own` need no
 * new block. It must follow every release, which may run a callback whose notify takes the note. */
static void note_message(struct byte_chain *chain, size_t least, size_t most, size_t own) {
    weir__own_note()->shortfall = (struct shortfall){.budget = &chain->pool->budget,
                                                     .account = chain->account,
                                                     .least = min_size(least, most),
                                                     .most = most,
                                                     .own = own,
                                                     .most_blocks = READ_BLOCKS};
}

/* Returns as weir_chain_read(), or unless it is `greedy`, MESSAGE_LEFT. */
static int read_chain(struct byte_chain *chain, weir_fd fd, size_t max, bool greedy, size_t *n) {
    struct landing landing;
    weir_iovec vector[1 + READ_BLOCKS];
    struct source from = {.fd = fd, .vector = vector, .not_socket = chain->not_socket};
    int error = prepare_landing(&landing, chain, max, greedy);
    if (!error) {
        describe_landing(&landing, max, &from);
        error = read_landing(&landing, &from, n);
        chain->not_socket = from.not_socket;
        chain->left_message = error == MESSAGE_LEFT;
        keep_landed(&landing, *n);
    }
    release_landing(&landing);
    if (error == ENOBUFS && !from.count) { /* no space at all, and not the system's ENOBUFS */
        note_message(chain, 0, min_size(max, longest_message(chain)), 0);
    } else if (error == MESSAGE_LEFT && greedy) {
        error = landing.shortage;
        if (error == ENOBUFS)
            note_message(chain, max_size(from.needed, from.size + 1),
                         from.needed ? from.needed : from.longest, landing.tailroom);
    }
    return chain_outcome(chain, error);
}

int weir_chain_read(weir_chain *chain, weir_fd fd, size_t max, size_t *n) {
    *n = 0;
    weir__annotate_written(n, sizeof *n);
    if (!max)
        return EINVAL;
    max = min_size(max, MAX_TRANSFER);
    int saved = errno;
    /* One that has waited for a message is greedy at once. A first try would give its blocks back,
     * and the budget would offer them to the next waiter. */
    int error = read_chain(chain_of(chain), fd, max, chain_of(chain)->left_message, n);
    if (error == MESSAGE_LEFT)
        error = read_chain(chain_of(chain), fd, max, true, n);
    if (!error)
        errno = saved;
    return error;
}

/* Writing. */

/* One write, of bytes that are the chain's first or a copy of them. Adds their count to `*n`. */
static CANCELLABLE int write_once(weir_chain *chain, const struct target *to, weir_iovec *vector,
                                  size_t count, size_t *n) {
    size_t written = 0;
    int error = weir__descriptor_write(to, vector, (int)count, &written);
    *n += written;
    weir_chain_consume(chain, written);
    return error;
}

/* Describes as much of a chain as one call may write, and adds its length to `*offered`. */
static size_t gather_pieces(const weir_chain *chain, weir_iovec *vector, size_t *offered) {
    size_t most = weir_chain_iovec(chain, vector, WRITE_PIECES), count = 0, bytes = 0;
    for (; count < most && bytes < MAX_TRANSFER; count++) {
        vector[count] = vector_entry(vector[count].iov_base,
                                     min_size(vector[count].iov_len, MAX_TRANSFER - bytes));
        bytes += vector[count].iov_len;
    }
    *offered += bytes;
    return count;
}

/* Goes on until a write is short or fails. */
static int write_pieces(weir_chain *chain, const struct target *to, size_t *n) {
    weir_iovec vector[WRITE_PIECES];
    for (size_t offered = 0; chain->len && *n == offered;) {
        int error = write_once(chain, to, vector, gather_pieces(chain, vector, &offered), n);
        if (error)
            return *n ? 0 : error;
    }
    return 0;
}

/* Sends, as one message, a chain that has too many pieces for one call. */
static NOINLINE int write_copy(weir_chain *chain, const struct target *to, size_t *n) {
    if (chain->len > MAX_TRANSFER)
        return EMSGSIZE;
    weir_iovec copy = vector_entry(malloc(chain->len), chain->len);
    if (!copy.iov_base)
        return ENOMEM;
    weir_chain_peek(chain, 0, copy.iov_base, chain->len);
    weir__annotate_written(&copy, sizeof copy);
    int error;
    BEGIN_CANCELLABLE(free, copy.iov_base);
    error = write_once(chain, to, &copy, 1, n);
    END_CANCELLABLE();
    free(copy.iov_base);
    return error;
}

/* Whether write_pieces() would need several calls, and so split a message. */
static bool would_split(const struct byte_chain *chain, weir_fd fd) {
    if (likely(chain_count(chain) <= WRITE_PIECES && chain->len <= MAX_TRANSFER))
        return false;
    enum descriptor_kind kind = weir__descriptor_kind(fd);
    /* A pipe keeps a write in one piece only up to PIPE_BUF. */
    return kind == DESCRIPTOR_PIPE ? chain->len <= PIPE_MESSAGE_MAX : kind != DESCRIPTOR_STREAM;
}

static int write_chain(weir_chain *chain, const struct target *to, size_t *n) {
    *n = 0;
    weir__annotate_written(n, sizeof *n);
    int saved = errno;
    int error = would_split(chain_of(chain), to->fd) ? write_copy(chain, to, n)
                                                     : write_pieces(chain, to, n);
    if (!error)
        errno = saved;
    return error;
}

int weir_chain_write(weir_chain *chain, weir_fd fd, size_t *n) {
    return write_chain(chain, &(struct target){.fd = fd}, n);
}

int weir_chain_send(weir_chain *chain, weir_fd fd, int flags, size_t *n) {
    return write_chain(chain, &(struct target){.fd = fd, .is_socket = true, .flags = flags}, n);
}
