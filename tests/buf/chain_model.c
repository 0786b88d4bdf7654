/* Every call goes to a chain and to an array, and after each one all the chains must match. So a
 * write to bytes that another chain shares is caught, as is a failed call that changed something.
 */
#include "chain_model.h"

#include "buffers.h"
#include "input.h"
#include <weir/account.h>

#define MOST_BYTES 8192 /* in one chain */
#define MOST_ADDED 1500 /* by one call */
#define PIECE_COST 32

struct twin {
    weir_chain chain;
    unsigned char bytes[MOST_BYTES];
    size_t len;
    weir_buf room;                     /* reserved, and not yet committed */
    unsigned char pending[MOST_ADDED]; /* what has been written there */
    size_t pending_len;
};

/* Outside memory, with a copy to show that no chain wrote to it or around it. */
struct loan {
    size_t *outstanding;
    size_t size;
    unsigned char bytes[]; /* `size` twice over */
};

struct model {
    struct input input;
    weir_bufpool *pool;
    weir_account *account; /* NULL, or what pays for every block */
    size_t limit;          /* its limit, or 0 */
    size_t budget, smallest_cost, largest_size, largest_cost;
    struct twin twins[3];
    int pipe[2];
    uint64_t seed;
    size_t loans; /* not yet released */
    unsigned char fresh[MOST_ADDED];
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t choose(struct model *model, size_t bound) {
    return input_below(&model->input, bound);
}

/* Usually up to `limit`, and often tiny or right at it; now and then far out of range. */
static size_t choose_size(struct model *model, size_t limit) {
    switch (choose(model, 8)) {
    case 0:
        return input_hostile_size(&model->input);
    case 1:
        return limit + choose(model, 2);
    case 2:
    case 3:
        return choose(model, smaller(limit, 8) + 1);
    default:
        return choose(model, limit + 1);
    }
}

/* Fills `fresh` with as many new bytes as it returns, which the twin has room for. */
static size_t choose_bytes(struct model *model, const struct twin *twin) {
    size_t limit = smaller(MOST_ADDED, MOST_BYTES - twin->len);
    size_t n = choose_size(model, limit) % (limit + 1);
    input_from_seed(model->fresh, n, ++model->seed);
    /* A small alphabet makes lines, and near misses for a search. */
    size_t letters = choose(model, 3) * 6;
    for (size_t i = 0; letters && i < n; i++)
        model->fresh[i] = (unsigned char)"ab\r\0a\nabaabb"[model->fresh[i] % letters];
    return n;
}

static void push(struct twin *twin, const unsigned char *bytes, size_t n) {
    memmove(twin->bytes + twin->len, bytes, n);
    twin->len += n;
}

static void pop(struct twin *twin, size_t n) {
    twin->len -= n;
    memmove(twin->bytes, twin->bytes + n, twin->len);
}

static uint64_t account_use(const struct model *model) {
    weir_account_stats stats;
    weir_account_get_stats(model->account, &stats);
    return stats.bytes_in_use;
}

/* ENOBUFS is right only if less than `cost` is free, of the limit that is said to be met. */
static void check_shortage(struct model *model, int error, size_t cost) {
    CHECK_EQ(error, ENOBUFS);
    if (model->account && weir_account_refused_by(model->account))
        CHECK(model->limit && account_use(model) + cost > model->limit);
    else
        CHECK(model->budget && model->budget - bytes_of(model->pool).bytes_in_use < cost);
}

static void do_append(struct model *model, struct twin *to) {
    size_t n = choose_bytes(model, to);
    weir_buf buf;
    int error = model->account ? weir_account_acquire(model->account, n, &buf)
                               : weir_buf_acquire(model->pool, n, &buf);
    if (n > model->largest_size) {
        CHECK_EQ(error, EMSGSIZE);
    } else if (error) {
        check_shortage(model, error, model->largest_cost);
    } else {
        memcpy(buf.data, model->fresh, n);
        size_t offset = choose_size(model, n), len = choose_size(model, n);
        bool within = offset <= n && len <= n - offset;
        CHECK_EQ(weir_buf_slice(&buf, offset, len, &buf), within ? 0 : EINVAL);
        push(to, model->fresh + (within ? offset : 0), within ? len : n);
        CHECK_EQ(weir_chain_append(&to->chain, &buf), 0);
        CHECK(!buf.data && !buf.len);
    }
}

static size_t count_pieces(const struct twin *twin) {
    static struct iovec vector[MOST_BYTES];
    return weir_chain_iovec(&twin->chain, vector, LENGTH(vector));
}

/* Checks a call that copies `n` bytes in, given what was in use before. True if it did. A failure
 * keeps no block, but may have replaced a list of shared pieces. */
static bool copied(struct model *model, const struct twin *to, int error, size_t n,
                   uint64_t in_use) {
    if (error && (count_pieces(to) <= 2 || bytes_of(model->pool).bytes_in_use == in_use)) {
        check_shortage(model, error, (n / model->largest_size + 3) * model->largest_cost);
        CHECK_EQ(bytes_of(model->pool).bytes_in_use, in_use);
    }
    CHECK(!error || error == ENOBUFS);
    return !error;
}

static void do_add(struct model *model, struct twin *to) {
    size_t n = choose_bytes(model, to);
    uint64_t in_use = bytes_of(model->pool).bytes_in_use;
    if (copied(model, to, weir_chain_add(&to->chain, model->fresh, n), n, in_use))
        push(to, model->fresh, n);
}

static void do_prepend(struct model *model, struct twin *to) {
    size_t n = choose_bytes(model, to);
    uint64_t in_use = bytes_of(model->pool).bytes_in_use;
    if (copied(model, to, weir_chain_prepend(&to->chain, model->fresh, n), n, in_use)) {
        memmove(to->bytes + n, to->bytes, to->len);
        memcpy(to->bytes, model->fresh, n);
        to->len += n;
    }
}

static void do_printf(struct model *model, struct twin *to) {
    char text[MOST_ADDED + 32];
    int width = (int)choose_bytes(model, to), number = (int)choose(model, 1000);
    size_t n = (size_t)snprintf(text, sizeof text, "%*d%c\r\n", width, number, 0);
    uint64_t in_use = bytes_of(model->pool).bytes_in_use;
    if (n <= MOST_BYTES - to->len &&
        copied(model, to, weir_chain_printf(&to->chain, "%*d%c\r\n", width, number, 0), n, in_use))
        push(to, (unsigned char *)text, n);
}

static void do_overflow(struct model *model, struct twin *to) {
    size_t n = SIZE_MAX - choose(model, 2 * MOST_BYTES);
    CHECK_EQ(weir_chain_add(&to->chain, model->fresh, n), EOVERFLOW);
    CHECK_EQ(weir_chain_prepend(&to->chain, model->fresh, n), EOVERFLOW);
    CHECK_EQ(weir_chain_wrap(&to->chain, model->fresh, n, free, model), EOVERFLOW);
    CHECK_EQ(weir_chain_find(&to->chain, choose_size(model, to->len), model->fresh, n), SIZE_MAX);
}

/* Writes to all of the room, which other calls may then outlive. */
static void do_reserve(struct model *model, struct twin *to) {
    size_t n = choose_size(model, model->largest_size);
    weir_buf_release(&to->room);
    to->pending_len = 0;
    int error = weir_chain_reserve(&to->chain, n, &to->room);
    if (error) {
        CHECK(!to->room.data && !to->room.len);
        if (n > model->largest_size)
            CHECK_EQ(error, n > SIZE_MAX - to->len ? EOVERFLOW : EMSGSIZE);
        else
            check_shortage(model, error, model->largest_cost);
        return;
    }
    CHECK(to->room.len && to->room.len >= n);
    memset(to->room.data, 0xee, to->room.len);
    to->pending_len = smaller(choose_bytes(model, to), to->room.len);
    memcpy(to->pending, model->fresh, to->pending_len);
    memcpy(to->room.data, model->fresh, to->pending_len);
}

/* `owner` reserved the room, and is usually `to`. */
static void do_commit(struct twin *to, struct twin *owner) {
    CHECK_EQ(weir_chain_commit(&to->chain, &owner->room, owner->room.len + 1), EINVAL);
    size_t n = smaller(owner->pending_len, MOST_BYTES - to->len);
    CHECK_EQ(weir_chain_commit(&to->chain, &owner->room, n), 0);
    CHECK(!owner->room.data && !owner->room.len);
    push(to, owner->pending, n);
    owner->pending_len = 0;
}

static void end_loan(void *context) {
    struct loan *loan = context;
    CHECK(!memcmp(loan->bytes, loan->bytes + loan->size, loan->size));
    memset(loan->bytes, 0xdd, loan->size); /* a chain that still refers to them will not match */
    --*loan->outstanding;
    free(loan);
}

static void do_wrap(struct model *model, struct twin *to) {
    size_t n = choose_bytes(model, to);
    struct loan *loan = malloc(sizeof *loan + 2 * n);
    *loan = (struct loan){&model->loans, n};
    memcpy(loan->bytes, model->fresh, n);
    memcpy(loan->bytes + n, model->fresh, n);
    model->loans++;
    CHECK_EQ(weir_chain_wrap(&to->chain, loan->bytes, n, end_loan, loan), 0);
    push(to, model->fresh, n);
}

/* Looks for some of the chain's own bytes, at times with one of them changed. */
static void do_find(struct model *model, const struct twin *in) {
    unsigned char wanted[40];
    size_t from = choose(model, in->len + 1), offset = choose_size(model, in->len);
    size_t n = choose(model, smaller(in->len - from, sizeof wanted) + 1), expected = SIZE_MAX;
    memcpy(wanted, in->bytes + from, n);
    if (n && !choose(model, 3))
        wanted[choose(model, n)] = 'b';
    for (size_t at = offset; expected == SIZE_MAX && at <= in->len - n; at++)
        if (!memcmp(in->bytes + at, wanted, n))
            expected = at;
    CHECK_EQ(weir_chain_find(&in->chain, offset, wanted, n), expected);
}

static void do_read_line(struct model *model, struct twin *from) {
    const unsigned char *end = memchr(from->bytes, '\n', from->len);
    size_t before = end ? (size_t)(end - from->bytes) : from->len;
    size_t length = before - (before && from->bytes[before - 1] == '\r');
    size_t size = choose(model, 2) ? length + choose(model, 3) : choose_size(model, 300), len = 7;
    char *line = malloc(smaller(size, length + 1)); /* exact, for ASan */
    int error = weir_chain_read_line(&from->chain, line, size, &len);
    CHECK_EQ(error, !size ? EINVAL : length >= size ? EMSGSIZE : end ? 0 : EAGAIN);
    if (!error) {
        CHECK(len == length && !memcmp(line, from->bytes, len) && !line[len]);
        pop(from, before + 1);
    }
    free(line);
}

static void do_share(struct model *model, struct twin *to, const struct twin *from) {
    size_t offset = choose_size(model, from->len), n = choose_size(model, from->len);
    bool within = offset <= from->len && n <= from->len - offset;
    if (within)
        n = smaller(n, MOST_BYTES - to->len);
    uint64_t in_use = bytes_of(model->pool).bytes_in_use;
    int error = weir_chain_share(&to->chain, &from->chain, offset, n);
    if (!within) {
        CHECK_EQ(error, EINVAL);
    } else if (error) {
        size_t pieces = count_pieces(to) + count_pieces(from);
        check_shortage(model, error, 4 * PIECE_COST * pieces);
        CHECK_EQ(bytes_of(model->pool).bytes_in_use, in_use);
    } else {
        push(to, from->bytes + offset, n);
    }
}

static void do_move(struct model *model, struct twin *to, struct twin *from) {
    size_t n = choose_size(model, from->len);
    bool valid = to != from && n <= from->len;
    if (valid)
        n = smaller(n, MOST_BYTES - to->len);
    CHECK_EQ(weir_chain_move(&to->chain, &from->chain, n), valid ? 0 : EINVAL);
    if (valid) {
        push(to, from->bytes, n);
        pop(from, n);
    }
}

static void do_peek(struct model *model, const struct twin *from) {
    unsigned char copy[MOST_BYTES];
    size_t offset = choose_size(model, from->len), n = choose_size(model, from->len);
    size_t expected = offset < from->len ? smaller(n, from->len - offset) : 0;
    CHECK_EQ(weir_chain_peek(&from->chain, offset, copy, n), expected);
    CHECK(!expected || !memcmp(copy, from->bytes + offset, expected));
}

static void do_pullup(struct model *model, struct twin *twin) {
    size_t n = choose_size(model, smaller(twin->len, model->largest_cost));
    const void *bytes;
    int error = weir_chain_pullup(&twin->chain, n, &bytes);
    if (n > twin->len)
        CHECK_EQ(error, EINVAL);
    else if (!error)
        CHECK(!n || !memcmp(bytes, twin->bytes, n));
    else if (n > model->largest_size)
        CHECK_EQ(error, EMSGSIZE);
    else
        check_shortage(model, error, model->largest_cost);
}

static void do_pullup_large(struct model *model, struct twin *twin) {
    size_t n = choose_size(model, twin->len);
    const void *bytes;
    int error = weir_chain_pullup_large(&twin->chain, n, &bytes);
    if (n > twin->len)
        CHECK_EQ(error, EINVAL);
    else if (!error)
        CHECK(!n || !memcmp(bytes, twin->bytes, n));
    else
        check_shortage(model, error, n > model->largest_size ? n : model->largest_cost);
}

static void do_consume(struct model *model, struct twin *twin) {
    size_t n = choose_size(model, twin->len);
    weir_chain_consume(&twin->chain, n);
    pop(twin, smaller(n, twin->len));
}

static void do_read(struct model *model, struct twin *to) {
    size_t sent = choose_bytes(model, to), max = choose_size(model, MOST_ADDED), n;
    CHECK_EQ(write(model->pipe[1], model->fresh, sent), sent);
    int error = weir_chain_read(&to->chain, model->pipe[0], max, &n);
    if (error == ENOBUFS)
        check_shortage(model, error, model->smallest_cost);
    else
        CHECK_EQ(error, !max ? EINVAL : !sent ? EAGAIN : 0);
    CHECK(error ? !n : n && n <= smaller(max, sent));
    push(to, model->fresh, n);
    CHECK_EQ(read(model->pipe[0], model->fresh, sent - n), sent - n);
}

static void do_write(struct model *model, struct twin *from) {
    unsigned char copy[MOST_BYTES];
    size_t n;
    CHECK_EQ(weir_chain_write(&from->chain, model->pipe[1], &n), 0);
    CHECK(n <= from->len && !n == !from->len);
    CHECK_EQ(read(model->pipe[0], copy, n), n);
    CHECK(!memcmp(copy, from->bytes, n));
    pop(from, n);
}

static void step_in_place(struct model *model, size_t call, struct twin *twin, struct twin *other) {
    if (call < 6)
        do_reserve(model, twin);
    if (call < 4 || call == 6) /* at once, or after other calls */
        do_commit(twin, twin);
    else if (call == 7)
        do_commit(twin, other);
    else if (call >= 8 && call < 12)
        do_prepend(model, twin);
    else if (call == 12)
        do_printf(model, twin);
    else if (call == 13)
        do_overflow(model, twin);
    else if (call == 14 || call == 15)
        do_wrap(model, twin);
    else if (call >= 16 && call < 20)
        do_find(model, twin);
    else if (call == 20)
        do_pullup_large(model, twin);
    else if (call > 20)
        do_read_line(model, twin);
}

static void step(struct model *model) {
    struct twin *twin = &model->twins[choose(model, LENGTH(model->twins))];
    struct twin *other = &model->twins[choose(model, LENGTH(model->twins))];
    size_t call = choose(model, 58);
    if (call < 6)
        do_append(model, twin);
    else if (call < 10)
        do_add(model, twin);
    else if (call < 15)
        do_share(model, twin, other);
    else if (call < 20)
        do_move(model, twin, other);
    else if (call < 22)
        do_peek(model, twin);
    else if (call < 25)
        do_pullup(model, twin);
    else if (call < 28)
        do_consume(model, twin);
    else if (call < 30)
        do_read(model, twin);
    else if (call < 31)
        do_write(model, twin);
    else if (call < 32)
        weir_bufpool_trim(model->pool, choose_size(model, 4096));
    else
        step_in_place(model, call - 32, twin, other);
}

static void check_twin(const struct twin *twin) {
    static struct iovec vector[MOST_BYTES + 1];
    size_t count = weir_chain_iovec(&twin->chain, vector, LENGTH(vector)), offset = 0;
    for (size_t i = 0; i < count; i++) {
        CHECK(vector[i].iov_len && vector[i].iov_len <= twin->len - offset);
        CHECK(!memcmp(vector[i].iov_base, twin->bytes + offset, vector[i].iov_len));
        offset += vector[i].iov_len;
    }
    CHECK(offset == twin->len && twin->chain.len == twin->len);
    CHECK(!twin->pending_len || !memcmp(twin->room.data, twin->pending, twin->pending_len));
}

static void create_pool(struct model *model) {
    size_t sizes[4];
    weir_bufpool_config config = {.sizes = sizes, .size_count = 1 + choose(model, LENGTH(sizes))};
    for (size_t i = 0, size = 0; i < config.size_count; i++)
        sizes[i] = size += 1 + choose(model, (size_t)32 << 2 * i);
    config.headroom = choose(model, 2) ? choose(model, 40) : 0;
    config.flags = choose(model, 2) ? WEIR_WIPE : 0;
    model->smallest_cost = config.headroom + sizes[0];
    model->largest_size = sizes[config.size_count - 1];
    model->largest_cost = config.headroom + model->largest_size;
    model->budget = config.budget =
        choose(model, 3) ? model->largest_cost + choose(model, 9000) : 0;
    model->pool = create_bufpool(&config);
    if (choose(model, 2)) {
        model->limit = choose(model, 3) ? 1 + choose(model, 9000) : 0;
        model->account =
            weir_account_open(model->pool, &(weir_account_config){.limit = model->limit});
        CHECK(model->account);
    }
}

void chain_model_run(const uint8_t *data, size_t size) {
    struct model model = {.input = {data, size}};
    create_pool(&model);
    CHECK(!pipe2(model.pipe, O_NONBLOCK));
    for (size_t i = 0; i < LENGTH(model.twins); i++) {
        if (model.account)
            weir_chain_init_account(&model.twins[i].chain, model.account);
        else
            weir_chain_init(&model.twins[i].chain, model.pool);
    }
    size_t longest = 0; /* only a long list may pass the limit, or count in only one place */
    while (model.input.left) {
        step(&model);
        for (size_t i = 0; i < LENGTH(model.twins); i++) {
            check_twin(&model.twins[i]);
            size_t pieces = count_pieces(&model.twins[i]);
            longest = pieces > longest ? pieces : longest;
        }
        CHECK(!model.budget || bytes_of(model.pool).bytes_built <= model.budget);
        CHECK(!model.budget || bytes_of(model.pool).bytes_in_use <= model.budget);
        uint64_t in_use = bytes_of(model.pool).bytes_in_use;
        uint64_t lists = longest > 16 ? 8 * PIECE_COST * LENGTH(model.twins) * longest : 0;
        CHECK(!model.account || in_use <= account_use(&model) + (model.limit ? lists : 0));
        CHECK(!model.account || account_use(&model) <= in_use + (model.budget ? lists : 0));
        CHECK(!model.limit || account_use(&model) <= model.limit + lists);
    }
    for (size_t i = 0; i < LENGTH(model.twins); i++) {
        weir_chain_clear(&model.twins[i].chain);
        weir_buf_release(&model.twins[i].room);
    }
    CHECK_EQ(model.loans, 0);
    weir_account_close(model.account);
    CHECK(!model.budget || room_for(model.pool, 1) == model.budget / model.smallest_cost);
    destroy_bufpool(model.pool);
    close(model.pipe[0]);
    close(model.pipe[1]);
}
