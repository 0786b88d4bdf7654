/* The calls that copy new bytes into a chain, or let the user write them there.
 *
 * Each looks for space in the same order: in the block at that end of the chain, if nobody else
 * refers to it; then in new blocks; and if it is refused those, in a gap of a block that the chain
 * has already. An add or a prepend copies as it goes, and takes its bytes out again if it fails. */
#include "list.h"
#include "outside.h"
#include "reuse.h"

#include <stdio.h>
#include <stdlib.h>

#define MOST_GROWTH 8192 /* the largest block that is taken for bytes yet to come */
#define PRINTF_ON_STACK 1024
#define ADD_WORTH_CHECKING ((size_t)64 << 10) /* bytes, beside whose copy a lock costs little */

/* The size to ask for, to put `n` bytes after a last piece that has too little tailroom. A chain
 * that fills its own blocks gets larger ones, but never one that would more than double it. */
static inline size_t next_block_size(struct byte_chain *chain, size_t n) {
    if (n >= MOST_GROWTH || n >= chain->len || !chain->pool)
        return n;
    const weir_buf *last = chain_last(chain);
    if (!block_is_sole(block_of(last)))
        return n;
    size_t most = min_size(min_size(chain->len, 4 * last->len), MOST_GROWTH);
    const struct size_class *cls =
        class_holding(chain->pool, min_size(most, chain->pool->largest->size));
    if (cls->size > most && cls > chain->pool->classes)
        cls--;
    return max_size(n, cls->size);
}

/* Adding and prepending. */

/* Refuses at once what could never fit, which would otherwise first take all the room that there
 * is. The chain may have two blocks' worth of space already. The refusal comes from a claim, so
 * that it is counted, and says whose limit was met. */
static int check_addition(struct byte_chain *chain, size_t n) {
    if (likely(n < ADD_WORTH_CHECKING) || !chain->pool)
        return 0;
    struct budget *budget = &chain->pool->budget;
    n = excess(n, 2 * chain->pool->largest->cost);
    if (!n || n <= weir__space_ceiling(budget, chain->account))
        return 0;
    int error = weir__space_take(budget, chain->account, n);
    if (!error)
        weir__space_give_back(budget, chain->account, n);
    return error;
}

/* Copies bytes into new blocks at the end. After an error, some of them may be there. */
static int add_blocks(struct byte_chain *chain, const unsigned char *bytes, size_t n) {
    while (n) {
        weir_buf buf;
        int error = chain_prepare(chain, 1, n);
        if (error || (error = chain_acquire_some(chain, next_block_size(chain, n), &buf)))
            return error;
        buf.len = min_size(buf.len, n);
        memcpy(buf.data, bytes, buf.len);
        bytes += buf.len;
        n -= buf.len;
        chain_push(chain, &buf);
    }
    return 0;
}

/* For the bytes that add_blocks() was refused a block for. It has prepared the list. */
static int add_to_gap(struct byte_chain *chain, const unsigned char *bytes, size_t n) {
    weir_buf gap;
    int error = weir__chain_take_gap(chain, n, false, &gap);
    if (!error) {
        memcpy(gap.data, bytes, n);
        chain_take_in(chain, &gap, n);
    }
    return error;
}

/* Undoes additions, until the chain is `len` long. */
static void cut_chain(struct byte_chain *chain, size_t len) {
    while (chain->len > len) {
        weir_buf *last = chain_last(chain);
        size_t cut = min_size(last->len, chain->len - len);
        chain->len -= cut;
        last->len -= cut;
        if (!last->len) {
            chain->tail--;
            weir_buf_release(last);
        }
    }
    chain_fit(chain);
}

/* Adds nothing, or more than the `fits` bytes of tailroom that there are `at` the end. */
static NOINLINE int add_beyond(struct byte_chain *chain, const unsigned char *bytes, size_t n,
                               unsigned char *at, size_t fits) {
    if (!n)
        return 0;
    int error = check_addition(chain, n - fits);
    if (error)
        return error;
    size_t len = chain->len;
    if (fits) {
        chain_lengthen(chain, fits);
        memcpy(at, bytes, fits);
    }
    error = add_blocks(chain, bytes + fits, n - fits);
    if (error == ENOBUFS) {
        size_t done = chain->len - len;
        error = add_to_gap(chain, bytes + done, n - done);
    }
    if (likely(!error))
        return 0;
    if (error == ENOBUFS)
        weir__chain_note_addition(chain, n, fits);
    cut_chain(chain, len);
    return chain_outcome(chain, error);
}

