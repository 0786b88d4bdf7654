/* One connection of the simulation. On ENOBUFS it asks to be told, and its `ready` only wakes it.
 */
#include "simulation.h"

static char zeros[MIB];

size_t cost_of(enum style style, size_t size) {
    size_t last = SMALLEST, whole = (size - 1) / LARGEST * LARGEST;
    while (whole + last < size)
        last *= 4;
    return style == CHARGE || world.heap ? size : whole + last;
}

static void wake(weir_waiter *waiter, void *object, int error) {
    struct peer *peer = waiter->context;
    EXPECT(!object && !error && peer->waiting, "an answer of %d", error);
    peer->waiting = false;
    peer->told = true;
    peer->away_until = world.tick + 1;
    peer->passed.frames += peer->tenant->had.frames - peer->asked_at.frames;
    peer->passed.bytes += peer->tenant->had.bytes - peer->asked_at.bytes;
    world.wakes++;
}

static void init_chain(struct peer *peer, weir_chain *chain) {
    if (peer->account)
        weir_chain_init_account(chain, peer->account);
    else
        weir_chain_init(chain, world.pool);
}

void peer_start(struct peer *peer) {
    peer->waiter = (weir_waiter){.ready = wake, .context = peer};
    if (world.form >= ACCOUNTS)
        CHECK((peer->account = weir_account_open(world.pool, &peer->config)));
    for (size_t i = 0; world.pool && i <= MOST_IN_FLIGHT; i++)
        init_chain(peer, i ? &peer->flight[i - 1].chain : &peer->input);
}

static void send_frame(struct peer *peer, struct frame *frame) {
    weir_buf_release(&frame->buf);
    if (world.heap)
        CHECK_EQ(weir_free(world.heap, frame->memory), 0);
    else
        weir_chain_consume(&frame->chain, frame->chain.len);
    if (frame->charged)
        CHECK_EQ(weir_account_uncharge(peer->account, frame->charged), 0);
    frame->memory = NULL;
    frame->charged = 0;
}

void peer_stop(struct peer *peer) {
    for (size_t i = 0; i < MOST_IN_FLIGHT; i++)
        send_frame(peer, &peer->flight[i]);
    weir_chain_clear(&peer->input);
    weir_account_close(peer->account);
}

static size_t unused_guarantee(const struct peer *peer) {
    weir_account_stats stats = {0};
    if (peer->config.guaranteed)
        weir_account_get_stats(peer->account, &stats);
    return stats.guaranteed > stats.bytes_in_use ? stats.guaranteed - stats.bytes_in_use : 0;
}

static int gained(int error) {
    world.gains += !error;
    return error;
}

static int take_block(struct peer *peer, size_t size, struct frame *frame) {
    return gained(world.heap      ? weir_alloc_timed(world.heap, size, 0, &frame->memory)
                  : peer->account ? weir_account_acquire(peer->account, size, &frame->buf)
                                  : weir_buf_acquire(world.pool, size, &frame->buf));
}

/* These return ENOBUFS with the size to ask for in `*wanted`, or 0 once the frame is whole. */

static int take_two_blocks(struct peer *peer, struct frame *frame, size_t *wanted) {
    int error = peer->has_first ? 0 : take_block(peer, peer->size, frame);
    if (error)
        return error;
    struct frame more = {0};
    error = take_block(peer, *wanted = SMALLEST, &more);
    send_frame(peer, &more);
    peer->has_first = error;
    return error;
}

/* It looks at what space is at hand before it asks for more, and gives that back unused. */
static int read_part(struct peer *peer, size_t *wanted) {
    size_t left = peer->size - peer->input.len;
    weir_buf room;
    int error = weir_chain_reserve(&peer->input, *wanted = 1, &room);
    if (!error && room.len < left && !draw(4)) {
        weir_buf_release(&room);
        error = weir_chain_reserve(&peer->input, *wanted = left, &room);
    }
    if (!error) {
        size_t n = 1 + draw(left < room.len ? left : room.len);
        memset(room.data, 0, n);
        CHECK_EQ(weir_chain_commit(&peer->input, &room, n), 0);
    }
    return gained(error);
}

