/* Buffers: acquiring, slicing, growing and releasing references to blocks. */
#include "buffer.h"

#include "../os/os.h"
#include <errno.h>
#include <stdio.h>

/* `out` already has its length. */
static ALWAYS_INLINE int hand_out_block(struct block *block, weir_buf *out) {
    refs_set(&block->refs, 1);
    out->data = block->data;
    out->private_ = block;
    return 0;
}

static int refuse_buf(int error, weir_buf *out) {
    *out = (weir_buf){NULL, 0, NULL};
    return error;
}

/* Finishes an acquire of `out->len` bytes, or unless `whole`, of as many as the budget allows.
 * `block` is what the caches gave: perhaps nothing, or a descriptor that is yet to be built. */
static NOINLINE int finish_acquire(weir_bufpool *pool, weir_buf *out, struct block *block,
                                   bool whole, int64_t timeout_ns) {
    if (!block || !block->data) {
        struct size_class *cls = class_holding(pool, out->len);
        weir_release(cls->blocks, block);
        int error = weir__budget_take(pool, cls, whole ? cls : pool->classes, timeout_ns, &block);
        if (error)
            return refuse_buf(error, out);
        out->len = min_size(out->len, block->cls->size);
    }
    if (load_relaxed(&pool->mode) & BUFPOOL_WATCHED)
        weir__annotate_reveal(block->start, block->cls->cost);
    return hand_out_block(block, out);
}

static NOINLINE int acquire_buf_slowly(weir_bufpool *pool, size_t size, weir_buf *out, bool whole,
                                       int64_t timeout_ns) {
    if (size > pool->largest->size)
        return refuse_buf(EMSGSIZE, out);
    out->len = size;
    bool open = !(load_relaxed(&pool->mode) & (BUFPOOL_TIGHT | BUFPOOL_SHUT));
    struct block *block = open ? weir_acquire(class_holding(pool, size)->blocks) : NULL;
    return finish_acquire(pool, out, block, whole, timeout_ns);
}

static ALWAYS_INLINE int acquire_buf(weir_bufpool *pool, size_t size, weir_buf *out, bool whole,
                                     int64_t timeout_ns) {
    if (!likely(size < load_relaxed(&pool->quick_below)))
        return acquire_buf_slowly(pool, size, out, whole, timeout_ns);
    out->len = size;
    struct block *block = weir_acquire(class_from(pool, size, size)->blocks);
    if (!likely(block && block->data))
        return finish_acquire(pool, out, block, whole, timeout_ns);
    return hand_out_block(block, out);
}

int weir_buf_acquire(weir_bufpool *pool, size_t size, weir_buf *out) {
    return acquire_buf(pool, size, out, true, 0);
}

int weir__buf_acquire_some(weir_bufpool *pool, size_t size, weir_buf *out) {
    if (!pool)
        return refuse_buf(EINVAL, out);
    return acquire_buf(pool, min_size(size, pool->largest->size), out, false, 0);
}

int weir_buf_acquire_timed(weir_bufpool *pool, size_t size, int64_t timeout_ns, weir_buf *out) {
    return acquire_buf(pool, size, out, true, timeout_ns);
}

/* Says so once: a program that does this may do it millions of times. */
static void report_stale_buf(const struct block *block) {
    static _Atomic uint32_t reports;
    if (load_relaxed(&reports) || add_relaxed(&reports, 1))
        return;
    struct os_caller caller = weir__os_enter_hook();
    /* A trim may have zeroed the descriptor since. */
    fprintf(stderr, "weir: %s: a buffer was released twice, through a copy of its weir_buf\n",
            block->pool ? block->pool->name : "a buffer pool");
    weir__os_leave_hook(caller);
}

void weir__block_release_slowly(struct block *block) {
    if (!refs_any(&block->refs)) {
        report_stale_buf(block);
        return;
    }
    weir_bufpool *pool = block->pool;
    uint32_t mode = load_relaxed(&pool->mode);
    if (mode & BUFPOOL_WATCHED)
        weir__annotate_happens_before(block);
    if (!refs_drop(&block->refs))
        return;
    if (mode & BUFPOOL_WATCHED)
        weir__annotate_happens_after(block);
    if (mode & BUFPOOL_WIPE)
        memset(block->start, 0, block->cls->cost);
    if (mode & BUFPOOL_WATCHED) {
        weir__annotate_happens_before(block); /* the wipe, before unbuild_block() */
        weir__annotate_hide(block->start - block->cls->lead, block->cls->lead + block->cls->cost);
    }
    if (mode & BUFPOOL_TIGHT)
        weir__budget_give(pool, block);
    else
        budget_cache(pool, block, mode & BUFPOOL_FENCED);
}

void weir_buf_release(weir_buf *buf) {
    if (!likely(buf))
        return;
    struct block *block = block_of(buf);
    *buf = (weir_buf){NULL, 0, NULL};
    if (likely(block))
        block_release(block);
}

int weir_buf_slice(const weir_buf *buf, size_t offset, size_t len, weir_buf *out) {
    if (!likely(buf_is_sound(buf) && offset <= buf->len && len <= buf->len - offset))
        return EINVAL;
    struct block *block = block_of(buf);
    unsigned char *data = buf->data + offset;
    if (likely(out != buf))
        refs_add(&block->refs);
    *out = (weir_buf){data, len, block};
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
