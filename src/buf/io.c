/* Scatter and gather I/O between chains and descriptors. The system calls are in os/. */
#include "chain.h"

#include "../budget/space.h"
#include "../os/descriptor.h"
#include "shortfall.h"
#include <stdlib.h>
#include <weir/io.h>

#define READ_BLOCKS 16
#define WRITE_PIECES 256               /* under IOV_MAX, and small enough for a fiber's stack */
#define MAX_TRANSFER ((size_t)1 << 30) /* the lengths of one call must add up within a ssize_t */

size_t weir_chain_iovec(const weir_chain *queue, weir_iovec *vector, size_t max) {
    struct byte_chain *chain = chain_of(queue);
    const weir_buf *pieces = &chain_pieces(chain)[chain->head];
    size_t count = min_size(max, chain->tail - chain->head);
    for (size_t i = 0; i < count; i++) {
        vector[i] = vector_entry(pieces[i].data, min_size(pieces[i].len, PIECE_MAX));
        if (vector[i].iov_len < pieces[i].len)
            count = i + 1;
    }
    weir__annotate_written(vector, count * sizeof *vector);
    return count;
}

/* Where one read can go: the room in the chain's last block, then new blocks. */
struct landing {
    struct byte_chain *chain;
    weir_iovec vector[1 + READ_BLOCKS];
    int entries;       /* of `vector` */
    size_t room, size; /* bytes in the last block, and in all */
    int shortage;      /* why a block was not to be had, or 0 */
    weir_buf bufs[READ_BLOCKS];
    size_t count;   /* of `bufs` */
    bool wraps;     /* the only one of them is from weir__chain_wrap_round() */
    weir_buf small; /* held back, so that a tiny read can always give up a large block */
};

static void release_landing(void *argument) {
    struct landing *landing = argument;
    chain_fit(landing->chain);
    for (size_t i = 0; i < landing->count; i++)
        weir_buf_release(&landing->bufs[i]);
    weir_buf_release(&landing->small);
}

/* Acquires blocks for up to `wanted` bytes, and returns why it stopped short of what one read may
 * have. Unless `greedy`, it leaves the last crumbs of the budget to others. */
static int acquire_blocks(struct landing *landing, size_t wanted, bool greedy) {
    struct byte_chain *chain = landing->chain;
    weir_bufpool *pool = chain->pool;
    if (!pool)
        return EINVAL;
    int error = 0;
    if (!greedy && wanted > pool->classes->size && pool->largest > pool->classes &&
        (error = chain_acquire(chain, pool->classes->size, &landing->small)))
        return error;
    while (wanted && landing->count < READ_BLOCKS && (greedy || !error)) {
        weir_buf *buf = &landing->bufs[landing->count];
        /* A size above the largest class says that another block is to follow. */
        bool last = landing->count + 1 == READ_BLOCKS;
        int refusal =
            chain_acquire_some(chain, last ? min_size(wanted, pool->largest->size) : wanted, buf);
        if (refusal || buf->len < min_size(wanted, pool->largest->size))
            error = refusal ? refusal : ENOBUFS;
        if (refusal)
            break;
        landing->count++;
        wanted -= buf->len;
    }
    if (!landing->count && landing->small.len) {
        landing->bufs[landing->count++] = landing->small;
        landing->small = (weir_buf){NULL, 0, NULL};
    }
    return wanted ? error : 0;
}

/* For a read that has only the chain's own space. */
static void stint_landing(struct landing *landing) {
    size_t all = landing->room + (landing->wraps ? landing->bufs[0].len : 0);
    size_t size = weir__chain_stint(landing->chain, 1, all);
    landing->size = landing->room = min_size(landing->room, size);
    if (landing->wraps)
        landing->bufs[0].len = size - landing->room;
}