static int read_stream(struct peer *peer, struct frame *frame, size_t *wanted) {
    int error = 0;
    const void *whole;
    while (!error && peer->input.len < peer->size)
        error = read_part(peer, wanted);
    if (error || (error = weir_chain_pullup(&peer->input, *wanted = peer->size, &whole)))
        return error;
    if (draw(2) && !weir_chain_share(&frame->chain, &peer->input, 0, peer->size))
        weir_chain_consume(&peer->input, peer->size);
    else
        CHECK_EQ(weir_chain_move(&frame->chain, &peer->input, peer->size), 0);
    return 0;
}

static int take_frame(struct peer *peer, struct frame *frame, size_t *wanted) {
    *wanted = peer->size;
    switch (peer->style) {
    case TWO_BLOCKS:
        return take_two_blocks(peer, frame, wanted);
    case STREAM:
        return read_stream(peer, frame, wanted);
    case ADD:
        return gained(weir_chain_add(&frame->chain, zeros, peer->size));
    case CHARGE: {
        int error = gained(weir_account_charge(peer->account, peer->size));
        frame->charged = error ? 0 : peer->size;
        return error;
    }
    default:
        return take_block(peer, peer->size, frame);
    }
}

/* False if there is room now. */
static bool ask(struct peer *peer, size_t size) {
    peer->waiting = true;
    peer->asked_at = peer->tenant->had;
    int error = world.heap      ? weir_heap_notify(world.heap, size, &peer->waiter)
                : peer->account ? weir_account_notify(peer->account, size, &peer->waiter)
                                : weir_bufpool_notify(world.pool, size, &peer->waiter);
    EXPECT(!error || error == EINPROGRESS, "a notify gave %d", error);
    peer->waiting &= error != 0;
    return error;
}

/* False if it has to wait. */
static bool read_frame(struct peer *peer) {
    struct frame *frame = &peer->flight[(peer->first + peer->count) % MOST_IN_FLIGHT];
    bool is_sure = cost_of(peer->style, peer->size) <= unused_guarantee(peer);
    size_t wanted;
    peer->begun = true;
    uint64_t gains = world.gains;
    for (int error, tries = 0; (error = take_frame(peer, frame, &wanted)); gains = world.gains) {
        tries = world.gains > gains ? 0 : tries + 1;
        EXPECT(error == ENOBUFS, "a frame gave %d", error);
        EXPECT(peer->style == STREAM ? peer->count
                                     : cost_of(peer->style, wanted) > unused_guarantee(peer),
               "peer %td cannot use its guarantee", peer - world.peers);
        EXPECT(tries <= 3, "peer %td spins", peer - world.peers);
        if (ask(peer, wanted))
            return false;
    }
    peer->begun = false;
    peer->count++;
    peer->frames++;
    peer->tenant->had.frames += !is_sure;
    peer->tenant->had.bytes += is_sure ? 0 : cost_of(peer->style, peer->size);
    frame->sent_at = world.tick + 1 + draw(peer->linger);
    return true;
}

/* It says so in one of the ways that the manual gives, or not at all. */
static void pass_turn(struct peer *peer) {
    if (world.silent_to_go && draw(2)) {
        world.silent_to_go--;
    } else if (peer->account && draw(2)) {
        peer_stop(peer);
        peer_start(peer);
    } else {
        CHECK(!weir_waiter_cancel(&peer->waiter));
    }
    peer->begun = false;
    peer->away_until = world.tick + draw(200);
}

static bool wants_more(const struct peer *peer) {
    return !peer->waiting && peer->count < peer->window && (peer->begun || !world.closing);
}

bool peer_run(struct peer *peer) {
    bool sends = peer->health != STALLED;
    if (world.tick % peer->pace == 0) {
        for (; sends && peer->count && peer->flight[peer->first].sent_at <= world.tick;
             peer->count--) {
            send_frame(peer, &peer->flight[peer->first]);
            peer->first = (peer->first + 1) % MOST_IN_FLIGHT;
        }
        bool told = peer->told && world.tick >= peer->away_until;
        peer->told &= !told;
        if (told && peer->health == FICKLE && (world.closing || draw(2)))
            pass_turn(peer);
        while (world.tick >= peer->away_until && wants_more(peer) && read_frame(peer))
            continue;
    }
    return wants_more(peer) || (sends && peer->count);
}
