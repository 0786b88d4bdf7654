/* Streams: their names, their backlogs, and waking their members. */
#include "stream.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum flow { FLOWING, FULL, STARVED }; /* its own limit refused the publisher, or the budget did */

struct stream {
    const char *name; /* first, so that a pointer to a name serves as a key; it lies behind this */
    weir_account *account;
    weir_chain backlog;
    uint64_t start;  /* the position of the backlog's first byte */
    size_t at_start; /* how many subscribers are there */
    LIST_HEAD(, member) subscribers, idle;
    struct member *publisher;
    enum flow flow;
};

void streams_open(struct server *server) {
    struct streams *streams = server->streams = malloc(sizeof *streams);
    weir_account_config config = {.name = "streams"};
    weir_account *account = weir_account_open(server->buffers, &config);
    if (!streams || !account)
        err(EXIT_FAILURE, "cannot set up the streams");
    *streams = (struct streams){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .first_blocked = PTHREAD_COND_INITIALIZER,
        .account = account,
    };
}

void streams_close(struct server *server) {
    weir_account_close(server->streams->account);
    free(server->streams);
}

/* A stream exists while it has members */

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void free_stream(struct stream *stream) {
    if (stream)
        weir_account_close(stream->account);
    free(stream);
}

static struct stream *find_or_create(const struct server *server, const char *name) {
    struct streams *streams = server->streams;
    struct stream **found = tfind(&name, &streams->by_name, compare_names);
    if (found)
        return *found;
    size_t size = strlen(name) + 1;
    struct stream *stream = calloc(1, sizeof *stream + size);
    if (!stream)
        return NULL;
    stream->name = memcpy(stream + 1, name, size);
    weir_account_config share = {.parent = streams->account, .limit = server->options.budget / 4};
    stream->account = weir_account_open(server->buffers, &share);
    weir_chain_init_account(&stream->backlog, stream->account);
    if (stream->account && tsearch(stream, &streams->by_name, compare_names))
        return stream;
    free_stream(stream);
    return NULL;
}

static uint64_t end_of(const struct stream *stream) {
    return stream->start + stream->backlog.len;
}

/* For a subscriber that was at `position`, and has moved on or left. Only the last to leave the
 * start has to look for the slowest of the others. */
static void vacate(struct stream *stream, uint64_t position) {
    if (position != stream->start || --stream->at_start > 0)
        return;
    uint64_t slowest = end_of(stream);
    for (struct member *m = LIST_FIRST(&stream->subscribers); m; m = LIST_NEXT(m, link)) {
        if (m->position < slowest) {
            slowest = m->position;
            stream->at_start = 0;
        }
        stream->at_start += m->position == slowest;
    }
    weir_chain_consume(&stream->backlog, (size_t)(slowest - stream->start));
    stream->start = slowest;
    if (stream->backlog.len == 0 && stream->flow != FLOWING) /* see add_spare() */
        stream->publisher->server->wake(stream->publisher);
}

static void set_idle(struct member *member, bool idle) {
    if (idle && !member->idle)
        LIST_INSERT_HEAD(&member->stream->idle, member, idle_link);
    else if (!idle && member->idle)
        LIST_REMOVE(member, idle_link);
    member->idle = idle;
}

static void set_flow(struct streams *streams, struct stream *stream, enum flow flow) {
    streams->blocked -= stream->flow != FLOWING;
    streams->starved -= stream->flow == STARVED;
    stream->flow = flow;
    streams->starved += flow == STARVED;
    if (flow != FLOWING && streams->blocked++ == 0)
        pthread_cond_signal(&streams->first_blocked);
}

/* On any thread, and perhaps under the lock. */
static void on_room(weir_waiter *waiter, void *object, int error) {
    struct member *member = waiter->context;
    (void)object, (void)error;
    member->server->wake(member);
    /* Release: pairs with the acquire in stream_leave(), after which the member may be reused. */
    atomic_fetch_sub_explicit(&member->callbacks, 1, memory_order_release);
}

int stream_join(struct member *member, const char *name, enum role role) {
    struct streams *streams = member->server->streams;
    pthread_mutex_lock(&streams->lock);
    struct stream *stream = find_or_create(member->server, name);
    int error = !stream ? ENOMEM : role == PUBLISHER && stream->publisher ? EBUSY : 0;
    if (!error) {
        member->role = role;
        member->stream = stream;
    }
    if (!error && role == PUBLISHER) {
        stream->publisher = member;
        member->waiter = (weir_waiter){.ready = on_room, .context = member};
    } else if (!error) {
        member->position = end_of(stream);
        member->lent = 0;
        stream->at_start += member->position == stream->start;
        LIST_INSERT_HEAD(&stream->subscribers, member, link);
    }
    pthread_mutex_unlock(&streams->lock);
    return error;
}