int weir_chain_add(weir_chain *queue, const void *bytes, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    if (!likely(n <= SIZE_MAX - chain->len && n <= PTRDIFF_MAX))
        return EOVERFLOW;
    unsigned char *at;
    size_t fits = chain_tailroom(chain, &at);
    if (!likely(at && n && n <= fits))
        return add_beyond(chain, bytes, n, at, fits);
    chain_lengthen(chain, n);
    memcpy(at, bytes, n);
    return 0;
}

/* Copies as many of the last of `n` bytes as fit before the first piece. Returns how many. */
static size_t fill_headroom(struct byte_chain *chain, const unsigned char *bytes, size_t n) {
    weir_buf *first = chain_first(chain);
    const struct block *block = block_of(first);
    size_t fits = block_is_sole(block) ? min_size(n, (size_t)(first->data - block->start)) : 0;
    first->data = memcpy(first->data - fits, bytes + n - fits, fits);
    first->len += fits;
    chain->len += fits;
    if (chain->long_list)
        chain->list.front -= fits;
    return fits;
}

/* Copies the last of `n` bytes to the front: as many as a new block holds, or else all of them to a
 * gap. They go to the end of that space, so that the next header can go before them. */
static int prepend_piece(struct byte_chain *chain, const unsigned char *bytes, size_t n) {
    weir_buf space;
    int error = chain_acquire_some(chain, n, &space);
    if (!error)
        space.len = usable_bytes(block_of(&space));
    else if (error == ENOBUFS)
        error = weir__chain_take_gap(chain, n, false, &space);
    if (error)
        return error;
    size_t part = min_size(space.len, n);
    space.data = memcpy(piece_end(&space) - part, bytes + n - part, part);
    space.len = part;
    if ((error = weir__chain_push_front(chain, &space)))
        weir_buf_release(&space);
    return error;
}

int weir_chain_prepend(weir_chain *queue, const void *bytes, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    size_t len = chain->len;
    if (!len || !n)
        return weir_chain_add(queue, bytes, n);
    if (n > SIZE_MAX - len || n > PTRDIFF_MAX)
        return EOVERFLOW;
    int error = check_addition(chain, n);
    if (error)
        return error;
    chain->scanned = 0;
    size_t fits = fill_headroom(chain, bytes, n);
    for (size_t done = fits; done < n && !error; done = chain->len - len)
        error = prepend_piece(chain, bytes, n - done);
    if (likely(!error))
        return 0;
    if (error == ENOBUFS)
        weir__chain_note_addition(chain, n, fits);
    weir__chain_drop(chain, chain->len - len);
    return chain_outcome(chain, error);
}

static int format_text(char *to, size_t size, size_t *len, const char *format, va_list arguments) {
    va_list copy;
    va_copy(copy, arguments);
    int result = vsnprintf(to, size, format, copy);
    va_end(copy);
    *len = (size_t)result;
    return result >= 0 ? 0 : errno ? errno : EINVAL;
}

int weir_chain_vprintf(weir_chain *chain, const char *format, va_list arguments) {
    int saved = errno;
    char few[PRINTF_ON_STACK], *many = NULL;
    size_t len = 0, size = sizeof few;
    int error = format_text(few, size, &len, format, arguments);
    if (!error && len >= size) {
        many = malloc(size = len + 1);
        errno = saved; /* for %m */
        error = many ? format_text(many, size, &len, format, arguments) : ENOMEM;
    }
    if (!error)
        error = weir_chain_add(chain, many ? many : few, min_size(len, size - 1));
    free(many);
    errno = saved;
    return error;
}

int weir_chain_printf(weir_chain *chain, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int error = weir_chain_vprintf(chain, format, arguments);
    va_end(arguments);
    return error;
}

/* Reserving and committing. Reserved space is one more reference to its block. So the block counts
 * as shared until the commit, and no other call writes there. */

