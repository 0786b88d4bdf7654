/* Where a chain's long list of pieces lies, and who pays for it. list.h has its layout.
 *
 * If most pieces have a block to themselves, the list is small beside blocks that are charged
 * already. It then comes from malloc(), and nobody pays. But any number of pieces can refer to one
 * block, so a list of shared pieces could grow while no block was acquired. Such a list lies in a
 * block itself, which is charged like any other. If there is too little room for that block:
 *
 *   - A share is refused.
 *   - An append, a wrap, a commit or a move may not be refused. Its list is charged past the
 *     account's limit, so that the account's next request is refused instead. That stops the peer
 *     whose requests made the list grow. The budget itself is never passed, so if that has no room
 *     the list counts against the limit alone.
 *   - Otherwise the list is charged to the budget alone, or failing that to nobody. */
#include "list.h"

#include "../budget/space.h"
#include "outside.h"

#define LIST_ENTRY (sizeof(weir_buf) + sizeof(size_t)) /* a piece, and its place in the index */
#define LIST_FIRST_FREE 32   /* pieces: a kilobyte, which allocators keep at hand */
#define LIST_FIRST_CHARGED 8 /* pieces: what a small guarantee can pay for */
#define LIST_MOST_SLACK 8    /* a list shrinks once it is this many times too long */

int weir__chain_acquire_if_open(struct byte_chain *chain, struct claim *claim, weir_buf *out) {
    weir_bufpool *pool = chain->pool;
    if (!claim->account)
        return claim->cls ? weir_buf_acquire(pool, claim->cls->size, out)
                          : weir__acquire_large(pool, NULL, claim->cost, out);
    int error = weir__space_claim_if_open(&pool->budget, claim, chain->account_mark);
    if (error)
        return error;
    if (!claim->cls)
        return weir__allocate_large(pool, claim->account, claim->cost, out);
    ((struct block *)claim->block)->account = claim->account;
    return hand_out_any_block(claim->block, claim->cls->size, out);
}

/* Moves the pieces to index `head` of a list, which may be the one that they are in, and writes its
 * index. A `long_list` of NULL is the chain itself. */
static void move_pieces(struct byte_chain *chain, weir_buf *long_list, size_t capacity,
                        size_t head) {
    size_t count = chain_count(chain);
    memmove((long_list ? long_list : chain->few) + head, chain_first(chain),
            count * sizeof *long_list);
    chain->long_list = long_list;
    chain->head = head;
    chain->tail = head + count;
    if (!long_list)
        return;
    chain->list.capacity = capacity;
    chain->list.front = 0;
    for (size_t i = head, position = 0; i < chain->tail; position += long_list[i++].len)
        chain_index(chain)[i] = position;
}

/* Moves the pieces to a new list, or with NULL to the chain itself, and frees the old one. */
static void replace_list(struct byte_chain *chain, weir_buf *long_list, size_t capacity,
                         struct block *block) {
    weir_buf *old = chain->long_list;
    struct block *old_block = old ? chain->list.block : NULL;
    move_pieces(chain, long_list, capacity, 0);
    if (long_list) {
        chain->list.block = block;
        chain->list.may_overdraw = old && chain->list.may_overdraw;
    }
    if (old_block)
        block_release(old_block);
    else if (old)
        free_quietly(old);
}

static int take_free_list(struct byte_chain *chain, size_t capacity) {
    weir_buf *long_list =
        capacity <= SIZE_MAX / LIST_ENTRY ? allocate_quietly(capacity * LIST_ENTRY) : NULL;
    if (!long_list)
        return ENOMEM;
    replace_list(chain, long_list, capacity, NULL);
    return 0;
}

/* `payer` is the chain's account, or NULL for the budget alone. */
static int take_charged_list(struct byte_chain *chain, size_t capacity, weir_account *payer,
                             bool overdraws) {
    if (capacity > PTRDIFF_MAX / 2 / LIST_ENTRY)
        return ENOMEM;
    weir_bufpool *pool = chain->pool;
    size_t size = capacity * LIST_ENTRY;
    struct size_class *cls = size <= pool->largest->size ? class_holding(pool, size) : NULL;
    if (cls && cls->cost > 2 * size)
        cls = NULL; /* a class that is far too large would waste the payer's limit */
    struct claim claim = {.account = payer,
                          .cost = cls ? cls->cost : size,
                          .cls = cls,
                          .least = cls,
                          .overdraws = overdraws};
    weir_buf buf;
    int error = weir__chain_acquire_if_open(chain, &claim, &buf);
    if (error && overdraws)
        error = weir__acquire_unbudgeted(pool, payer, chain->account_mark, size, &buf);
    if (!error)
        replace_list(chain, (weir_buf *)(void *)buf.data, buf.len / LIST_ENTRY, block_of(&buf));
    return error;
}

