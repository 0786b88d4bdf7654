/* A chain's list of pieces, and the calls that pass pieces on. */
#include "chain.h"

#include <stdlib.h>

#define CHAIN_FIRST_HEAP 32 /* pieces: a kilobyte, which allocators keep at hand */
#define CHAIN_MOST_SLACK 8  /* a list shrinks once it is this many times too long */

_Static_assert(sizeof(struct byte_chain) <= sizeof(weir_chain), "the private part must fit");

void weir_chain_init(weir_chain *chain, weir_bufpool *pool) {
    *chain = (weir_chain){0};
    chain_of(chain)->pool = pool;
    weir__annotate_written(chain, sizeof *chain);
}

void weir_chain_init_account(weir_chain *chain, weir_account *account) {
    weir_chain_init(chain, account ? weir_account_pool(account) : NULL);
    chain_of(chain)->account = account;
}

/* Moves the pieces to index `head` of a list, which may be the one that they are in. */
static void move_pieces(struct byte_chain *chain, weir_buf *heap, size_t capacity, size_t head) {
    size_t count = chain->tail - chain->head;
    memmove((heap ? heap : chain->few) + head, chain_first(chain), count * sizeof *heap);
    chain->heap = heap;
    chain->head = head;
    chain->tail = head + count;
    if (!heap)
        return;
    chain->heap_capacity = capacity;
    chain->front = 0;
    for (size_t i = head, position = 0; i < chain->tail; position += heap[i++].len)
        chain_index(chain)[i] = position;
}

/* Moves the pieces to a new list on the heap, or with a `capacity` of 0 to the chain itself. */
static int replace_list(struct byte_chain *chain, size_t capacity) {
    size_t each = sizeof(weir_buf) + sizeof(size_t);
    int saved = errno; /* malloc() and free() may change it even when they work */
    weir_buf *heap = capacity && capacity <= SIZE_MAX / each ? malloc(capacity * each) : NULL;
    int error = capacity && !heap ? ENOMEM : 0;
    if (!error) {
        weir_buf *old = chain->heap;
        move_pieces(chain, heap, capacity, 0);
        free(old);
    }
    errno = saved;
    return error;
}

void weir__chain_fit(struct byte_chain *chain) {
    size_t count = chain->tail - chain->head;
    if (!count)
        chain->head = chain->tail = 0;
    if (!chain->heap)
        return;
    size_t enough = max_size(count, CHAIN_FIRST_HEAP);
    if (!count)
        replace_list(chain, 0);
    else if (enough < chain->heap_capacity / CHAIN_MOST_SLACK)
        replace_list(chain, 2 * enough); /* if that fails, the long list will do */
}

/* Leaves at least as much room as there are pieces, so that each is moved O(1) times. */
int weir__chain_extend(struct byte_chain *chain, size_t pieces) {
    size_t count = chain->tail - chain->head;
    size_t needed = count + pieces;
    if (needed > (chain->heap ? chain->heap_capacity / 2 : CHAIN_INLINE_PIECES))
        return replace_list(chain, max_size(needed + count, CHAIN_FIRST_HEAP));
    move_pieces(chain, chain->heap, chain_capacity(chain), 0);
    return 0;
}

int weir__chain_push_front(struct byte_chain *chain, const weir_buf *piece) {
    if (!chain->head) {
        int error = weir__chain_extend(chain, 1);
        if (error)
            return error;
        /* To the middle, so that either end can grow for a while. */
        size_t capacity = chain_capacity(chain);
        move_pieces(chain, chain->heap, capacity, (capacity - chain->tail + 1) / 2);
    }
    if (chain->heap) {
        chain_index(chain)[chain->head] = chain->front;
        chain->front -= piece->len;
    }
    chain_pieces(chain)[--chain->head] = *piece;
    chain->len += piece->len;
    return 0;
}

/* The first `n` bytes are leaving. */
static void advance_front(struct byte_chain *chain, size_t n) {
    chain->scanned = excess(chain->scanned, n);
    if (chain->heap)
        chain->front += n;
}

/* Drops `n` bytes that the chain has, and keeps its list. */
static ALWAYS_INLINE void drop_bytes(struct byte_chain *chain, size_t n) {
    while (n) {
        weir_buf *first = chain_first(chain);
        if (n < first->len) {
            first->data += n;
            first->len -= n;
            chain->len -= n;
            return;
        }
        n -= first->len;
        chain->len -= first->len;
        chain->head++;
        block_release(block_of(first));
    }
}

void weir__chain_await_space(struct byte_chain *chain) {
    for (size_t i = 0; chain->account && i < few_pieces(chain); i++) {
        struct block *block = block_of(one_of_few(chain, i));
        if (!(block->extras & BLOCK_OUTSIDE) && block->account == chain->account)
            refs_await(&block->refs, true);
    }
}

/* Before `n` bytes leave a chain. */
static void resume_awaiting(struct byte_chain *chain, size_t n) {
    if (likely(!chain->awaiting_paused) || !n)
        return;
    chain->awaiting_paused = false;
    weir__chain_await_space(chain);
}

void weir_chain_consume(weir_chain *queue, size_t n) {
    struct byte_chain *chain = chain_of(queue);
    n = min_size(n, chain->len);
    resume_awaiting(chain, n);
    advance_front(chain, n);
    drop_bytes(chain, n);
    weir__chain_fit(chain);
    if (chain->len && !likely(!refs_awaited(&block_of(chain_first(chain))->refs)) && n)
        weir__block_gained_space(block_of(chain_first(chain)));
}