static NOINLINE int reserve_block(struct byte_chain *chain, size_t n, weir_buf *room) {
    *room = (weir_buf){NULL, 0, NULL};
    size_t size = next_block_size(chain, n);
    int error = chain_prepare(chain, 1, n);
    if (!error && (error = chain_acquire(chain, size, room)) == ENOBUFS && size > n)
        error = chain_acquire(chain, n, room);
    if (!error)
        room->len = usable_bytes(block_of(room));
    else if (error == ENOBUFS && !(error = weir__chain_take_gap(chain, n, false, room)))
        room->len = weir__chain_stint(chain, n, room->len);
    room->len = min_size(room->len, SIZE_MAX - chain->len);
    weir__annotate_written(room, sizeof *room);
    return chain_outcome(chain, error);
}

int weir_chain_reserve(weir_chain *queue, size_t n, weir_buf *room) {
    struct byte_chain *chain = chain_of(queue);
    unsigned char *at;
    size_t fits = min_size(chain_tailroom(chain, &at), SIZE_MAX - chain->len);
    if (!likely(fits && n <= fits))
        return reserve_block(chain, max_size(n, 1), room);
    struct block *block = block_of(chain_last(chain));
    refs_set(&block->refs, 2); /* there was tailroom, so it was 1 */
    *room = (weir_buf){at, fits, block};
    note_written(block, room);
    return 0;
}

/* Whether weir_chain_add() would put a buffer's `n` bytes in much less memory than they have. */
static bool worth_copying(struct byte_chain *chain, const struct block *block, size_t n) {
    size_t size = usable_bytes(block);
    if (n > size / 4)
        return false;
    unsigned char *at;
    size_t rest = excess(n, chain_tailroom(chain, &at));
    if (!rest || !chain->pool)
        return !rest;
    size_t next = next_block_size(chain, rest);
    return next <= chain->pool->largest->size && class_holding(chain->pool, next)->size < size;
}

/* If the copy is refused the commit still succeeds, so nobody is to wait for that. */
static bool copy_instead(struct byte_chain *chain, const weir_buf *room, size_t n) {
    bool refused = chain->refused;
    bool copied = worth_copying(chain, block_of(room), n) &&
                  !weir_chain_add((weir_chain *)chain, room->data, n);
    chain->refused = refused;
    return copied;
}

static NOINLINE int commit_piece(struct byte_chain *chain, weir_buf *room, size_t n) {
    /* A failed addition may shrink the list, but leaves room in it for another piece. */
    if (!n || copy_instead(chain, room, n)) {
        weir_buf_release(room);
    } else {
        int error = chain_prepare_to_accept(chain, 1, n);
        if (error)
            return error;
        chain_push(chain, &(weir_buf){room->data, n, room->private_});
        *room = (weir_buf){NULL, 0, NULL};
    }
    if (n)
        chain_changed(chain);
    return 0;
}

int weir_chain_commit(weir_chain *queue, weir_buf *room, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    if (!likely(n <= room->len && (!n || buf_is_sound(room))))
        return EINVAL;
    struct block *block = block_of(room);
    if (!likely(chain_adjoins(chain, room) && n <= SIZE_MAX - chain->len))
        return commit_piece(chain, room, n);
    chain_lengthen(chain, n);
    *room = (weir_buf){NULL, 0, NULL};
    /* If the other reference is the last piece's, no locked instruction is needed. */
    if (likely(refs_are_two(&block->refs)))
        refs_set(&block->refs, 1);
    else
        block_release(block);
    return 0;
}

/* Copying a crumb for a move. Bytes stay in their own buffer pool, which may wipe them, and the
 * user's memory is never copied. */
bool weir__chain_absorb(struct byte_chain *chain, const weir_buf *piece, bool *may_acquire) {
    const struct block *block = block_of(piece);
    weir_bufpool *pool = block_pool(block);
    size_t n = piece->len;
    if (!pool || n > pool->largest->size)
        return false;
    unsigned char *at;
    if (n <= chain_tailroom(chain, &at) && at && block_pool(block_of(chain_last(chain))) == pool) {
        memcpy(at, piece->data, n);
        chain_lengthen(chain, n);
        return true;
    }
    if (!*may_acquire || chain->pool != pool)
        return false;
    size_t size = min_size(next_block_size(chain, n), usable_bytes(block));
    struct size_class *cls = class_holding(pool, size);
    struct claim claim = {.account = chain->account, .cost = cls->cost, .cls = cls, .least = cls};
    weir_buf buf;
    *may_acquire = !weir__chain_acquire_if_open(chain, &claim, &buf);
    if (*may_acquire)
        chain_push(chain, &(weir_buf){memcpy(buf.data, piece->data, n), n, buf.private_});
    return *may_acquire;
}