/* Finds space for up to `max` bytes. Even after an error, the landing must be released. */
static int prepare_landing(struct landing *landing, struct byte_chain *chain, size_t max,
                           bool greedy) {
    if (greedy)
        weir__chain_watch(chain); /* new blocks may be too few without its last one's room */
    unsigned char *at;
    landing->chain = chain;
    landing->size = landing->room = min_size(chain_room(chain, &at), max);
    landing->count = 0;
    landing->small = (weir_buf){NULL, 0, NULL};
    landing->shortage =
        landing->room < max ? acquire_blocks(landing, max - landing->room, greedy) : 0;
    landing->wraps = !landing->count && landing->shortage == ENOBUFS &&
                     (landing->bufs[0] = weir__chain_wrap_round(chain, 1, landing->room)).len;
    if (landing->wraps)
        landing->bufs[landing->count++].len = min_size(landing->bufs[0].len, max - landing->room);
    if (!landing->count && (!landing->room || landing->shortage == ECANCELED))
        return landing->shortage;
    if (!greedy && landing->shortage == ENOBUFS && (landing->wraps || !landing->count))
        stint_landing(landing);

    landing->vector[0] = vector_entry(at, landing->room);
    landing->entries = landing->room > 0;
    for (const weir_buf *buf = landing->bufs; buf < landing->bufs + landing->count; buf++) {
        landing->vector[landing->entries++] = vector_entry(buf->data, buf->len);
        landing->size += buf->len;
    }
    weir__annotate_written(landing->vector, sizeof landing->vector);
    /* Beforehand, since bytes that have been read cannot be put back. */
    return chain_prepare(chain, landing->count, max);
}

/* Moves the bytes of a mostly empty block to a smaller one, if one is to be had. */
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

/* Appends the first `n` bytes of the new blocks. */
static void keep_landed(struct byte_chain *chain, struct landing *landing, size_t n) {
    for (size_t i = 0; i < landing->count && n; i++) {
        weir_buf *buf = &landing->bufs[i];
        if (n < buf->len && !landing->wraps) {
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

/* Has the notify that follows wait for a message of `least` to `most` bytes. */
static void note_message(struct byte_chain *chain, size_t least, size_t most, size_t own) {
    weir__own_note()->shortfall = (struct shortfall){.budget = &chain->pool->budget,
                                                     .account = chain->account,
                                                     .least = min_size(least, most),
                                                     .most = most,
                                                     .own = own,
                                                     .most_blocks = READ_BLOCKS};
}

/* Apart from its caller, whose variables the setjmp() in BEGIN_CANCELLABLE() would spoil. */
static NOINLINE int read_landing(struct landing *landing, const struct source *from, size_t *n) {
    int error;
    BEGIN_CANCELLABLE(release_landing, landing);
    error = weir__descriptor_read(from, n);
    END_CANCELLABLE();
    return error;
}

/* A message that fails to fit only for want of blocks is left where it is. The first try has not
 * taken all the room that there is, and so drops none for that reason. */
static int read_chain(struct byte_chain *chain, weir_fd fd, size_t max, bool greedy, size_t *n) {
    struct landing landing;
    size_t needed = 0, longest = 0;
    int error = prepare_landing(&landing, chain, max, greedy);
    if (!error) {
        struct source from = {.fd = fd,
                              .vector = landing.vector,
                              .count = landing.entries,
                              .size = landing.size,
                              .wanted = landing.shortage ? max : landing.size,
                              .may_drop = greedy,
                              .needed = &needed,
                              .not_socket = &chain->not_socket};
        from.longest = greedy && landing.shortage == ENOBUFS ? min_size(max, longest_message(chain))
                                                             : from.wanted;
        error = read_landing(&landing, &from, n);
        longest = from.longest;
    }
    chain_fill(chain, min_size(*n, landing.room));
    keep_landed(chain, &landing, excess(*n, landing.room));
    release_landing(&landing);
    /* Only now, since a release may run a callback whose own notify would take the note. */
    if (error == MESSAGE_LEFT && greedy && landing.shortage == ENOBUFS)
        note_message(chain, max_size(needed, landing.size + 1), needed ? needed : longest,
                     landing.room);
    else if (error == ENOBUFS)
        note_message(chain, 0, min_size(max, longest_message(chain)), 0);
    return chain_outcome(chain, error == MESSAGE_LEFT && greedy ? landing.shortage : error);
}

int weir_chain_read(weir_chain *chain, weir_fd fd, size_t max, size_t *n) {
    *n = 0;
    weir__annotate_written(n, sizeof *n);
    if (!max)
        return EINVAL;
    max = min_size(max, MAX_TRANSFER);
    int saved = errno;
    int error = read_chain(chain_of(chain), fd, max, false, n);
    if (error == MESSAGE_LEFT)
        error = read_chain(chain_of(chain), fd, max, true, n);
    if (!error)
        errno = saved;
    return error;
}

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
    if (likely(chain->tail - chain->head <= WRITE_PIECES && chain->len <= MAX_TRANSFER))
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
