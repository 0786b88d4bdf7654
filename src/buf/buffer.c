/* Buffers: acquiring, slicing, growing and releasing references to blocks. */
#include "buffer.h"

#include "../budget/space.h"
#include "outside.h"
#include <errno.h>

/* Acquires `size` bytes, or unless `whole`, as many as the budget allows. */
static NOINLINE int acquire_buf_slowly(weir_bufpool *pool, size_t size, weir_buf *out, bool whole,
                                       int64_t timeout_ns) {
    bool more_follows = size > pool->largest->size;
    if (more_follows && whole)
        return refuse_buf(EMSGSIZE, out);
    struct size_class *cls = class_holding(pool, min_size(size, pool->largest->size));
    void *taken = size < pool->quick_below ? NULL : class_take_free(cls);
    if (taken)
        return hand_out_any_block(taken, size, out);
    struct claim claim = {.cost = cls->cost,
                          .cls = cls,
                          .least = whole ? cls : pool->classes,
                          .more_follows = more_follows,
                          .timeout_ns = timeout_ns};
    int error = weir__claim(&pool->budget, &claim);
    return error ? refuse_buf(error, out) : hand_out_any_block(claim.block, size, out);
}

static ALWAYS_INLINE int acquire_buf(weir_bufpool *pool, size_t size, weir_buf *out, bool whole,
                                     int64_t timeout_ns) {
    void *block;
    if (likely(size < pool->quick_below && (block = class_take_free(class_from(pool, size, size)))))
        return hand_out_block((struct block *)block, size, out);
    return acquire_buf_slowly(pool, size, out, whole, timeout_ns);
}

NOINLINE int weir_buf_acquire(weir_bufpool *pool, size_t size, weir_buf *out) {
    return acquire_buf(pool, size, out, true, 0);
}

NOINLINE int weir__buf_acquire_some(weir_bufpool *pool, size_t size, weir_buf *out) {
    if (!pool)
        return refuse_buf(EINVAL, out);
    return acquire_buf(pool, size, out, false, 0);
}

NOINLINE int weir_buf_acquire_timed(weir_bufpool *pool, size_t size, int64_t timeout_ns,
                                    weir_buf *out) {
    return acquire_buf(pool, size, out, true, timeout_ns);
}

static void report_stale_buf(const struct block *block) {
    static const char what[] = "a buffer was released twice, through a copy of its weir_buf";
    const struct size_class *cls = block->cls;
    weir__budget_report(
        cls ? cls->budget : NULL,
        (weir_misuse){.kind = WEIR_MISUSE_NOT_IN_USE, .pointer = block->data, .count = 1}, what);
}

static NOINLINE void free_charged_block(struct block *block) {
    weir_account *account = block->account;
    struct size_class *cls = block->cls;
    block->account = NULL;
    if (!likely(account_give_back(account, cls, block)))
        weir__account_release(account, cls, block);
}

static ALWAYS_INLINE void free_block(struct block *block) {
    if (likely(!block->account))
        class_release(block->cls, block);
    else
        free_charged_block(block);
}

NOINLINE void weir__block_release_slowly(struct block *block) {
    if (block->extras & BLOCK_OUTSIDE) {
        weir__outside_release(block);
        return;
    }
    if (!refs_any(&block->refs)) {
        report_stale_buf(block);
        return;
    }
    bool watched = block->extras & BLOCK_WATCHED;
    if (watched)
        weir__annotate_happens_before(block);
    if (!block_count_down(block))
        return;
    if (watched)
        weir__annotate_happens_after(block);
    if (block->extras & BLOCK_WIPED)
        memset(block->start, 0, block->cls->cost);
    if (watched)
        weir__annotate_hide(block->start, block->cls->cost);
    free_block(block);
}

NOINLINE void weir__block_free(struct block *block) {
    free_block(block);
}

NOINLINE void weir_buf_release(weir_buf *buf) {
    if (!likely(buf))
        return;
    struct block *block = block_of(buf);
    *buf = (weir_buf){NULL, 0, NULL};
    if (likely(block) && block_drop(block))
        free_block(block);
}

int weir_buf_slice(const weir_buf *buf, size_t offset, size_t len, weir_buf *out) {
    if (!likely(buf_is_sound(buf) && offset <= buf->len && len <= buf->len - offset))
        return EINVAL;
    struct block *block = block_of(buf);
    unsigned char *data = buf->data + offset;
    if (likely(out != buf))
        refs_add(&block->refs);
    *out = (weir_buf){data, len, block};
    note_written(block, out);
    return 0;
}

size_t weir_buf_headroom(const weir_buf *buf) {
    const struct block *block = block_of(buf);
    return buf_is_sound(buf) && block_is_sole(block) ? (size_t)(buf->data - block->start) : 0;
}

size_t weir_buf_tailroom(const weir_buf *buf) {
    return buf_is_sound(buf) ? buf_room(buf) : 0;
}

static int grow_buf(weir_buf *buf, size_t front, size_t back) {
    if (!buf_is_sound(buf))
        return EINVAL;
    if (!block_is_sole(block_of(buf)))
        return EBUSY;
    if (front > weir_buf_headroom(buf) || back > buf_room(buf))
        return ENOSPC;
    buf->data -= front;
    buf->len += front + back;
    return 0;
}

int weir_buf_grow_front(weir_buf *buf, size_t n) {
    return grow_buf(buf, n, 0);
}

int weir_buf_grow_back(weir_buf *buf, size_t n) {
    return grow_buf(buf, 0, n);
}