void stream_leave(struct member *member) {
    struct streams *streams = member->server->streams;
    struct stream *stream = member->stream;
    if (!stream)
        return;
    if (member->role == PUBLISHER && weir_waiter_cancel(&member->waiter))
        atomic_fetch_sub_explicit(&member->callbacks, 1, memory_order_relaxed);
    /* Acquire: pairs with the release in on_room(). */
    while (atomic_load_explicit(&member->callbacks, memory_order_acquire) > 0)
        sched_yield();

    pthread_mutex_lock(&streams->lock);
    if (member->role == PUBLISHER) {
        stream->publisher = NULL;
        set_flow(streams, stream, FLOWING);
    } else {
        set_idle(member, false);
        LIST_REMOVE(member, link);
        vacate(stream, member->position);
    }
    member->role = OUTSIDER;
    member->stream = NULL;
    bool deserted = !stream->publisher && LIST_EMPTY(&stream->subscribers);
    if (deserted)
        tdelete(stream, &streams->by_name, compare_names);
    pthread_mutex_unlock(&streams->lock);
    if (deserted)
        free_stream(stream);
}

/* Its bytes */

bool stream_read(struct member *member, weir_chain *to) {
    struct stream *stream = member->stream;
    pthread_mutex_lock(&member->server->streams->lock);
    if (member->lent > 0) {
        member->position += member->lent;
        vacate(stream, member->position - member->lent);
    }
    size_t offset = (size_t)(member->position - stream->start), n = stream->backlog.len - offset;
    n = n < TURN_SIZE ? n : TURN_SIZE;
    /* A long list of pieces needs room, but a chain holds a few in itself. */
    int error;
    while ((error = weir_chain_share(to, &stream->backlog, offset, n)) == ENOBUFS && n > 1)
        n = (n + 3) / 4;
    member->lent = to->len;
    set_idle(member, n == 0);
    pthread_mutex_unlock(&member->server->streams->lock);
    return !error;
}

/* An empty backlog may have one small block from outside the budget. So a stream whose subscribers
 * keep up still moves when slower streams have taken all the rest. A guarantee would have to be set
 * aside from the start, for as many streams as there can be. */
static int add_spare(const struct member *member, const void *bytes, size_t n) {
    weir_buf spare;
    int error = weir_buf_acquire(member->server->pages, n, &spare);
    if (error)
        return error;
    memcpy(spare.data, bytes, spare.len = n);
    error = weir_chain_append(&member->stream->backlog, &spare);
    if (error)
        weir_buf_release(&spare);
    return error;
}

/* Returns 0, or EINPROGRESS if on_room() will be called. When room is short it adds a little, since
 * a larger amount might never fit. */
static int add_or_wait(struct member *member, const void *bytes, size_t *n) {
    struct stream *stream = member->stream;
    int error = weir_chain_add(&stream->backlog, bytes, *n);
    if (error == ENOBUFS && *n > GUARANTEE)
        error = weir_chain_add(&stream->backlog, bytes, *n = GUARANTEE);
    if (error == ENOBUFS && stream->backlog.len == 0)
        error = add_spare(member, bytes, *n);
    enum flow flow = FLOWING;
    if (error == ENOBUFS) {
        flow = weir_account_refused_by(stream->account) ? FULL : STARVED;
        atomic_fetch_add_explicit(&member->callbacks, 1, memory_order_relaxed);
        error = weir_account_notify(stream->account, *n, &member->waiter);
        if (error == 0) /* room has come meanwhile */
            on_room(&member->waiter, NULL, 0);
        else if (error != EINPROGRESS)
            atomic_fetch_sub_explicit(&member->callbacks, 1, memory_order_relaxed);
        if (error == 0 || error == EBUSY) /* it was waiting already */
            error = EINPROGRESS;
    }
    set_flow(member->server->streams, stream, flow);
    return error;
}

bool stream_write(struct member *member, const void *bytes, size_t *n) {
    struct stream *stream = member->stream;
    int error = 0;
    pthread_mutex_lock(&member->server->streams->lock);
    if (LIST_EMPTY(&stream->subscribers))
        set_flow(member->server->streams, stream, FLOWING);
    else if ((error = add_or_wait(member, bytes, n)))
        *n = 0;
    for (struct member *idle; !error && (idle = LIST_FIRST(&stream->idle));) {
        set_idle(idle, false);
        member->server->wake(idle);
    }
    pthread_mutex_unlock(&member->server->streams->lock);
    return !error || error == EINPROGRESS;
}

uint64_t stream_lag(const struct member *member) {
    return member->role == SUBSCRIBER ? end_of(member->stream) - member->position : 0;
}

bool stream_is_blocked(const struct member *member) {
    return member->stream && member->stream->flow != FLOWING;
}