/* Whether the list is worth charging. One with only a few shared pieces never is. */
static bool is_mostly_shared(struct byte_chain *chain) {
    size_t shared = 0;
    for (size_t i = chain->head; i < chain->tail; i++)
        shared += !refs_sole(&block_of(&chain_pieces(chain)[i])->refs);
    return shared > max_size(chain_count(chain), LIST_FIRST_FREE) / 2;
}

/* For a call that may not fail for want of room. */
static int take_any_list(struct byte_chain *chain, size_t capacity) {
    if (chain->long_list && chain->pool && is_mostly_shared(chain)) {
        weir_account *account = chain->account;
        if (account && !take_charged_list(chain, capacity, account, chain->list.may_overdraw))
            return 0;
        if (!take_charged_list(chain, capacity, NULL, false))
            return 0;
    }
    return take_free_list(chain, max_size(capacity, LIST_FIRST_FREE));
}

/* Makes room for more pieces by moving those that there are to the front, if that leaves half of a
 * long list unused. So each piece is moved O(1) times. */
static bool slide_pieces(struct byte_chain *chain, size_t pieces) {
    size_t needed = chain_count(chain) + pieces;
    if (needed > (chain->long_list ? chain->list.capacity / 2 : CHAIN_INLINE_PIECES))
        return false;
    move_pieces(chain, chain->long_list, chain_capacity(chain), 0);
    return true;
}

/* Just twice as long, if that will do. One piece more would take a class of four times the size. */
static size_t grown_capacity(const struct byte_chain *chain, size_t pieces) {
    return chain_count(chain) + max_size(chain_count(chain), pieces);
}

int weir__chain_extend(struct byte_chain *chain, size_t pieces) {
    return slide_pieces(chain, pieces) ? 0 : take_any_list(chain, grown_capacity(chain, pieces));
}

/* The pieces end up in the chain itself or in a list that its account pays for, or this fails. */
int weir__chain_extend_charged(struct byte_chain *chain, size_t pieces) {
    size_t count = chain_count(chain);
    if (count + pieces <= CHAIN_INLINE_PIECES) {
        replace_list(chain, NULL, 0, NULL);
        return 0;
    }
    if (chain->long_list && list_is_charged(chain) && slide_pieces(chain, pieces))
        return 0;
    size_t capacity = max_size(grown_capacity(chain, pieces), LIST_FIRST_CHARGED);
    return take_charged_list(chain, capacity, chain->account, false);
}

/* If a shorter list is not to be had, the long one will do. */
void weir__chain_shrink(struct byte_chain *chain) {
    size_t count = chain_count(chain), most_used = chain->list.capacity / LIST_MOST_SLACK;
    if (count <= (chain->list.block ? CHAIN_INLINE_PIECES / 2 : 0)) {
        replace_list(chain, NULL, 0, NULL);
    } else if (count >= most_used) {
        return;
    } else if (!chain->list.block) {
        if (most_used > LIST_FIRST_FREE)
            take_free_list(chain, 2 * max_size(count, LIST_FIRST_FREE));
    } else if (chain->list.may_overdraw) {
        /* Or a few pieces that wait for more input could keep the account past its limit. */
        take_any_list(chain, 2 * count);
    }
}

int weir__chain_push_front(struct byte_chain *chain, const weir_buf *piece) {
    if (!chain->head) {
        int error = weir__chain_extend(chain, 1);
        if (error)
            return error;
        /* To the middle, so that either end can grow for a while. */
        size_t capacity = chain_capacity(chain);
        move_pieces(chain, chain->long_list, capacity, (capacity - chain->tail + 1) / 2);
    }
    if (chain->long_list) {
        chain_index(chain)[chain->head] = chain->list.front;
        chain->list.front -= piece->len;
    }
    chain_pieces(chain)[--chain->head] = *piece;
    chain->len += piece->len;
    return 0;
}

/* The byte is not in the first piece. */
const weir_buf *weir__chain_seek(struct byte_chain *chain, size_t *offset) {
    if (!chain->long_list) {
        const weir_buf *piece = chain_first(chain);
        for (; *offset >= piece->len; piece++)
            *offset -= piece->len;
        return piece;
    }
    const size_t *positions = chain_index(chain);
    size_t low = chain->head + 1, high = chain->tail;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (positions[middle] - chain->list.front <= *offset)
            low = middle;
        else
            high = middle;
    }
    *offset -= positions[low] - chain->list.front;
    return &chain->long_list[low];
}
