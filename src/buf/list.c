/* Where a chain's list of pieces lies, and who pays for it. chain.h has its layout. */
#include "chain.h"

#define LIST_ENTRY (sizeof(weir_buf) + sizeof(size_t)) /* a piece, and its place in the index */
#define LIST_FIRST_FREE 32   /* pieces: a kilobyte, which allocators keep at hand */
#define LIST_FIRST_CHARGED 8 /* pieces: what a small guarantee can pay for */
#define LIST_MOST_SLACK 8    /* a list shrinks once it is this many times too long */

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

/* Moves the pieces to a new list, or with NULL to the chain itself, and frees the old one. */
static void replace_list(struct byte_chain *chain, weir_buf *heap, size_t capacity,
                         struct block *block) {
    weir_buf *old = chain->heap;
    struct block *old_block = old ? chain->list_block : NULL;
    move_pieces(chain, heap, capacity, 0);
    if (heap)
        chain->list_block = block;
    if (old_block) {
        block_release(old_block);
    } else if (old) {
        int saved = errno; /* free() may change it */
        free(old);
        errno = saved;
    }
}

static int take_free_list(struct byte_chain *chain, size_t capacity) {
    weir_buf *heap =
        capacity <= SIZE_MAX / LIST_ENTRY ? allocate_quietly(capacity * LIST_ENTRY) : NULL;
    if (!heap)
        return ENOMEM;
    replace_list(chain, heap, capacity, NULL);
    return 0;
}

/* `payer` is NULL for the budget alone. A class that is far too large would waste its limit. */
static int take_charged_list(struct byte_chain *chain, weir_account *payer, size_t capacity) {
    if (capacity > PTRDIFF_MAX / 2 / LIST_ENTRY)
        return ENOMEM;
    weir_bufpool *pool = chain->pool;
    size_t size = capacity * LIST_ENTRY;
    weir_buf buf;
    struct size_class *cls = size <= pool->largest->size ? class_holding(pool, size) : NULL;
    int error = weir__chain_acquire_if_open(chain, payer, cls && cls->cost <= 2 * size ? cls : NULL,
                                            size, &buf);
    if (!error)
        replace_list(chain, (weir_buf *)(void *)buf.data,
                     (size_t)(block_of(&buf)->end - buf.data) / LIST_ENTRY, block_of(&buf));
    return error;
}

/* A charged list stays until the chain can do without one, since taking bytes out never acquires.
 */
void weir__chain_shrink(struct byte_chain *chain) {
    size_t count = chain->tail - chain->head;
    size_t enough = max_size(count, LIST_FIRST_FREE);
    if (count <= (chain->list_block ? CHAIN_INLINE_PIECES / 2 : 0))
        replace_list(chain, NULL, 0, NULL);
    else if (enough < chain->heap_capacity / LIST_MOST_SLACK && !chain->list_block)
        take_free_list(chain, 2 * enough); /* if that fails, the long list will do */
}

/* Makes room by moving the pieces to the front, if that leaves as much room as there are pieces. So
 * each is moved O(1) times. */
static bool slide_pieces(struct byte_chain *chain, size_t pieces) {
    size_t needed = chain->tail - chain->head + pieces;
    if (needed > (chain->heap ? chain->heap_capacity / 2 : CHAIN_INLINE_PIECES))
        return false;
    move_pieces(chain, chain->heap, chain_capacity(chain), 0);
    return true;
}

static bool is_mostly_shared(struct byte_chain *chain) {
    size_t shared = 0;
    for (size_t i = chain->head; i < chain->tail; i++)
        shared += !refs_sole(&block_of(&chain_pieces(chain)[i])->refs);
    return shared > max_size((chain->tail - chain->head) / 2, LIST_FIRST_FREE / 2);
}

/* These callers cannot be refused. Yet slices that are appended to many chains add up as shares do,
 * so their list is charged wherever it fits, and that stops whoever makes the bytes. */
int weir__chain_extend(struct byte_chain *chain, size_t pieces) {
    if (slide_pieces(chain, pieces))
        return 0;
    size_t capacity = 2 * (chain->tail - chain->head) + pieces;
    if (chain->heap && chain->pool && is_mostly_shared(chain) &&
        (!take_charged_list(chain, chain->account, capacity) ||
         (chain->account && !take_charged_list(chain, NULL, capacity))))
        return 0;
    return take_free_list(chain, max_size(capacity, LIST_FIRST_FREE));
}

int weir__chain_extend_charged(struct byte_chain *chain, size_t pieces) {
    size_t count = chain->tail - chain->head;
    if (count + pieces <= CHAIN_INLINE_PIECES) {
        replace_list(chain, NULL, 0, NULL);
        return 0;
    }
    if (chain->heap && list_is_charged(chain) && slide_pieces(chain, pieces))
        return 0;
    size_t capacity = max_size(count + max_size(count, pieces), LIST_FIRST_CHARGED);
    return take_charged_list(chain, chain->account, capacity);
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
