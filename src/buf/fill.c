/* The calls that write new bytes to a chain. They write only to blocks that nobody else refers to.
 *
 * Reserved room is one more reference to its block. So the block counts as shared until the commit,
 * and no other call writes there. */
#include "chain.h"

#include "../budget/space.h"
#include <stdio.h>
#include <stdlib.h>

#define PRINTF_ON_STACK 1024
#define ADD_WORTH_CHECKING ((size_t)64 << 10) /* bytes, beside whose copy a lock costs little */

/* Refuses at once what could never fit, which would otherwise first take all the room that there
 * is. The chain may have two blocks' worth of space. A claim is what counts a refusal, and says
 * whose. */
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

/* Follows add_blocks(), which has made room in the list for another piece. */
static int add_by_wrapping(struct byte_chain *chain, const unsigned char *bytes, size_t n) {
    weir_buf room = weir__chain_wrap_round(chain, n, false);
    if (!room.len)
        return ENOBUFS;
    memcpy(room.data, bytes, n);
    chain_take_in(chain, &room, n);
    return 0;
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

/* Adds nothing, or more than the `fits` bytes that there is `room` for. */
static NOINLINE int add_beyond(struct byte_chain *chain, const unsigned char *bytes, size_t n,
                               unsigned char *room, size_t fits) {
    if (!n)
        return 0;
    int error = check_addition(chain, n - fits);
    if (error)
        return error;
    size_t len = chain->len;
    if (fits) {
        chain_fill(chain, fits);
        memcpy(room, bytes, fits);
    }
    error = add_blocks(chain, bytes + fits, n - fits);
    if (error == ENOBUFS)
        error = add_by_wrapping(chain, bytes + (chain->len - len), n - (chain->len - len));
    if (error == ENOBUFS)
        weir__chain_note_addition(chain, n, fits);
    if (!likely(!error))
        cut_chain(chain, len);
    return chain_outcome(chain, error);
}

int weir_chain_add(weir_chain *queue, const void *bytes, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    if (!likely(n <= SIZE_MAX - chain->len && n <= PTRDIFF_MAX))
        return EOVERFLOW;
    unsigned char *room;
    size_t fits = chain_room(chain, &room);
    if (!likely(room && n && n <= fits))
        return add_beyond(chain, bytes, n, room, fits);
    chain_fill(chain, n);
    memcpy(room, bytes, n);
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
    if (chain->heap)
        chain->front -= fits;
    return fits;
}

/* Copies as many of the last of `*n` bytes as a new block or a gap in an old one holds, and lowers
 * `*n`. They go to its end, which leaves room for the next header. */
static int prepend_block(struct byte_chain *chain, const unsigned char *bytes, size_t *n) {
    weir_buf buf;
    int error = chain_acquire_some(chain, *n, &buf);
    if (error && (error != ENOBUFS || !(buf = weir__chain_wrap_round(chain, *n, false)).len))
        return error;
    unsigned char *end = error ? buf.data + buf.len : block_of(&buf)->end;
    buf.len = min_size(buf.len, *n);
    buf.data = memcpy(end - buf.len, bytes + *n - buf.len, buf.len);
    *n -= buf.len;
    if ((error = weir__chain_push_front(chain, &buf)))
        weir_buf_release(&buf);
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
    for (size_t left = n - fits; left && !error;)
        error = prepend_block(chain, bytes, &left);
    if (error == ENOBUFS)
        weir__chain_note_addition(chain, n, fits);
    if (error) {
        advance_front(chain, chain->len - len);
        drop_bytes(chain, chain->len - len);
        chain_fit(chain);
    }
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

static NOINLINE int reserve_block(struct byte_chain *chain, size_t n, weir_buf *room) {
    *room = (weir_buf){NULL, 0, NULL};
    size_t size = next_block_size(chain, n);
    int error = chain_prepare(chain, 1, n);
    if (!error && (error = chain_acquire(chain, size, room)) == ENOBUFS && size > n)
        error = chain_acquire(chain, n, room);
    if (!error) {
        room->len = (size_t)(block_of(room)->end - room->data);
    } else if (error == ENOBUFS && (*room = weir__chain_wrap_round(chain, n, false)).len) {
        room->len = weir__chain_stint(chain, n, room->len);
        error = 0;
    }
    room->len = min_size(room->len, SIZE_MAX - chain->len);
    weir__annotate_written(room, sizeof *room);
    return chain_outcome(chain, error);
}

int weir_chain_reserve(weir_chain *queue, size_t n, weir_buf *room) {
    struct byte_chain *chain = chain_of(queue);
    unsigned char *at;
    size_t fits = min_size(chain_room(chain, &at), SIZE_MAX - chain->len);
    if (!likely(fits && n <= fits))
        return reserve_block(chain, max_size(n, 1), room);
    struct block *block = block_of(chain_last(chain));
    refs_set(&block->refs, 2); /* there was room, so it was 1 */
    *room = (weir_buf){at, fits, block};
    note_written(block, room);
    return 0;
}

/* Whether weir_chain_add() would put a buffer's `n` bytes in much less memory than they have. */
static bool worth_copying(struct byte_chain *chain, const struct block *block, size_t n) {
    size_t size = (size_t)(block->end - block->data);
    if (n > size / 4)
        return false;
    unsigned char *at;
    size_t rest = excess(n, chain_room(chain, &at));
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
        int error = chain_prepare(chain, 1, n);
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
    const weir_buf *last = chain->len ? chain_last(chain) : NULL;
    if (!last || block != block_of(last) || room->data != last->data + last->len ||
        n > SIZE_MAX - chain->len)
        return commit_piece(chain, room, n);
    chain_fill(chain, n);
    *room = (weir_buf){NULL, 0, NULL};
    if (likely(refs_are_two(&block->refs)))
        refs_set(&block->refs, 1);
    else
        block_release(block);
    return 0;
}