void weir_chain_clear(weir_chain *chain) {
    weir_chain_consume(chain, SIZE_MAX);
    chain_of(chain)->not_socket = 0;
}

int weir_chain_append(weir_chain *queue, weir_buf *buf) {
    struct byte_chain *chain = chain_of(queue);
    if (!likely(buf->len)) {
        weir_buf_release(buf);
        return 0;
    }
    int error = likely(buf_is_sound(buf)) ? chain_prepare(chain, 1, buf->len) : EINVAL;
    if (!likely(!error))
        return error;
    chain_push(chain, buf);
    *buf = (weir_buf){NULL, 0, NULL};
    return 0;
}

/* As weir__chain_seek(), but counting from `piece`, one at a time. */
static const weir_buf *seek_piece(const weir_buf *piece, size_t *offset) {
    for (; *offset >= piece->len; piece++)
        *offset -= piece->len;
    return piece;
}

const weir_buf *weir__chain_seek(struct byte_chain *chain, size_t *offset) {
    const weir_buf *first = chain_first(chain);
    if (!chain->heap || *offset < first->len)
        return seek_piece(first, offset);
    const size_t *positions = chain_index(chain);
    size_t low = chain->head + 1, high = chain->tail;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (positions[middle] - chain->front <= *offset)
            low = middle;
        else
            high = middle;
    }
    *offset -= positions[low] - chain->front;
    return &chain->heap[low];
}

/* How many pieces `n` bytes touch, from `offset` in `piece` on. `n` is not 0. */
static size_t count_pieces(const weir_buf *piece, size_t offset, size_t n) {
    size_t last = offset + n - 1;
    return (size_t)(seek_piece(piece, &last) - piece) + 1;
}

/* Pushes another reference to part of a piece, or extends the last piece if they adjoin. */
static void push_slice(struct byte_chain *chain, const weir_buf *piece, size_t offset, size_t n) {
    weir_buf slice = {piece->data + offset, n, piece->private_};
    const weir_buf *last = chain->len ? chain_last(chain) : NULL;
    if (last && last->private_ == slice.private_ && last->data + last->len == slice.data) {
        chain_fill(chain, n);
    } else {
        refs_add(&block_of(piece)->refs);
        chain_push(chain, &slice);
    }
}

int weir_chain_share(weir_chain *to, const weir_chain *source, size_t offset, size_t n) {
    struct byte_chain *from = chain_of(source);
    if (offset > from->len || n > from->len - offset)
        return EINVAL;
    if (!n)
        return 0;
    const weir_buf *first = chain_first(from);
    const weir_buf *piece = weir__chain_seek(from, &offset);
    size_t skipped = (size_t)(piece - first);
    int error = chain_prepare(chain_of(to), count_pieces(piece, offset, n), n);
    if (error)
        return error;
    /* Found again, since `to` may be the same chain, whose pieces may just have moved. */
    for (piece = &chain_pieces(from)[from->head + skipped]; n; piece++, offset = 0) {
        size_t part = min_size(piece->len - offset, n);
        push_slice(chain_of(to), piece, offset, part);
        n -= part;
    }
    return 0;
}

/* Gives a whole list on the heap to an empty chain, in O(1). */
static void pass_heap(struct byte_chain *to, struct byte_chain *from) {
    to->len = from->len;
    to->head = from->head;
    to->tail = from->tail;
    to->heap = from->heap;
    to->heap_capacity = from->heap_capacity;
    to->front = from->front;
    from->len = from->head = from->tail = from->scanned = 0;
    from->heap = NULL;
}

int weir_chain_move(weir_chain *destination, weir_chain *source, size_t n) {
    struct byte_chain *to = chain_of(destination), *from = chain_of(source);
    if (to == from || n > from->len)
        return EINVAL;
    if (!n)
        return 0;
    resume_awaiting(from, n);
    bool all = n == from->len;
    if (all && from->heap && !to->len) {
        pass_heap(to, from);
        return 0;
    }
    weir_buf *first = chain_first(from), *piece = first;
    int error = chain_prepare(to, all ? from->tail - from->head : count_pieces(first, 0, n), n);
    if (error)
        return error;
    from->len -= n;
    advance_front(from, n);
    for (; n && n >= piece->len; piece++) {
        n -= piece->len;
        chain_push(to, piece);
    }
    from->head += (size_t)(piece - first);
    if (n) {
        push_slice(to, piece, 0, n);
        piece->data += n;
        piece->len -= n;
    }
    weir__chain_fit(from);
    return 0;
}

void weir__chain_gather(struct byte_chain *chain, size_t n, weir_buf to) {
    weir_buf old = *chain_first(chain);
    if (to.data != old.data)
        memmove(to.data, old.data, old.len);
    size_t missing = n - old.len;
    copy_out(chain_first(chain) + 1, 0, to.data + old.len, missing);
    /* Set the first piece aside, drop what it has gained, and put the whole in its place. */
    chain->head++;
    drop_bytes(chain, missing);
    if (chain->heap && chain->head < chain->tail)
        chain_index(chain)[chain->head] = chain->front + n;
    chain_pieces(chain)[--chain->head] = (weir_buf){to.data, n, to.private_};
    chain->len += missing;
    weir__chain_fit(chain);
    if (old.private_ != to.private_)
        block_release(block_of(&old));
}
