/* A program for the job system; see sort.h. The sort uses dependencies, and the audit cancels. */
#include "sort.h"

#include "../support.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { LEAF_LENGTH = 16, AUDIT_PIECES = 64, PIECE_LENGTH = ARRAY_LENGTH / AUDIT_PIECES };

struct array {
    struct order *order;
    _Atomic uint64_t pieces, sum; /* of the audit so far */
    uint32_t keys[ARRAY_LENGTH], scratch[ARRAY_LENGTH];
};

/* SplitMix64's mixing function: both the random numbers and the checksum. */
static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

static size_t middle_of(size_t begin, size_t end) {
    return begin + (end - begin) / 2;
}

static void sort_leaf(struct job_data *data) {
    uint32_t *keys = ((struct array *)data->subject)->keys;
    for (size_t i = data->begin + 1; i < data->end; i++) {
        uint32_t key = keys[i];
        size_t place = i;
        for (; place > data->begin && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

static void merge_halves(struct job_data *data) {
    struct array *array = data->subject;
    uint32_t *keys = array->keys, *scratch = array->scratch;
    size_t middle = middle_of(data->begin, data->end), end = data->end;
    size_t left = data->begin, right = middle, out = left;
    memcpy(scratch + left, keys + left, (middle - left) * sizeof *keys);
    while (left < middle && right < end) {
        bool from_right = keys[right] < scratch[left];
        keys[out++] = from_right ? keys[right] : scratch[left];
        right += from_right;
        left += !from_right;
    }
    memcpy(keys + out, scratch + left, (middle - left) * sizeof *keys);
}

/* Spawns a tree of jobs, and returns its root. By the time that a merge is spawned, its halves may
 * have ended and their objects be other jobs; the handles take care of that. */
static weir_handle spawn_sort(struct fiber *self, struct array *array, size_t begin, size_t end) {
    struct job_spec spec = {.run = sort_leaf, .data = {array, begin, end, 0}};
    if (end - begin > LEAF_LENGTH) {
        spec.run = merge_halves;
        spec.after[0] = spawn_sort(self, array, begin, middle_of(begin, end));
        spec.after[1] = spawn_sort(self, array, middle_of(begin, end), end);
    }
    array->order->spawned++;
    return job_spawn(self, &spec);
}

/* A checksum that leaves out any key smaller than the one before it. */
static void audit_piece(struct job_data *data) {
    const uint32_t *keys = ((struct array *)data->subject)->keys;
    for (size_t i = data->begin; i < data->end; i++)
        if (i == 0 || keys[i - 1] <= keys[i])
            data->result += mix(keys[i]);
}

static void add_piece(const struct job_data *data) {
    struct array *array = data->subject;
    array->pieces++;
    array->sum += data->result;
}

static struct job_data piece(struct array *array, size_t index) {
    return (struct job_data){array, index * PIECE_LENGTH, (index + 1) * PIECE_LENGTH, 0};
}

/* Offers every piece to the workers, then takes back and does whatever they have not completed.
 * It passes only if each race between cancelling and completing had exactly one winner. */
static bool audit(struct fiber *self, struct array *array, uint64_t checksum) {
    weir_handle handles[AUDIT_PIECES];
    for (size_t i = 0; i < AUDIT_PIECES; i++) {
        struct job_spec spec = {.run = audit_piece, .complete = add_piece, .data = piece(array, i)};
        handles[i] = job_spawn(self, &spec);
        array->order->spawned++;
    }
    for (size_t i = AUDIT_PIECES; i-- > 0;) {
        if (job_cancel(handles[i])) {
            struct job_data data = piece(array, i);
            audit_piece(&data);
            add_piece(&data);
            array->order->cancelled++;
        }
    }
    fiber_wait(self);
    return array->pieces == AUDIT_PIECES && array->sum == checksum;
}

void sort_array(struct fiber *self, void *argument) {
    struct order *order = argument;
    struct array *array = allocate(1, sizeof *array);
    array->order = order;
    uint64_t checksum = 0;
    for (size_t i = 0; i < ARRAY_LENGTH; i++) {
        array->keys[i] = (uint32_t)mix(order->seed * ARRAY_LENGTH + i);
        checksum += mix(array->keys[i]);
    }
    spawn_sort(self, array, 0, ARRAY_LENGTH);
    fiber_wait(self);
    order->correct = audit(self, array, checksum);
    free_aligned(array);
}
