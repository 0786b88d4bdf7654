/* A callback that is told may never come, and the library has no thread to notice. In a process
 * that then falls quiet, its offer would hold up the other waiters for good. To tell all that fit
 * would be safe, but would wake thousands for one block. So a line tells a few standbys: callbacks
 * that fit only in room that is meant for another. A standby gets no offer, and keeps its place.
 *
 *   1. While a waiter fits, a line has two callbacks told that it has yet to hear from. If the room
 *      is kept or held, the standby's claim is refused and it asks again. That uses up the patience
 *      of keeping.c, at the pace of the program's own loop. Patience does not end a FIRM offer, so
 *      a standby is told of that room only once nothing is in use.
 *   2. It tells all that fit if they are few, or if nothing is in use, since no release can then
 *      bring another turn.
 *   3. But a loop may empty its budget at every turn. So once such a crowd has come back, the line
 *      is trusted, and tells no more than at other times. That lasts until nobody waits, or nobody
 *      comes in time.
 *
 * A line that has a blocked thread tells no standbys, since that thread wakes when an offer is due.
 * withheld() in room.h applies these rules, and this file keeps the counts that they go by. */
#include "wait.h"

/* Rule 1. */

static void expect_callback(struct line *own, const void *waiter) {
    const void **latest = own->silence.latest;
    size_t last = 0; /* the first that is free, or else the oldest */
    while (last < WEIR_LEAST_EXPECTED - 1 && latest[last])
        last++;
    for (struct line *line = own; line; line = line->above)
        line->silence.expected += !latest[last];
    memmove(latest + 1, latest, last * sizeof *latest);
    latest[0] = waiter;
}

bool weir__silence_heard(struct line *own, const void *waiter) {
    const void **latest = own->silence.latest;
    size_t count = 0;
    for (size_t i = 0; i < WEIR_LEAST_EXPECTED; i++) {
        if (latest[i] && (!waiter || latest[i] == waiter)) {
            latest[i] = NULL;
            count++;
        }
    }
    for (struct line *line = own; line && count; line = line->above)
        line->silence.expected = excess(line->silence.expected, count);
    return count;
}

/* Rule 3. */

/* A standby that is told after some have returned starts a new crowd. */
void weir__silence_told(struct line *own, const void *waiter, bool is_standby) {
    expect_callback(own, waiter);
    int64_t now = weir__os_now();
    for (struct line *line = own; line; line = line->above) {
        struct silence *silence = &line->silence;
        silence->stirred_at = now;
        if (is_standby && !silence->trusted && nothing_is_in_use(line)) {
            silence->crowd = silence->returns ? 1 : silence->crowd + 1;
            silence->returns = 0;
        }
    }
}

void weir__silence_returned(struct line *own) {
    for (struct line *line = own; line; line = line->above)
        line->silence.returns++;
}

/* A few of the crowd may have got a free block without the lock, and so unseen. Those that ask
 * after a long pause are other waiters. */
void weir__silence_rejoined(struct line *own) {
    enum { UNSEEN_PART = 32, LONG_PAUSE = 10 };

    for (struct line *line = own; line; line = line->above) {
        struct silence *silence = &line->silence;
        if (!silence->crowd)
            continue;
        int64_t now = weir__os_now();
        if (now - silence->stirred_at >= (int64_t)LONG_PAUSE * WEIR_PATIENCE_NS)
            silence->crowd = 0;
        silence->stirred_at = now;
        silence->returns++;
        if (silence->crowd > WEIR_LEAST_EXPECTED &&
            silence->returns >= silence->crowd - silence->crowd / UNSEEN_PART) {
            silence->trusted = true;
            silence->crowd = 0;
        }
    }
}

void weir__silence_expire(struct line *line, int64_t now) {
    if (line->silence.expected && now - line->silence.stirred_at >= WEIR_PATIENCE_NS)
        line->silence.trusted = false;
    line->silence.expected = 0;
}
