/* The table of metrics, and the two formats that are written from it. docs/monitoring.md lists
 * them for users, and a test holds the two lists together. */
#include "../base/base.h"
#include "../os/os.h"
#include "sample.h"
#include "text.h"

/* A histogram's value is a struct durations, and any other has 64 bits. */
enum shape { SHAPE_GAUGE, SHAPE_SIGNED, SHAPE_SECONDS, SHAPE_COUNTER, SHAPE_HISTOGRAM };

struct metric {
    const char *name;
    enum scope scope;
    enum shape shape;
    size_t offset; /* of its value in a sample, or in a class's or an account's */
    const char *help;
};

#define SAMPLE(field) offsetof(struct sample, field)
#define ACCOUNT(field) offsetof(struct account_sample, stats.field)
#define CLASS(field) offsetof(struct class_sample, field)

/* clang-format off */
static const struct metric metrics[] = {
    {"object_size_bytes", OF_POOL, SHAPE_GAUGE, SAMPLE(object_size), "The size of an object."},
    {"capacity", OF_POOL, SHAPE_GAUGE, SAMPLE(stats.capacity),
     "The most objects that may exist, or 0 for no limit."},
    {"in_use", OF_POOL, SHAPE_GAUGE, SAMPLE(stats.in_use), "Objects in use."},
    {"built", OF_POOL, SHAPE_GAUGE, SAMPLE(stats.built), "Objects that exist."},
    {"peak_built", OF_POOL, SHAPE_GAUGE, SAMPLE(stats.peak_built),
     "The most objects that ever existed."},
    {"constructing", OF_POOL, SHAPE_GAUGE, SAMPLE(stats.constructing),
     "Constructions in progress."},
    {"construct_error", OF_POOL, SHAPE_SIGNED, SAMPLE(stats.construct_error),
     "The error number of the last construction to end, or 0."},
    {"grows_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.grows),
     "Times that it ran short and built more."},
    {"drains_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.drains),
     "Times that every cache was closed and emptied."},
    {"construct_failures_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.construct_failures),
     "Constructions that failed."},
    {"discarded_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.discarded),
     "Objects discarded by a caller or by reset."},
    {"trimmed_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.trimmed),
     "Objects given up for a trim, a lower capacity or lying idle."},
    {"retired_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.retired),
     "Objects given up for their age, or by weir_retire_all."},
    {"invalid_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.invalid),
     "Objects that failed validation."},
    {"waits_refused_total", OF_POOL, SHAPE_COUNTER, SAMPLE(stats.waits_refused),
     "Acquires that failed because max_waiters already waited."},
    {"construct_seconds", OF_CONSTRUCTING_POOL, SHAPE_HISTOGRAM, SAMPLE(constructions),
     "The lengths of constructions that have ended, whether or not they failed."},
    {"acquires_total", OF_METERED_POOL, SHAPE_COUNTER, SAMPLE(acquires), "Objects handed out."},
    {"held_seconds", OF_METERED_POOL, SHAPE_HISTOGRAM, SAMPLE(held),
     "The times from an acquire to its release or discard."},
    {"misuses_total", OF_BOTH, SHAPE_COUNTER, SAMPLE(stats.misuses), "Calls refused as mistakes."},

    {"limit_bytes", OF_BUDGET, SHAPE_GAUGE, SAMPLE(stats.capacity),
     "The budget, or 0 for no limit."},
    {"in_use_bytes", OF_BUDGET, SHAPE_GAUGE, SAMPLE(stats.in_use), "The cost of blocks in use."},
    {"built_bytes", OF_BUDGET, SHAPE_GAUGE, SAMPLE(stats.built), "The cost of blocks that exist."},
    {"peak_built_bytes", OF_BUDGET, SHAPE_GAUGE, SAMPLE(stats.peak_built),
     "The most that blocks ever cost."},
    {"accounts", OF_BUDGET, SHAPE_GAUGE, SAMPLE(accounts),
     "Accounts that are open, or closed and still charged."},
    {"reserved_bytes", OF_BUDGET, SHAPE_GAUGE, SAMPLE(reserved), "Room that is held for accounts."},
    {"pinned_bytes", OF_BUDGET, SHAPE_GAUGE, SAMPLE(pinned),
     "The vacant parts of pages that a few blocks keep resident."},
    {"refused_pinned_total", OF_BUDGET, SHAPE_COUNTER, SAMPLE(refused_pinned),
     "Requests that got ENOMEM, to keep memory within twice the budget."},

    {"committed_bytes", OF_BOTH, SHAPE_GAUGE, SAMPLE(stats.bytes_committed), "Memory held."},
    {"real_fences", OF_BOTH, SHAPE_GAUGE, SAMPLE(real_fences),
     "1 if every call pays for a fence, for want of membarrier."},
    {"exhausted_total", OF_BOTH, SHAPE_COUNTER, SAMPLE(stats.exhausted),
     "Acquires that found too little, whether or not they then waited."},
    {"waiters", OF_BOTH, SHAPE_GAUGE, SAMPLE(stats.waiters), "Threads and callbacks waiting."},
    {"peak_waiters", OF_BOTH, SHAPE_GAUGE, SAMPLE(peak_waiters),
     "The most that ever waited at once."},
    {"waits_total", OF_BOTH, SHAPE_COUNTER, SAMPLE(stats.waits), "Waits begun."},
    {"timeouts_total", OF_BOTH, SHAPE_COUNTER, SAMPLE(stats.timeouts), "Waits that ran out."},
    {"peak_wait_seconds", OF_BOTH, SHAPE_SECONDS, SAMPLE(longest_wait_ns),
     "The longest wait that has ended."},
    {"wait_seconds", OF_BOTH, SHAPE_HISTOGRAM, SAMPLE(waits),
     "The lengths of waits that have ended."},

    {"in_use", OF_CLASS, SHAPE_GAUGE, CLASS(in_use), "Blocks in use."},
    {"built", OF_CLASS, SHAPE_GAUGE, CLASS(built), "Blocks that exist."},
    {"peak_built", OF_CLASS, SHAPE_GAUGE, CLASS(peak_built), "The most blocks that ever existed."},

    {"limit_bytes", OF_ACCOUNT, SHAPE_GAUGE, ACCOUNT(limit), "Its limit, or 0 for none."},
    {"guaranteed_bytes", OF_ACCOUNT, SHAPE_GAUGE, ACCOUNT(guaranteed), "Its guarantee."},
    {"in_use_bytes", OF_ACCOUNT, SHAPE_GAUGE, ACCOUNT(bytes_in_use),
     "Its blocks and charges, and the accounts within it."},
    {"peak_bytes", OF_ACCOUNT, SHAPE_GAUGE, ACCOUNT(peak_bytes), "The most that it has used."},
    {"waiters", OF_ACCOUNT, SHAPE_GAUGE, ACCOUNT(waiters),
     "Callbacks waiting in it, or within it."},
    {"exhausted_total", OF_ACCOUNT, SHAPE_COUNTER, ACCOUNT(exhausted),
     "Requests that its limit refused."},

    {"capacity", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.capacity),
     "The most objects that may exist over all members, or 0 for no limit."},
    {"members", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.members), "Pools in the group."},
    {"in_use", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.in_use), "Objects in use."},
    {"built", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.built), "Objects that exist."},
    {"peak_built", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.peak_built),
     "The most objects that ever existed."},
    {"constructing", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.constructing),
     "Constructions in progress."},
    {"waiters", OF_GROUP, SHAPE_GAUGE, SAMPLE(group.waiters), "Threads and callbacks waiting."},
    {"moved_total", OF_GROUP, SHAPE_COUNTER, SAMPLE(group.moved),
     "Objects destructed to make room for another member."},
};
/* clang-format on */

enum { METRICS = sizeof metrics / sizeof *metrics };

/* Its body has each as `metric`. */
#define for_each_metric(of)                                                                        \
    for (const struct metric *metric = metrics; metric < metrics + METRICS; metric++)              \
        if (metric->scope & (of))

static const char *const kind_names[] = {[WEIR_KIND_POOL] = "pool",
                                         [WEIR_KIND_BUFPOOL] = "bufpool",
                                         [WEIR_KIND_HEAP] = "heap",
                                         [WEIR_KIND_GROUP] = "group"};

static const struct durations *durations_of(const struct metric *metric, const void *counts) {
    return (const void *)((const char *)counts + metric->offset);
}

/* Of anything but a histogram. */
static void write_value(struct text *text, const struct metric *metric, const void *counts) {
    uint64_t value;
    memcpy(&value, (const char *)counts + metric->offset, sizeof value);
    if (metric->shape == SHAPE_SECONDS)
        TEXT_ADD(text, weir__seconds(value).digits);
    else if (metric->shape == SHAPE_SIGNED && value > INT64_MAX)
        TEXT_ADD(text, "-", weir__numeral(-value).digits);
    else
        TEXT_ADD(text, weir__numeral(value).digits);
}

static struct numeral bound_of(unsigned bucket) {
    return bucket < WAIT_BOUNDS ? weir__seconds((uint64_t)wait_bound_ns(bucket))
                                : (struct numeral){"+Inf"};
}

static struct numeral count_up_to(const struct durations *durations, unsigned last_bucket) {
    uint64_t count = 0;
    for (unsigned bucket = 0; bucket <= last_bucket; bucket++)
        count += durations->buckets[bucket];
    return weir__numeral(count);
}

/* 1. Prometheus wants all the series of one metric together. */

/* Leaves the labels open. The id keeps pools with one name apart. */
static void begin_series(struct text *text, const char *prefix, const struct metric *metric,
                         const char *suffix, const struct sample *sample) {
    TEXT_ADD(text, prefix, metric->name, suffix, "{name=");
    weir__text_quote(text, sample->stats.name, false);
    if (sample->scopes & OF_BUDGET)
        TEXT_ADD(text, ",kind=\"", kind_names[sample->kind], "\"");
    TEXT_ADD(text, ",id=\"", weir__numeral(sample->id).digits, "\"");
}

static void end_series(struct text *text, const struct metric *metric, const void *counts) {
    TEXT_ADD(text, "} ");
    write_value(text, metric, counts);
    TEXT_ADD(text, "\n");
}

static void write_histogram(struct text *text, const char *prefix, const struct metric *metric,
                            const struct sample *sample) {
    const struct durations *durations = durations_of(metric, sample);
    for (unsigned bucket = 0; bucket <= WAIT_BOUNDS; bucket++) {
        begin_series(text, prefix, metric, "_bucket", sample);
        TEXT_ADD(text, ",le=\"", bound_of(bucket).digits, "\"} ",
                 count_up_to(durations, bucket).digits, "\n");
    }
    begin_series(text, prefix, metric, "_sum", sample);
    TEXT_ADD(text, "} ", weir__seconds(durations->sum_ns).digits, "\n");
    begin_series(text, prefix, metric, "_count", sample);
    TEXT_ADD(text, "} ", count_up_to(durations, WAIT_BOUNDS).digits, "\n");
}

static void write_series(struct text *text, const char *prefix, const struct metric *metric,
                         const struct sample *sample) {
    if (metric->scope == OF_CLASS) {
        for (size_t i = 0; i < sample->class_count; i++) {
            begin_series(text, prefix, metric, "", sample);
            TEXT_ADD(text, ",size=\"", weir__numeral(sample->classes[i].size).digits, "\"");
            end_series(text, metric, &sample->classes[i]);
        }
    } else if (metric->scope == OF_ACCOUNT) {
        for (const struct account_sample *each = sample->named; each; each = each->next) {
            begin_series(text, prefix, metric, "", sample);
            TEXT_ADD(text, ",account=");
            weir__text_quote(text, each->name, false);
            TEXT_ADD(text, ",number=\"", weir__numeral(each->number).digits, "\"");
            end_series(text, metric, each);
        }
    } else if (metric->shape == SHAPE_HISTOGRAM) {
        write_histogram(text, prefix, metric, sample);
    } else {
        begin_series(text, prefix, metric, "", sample);
        end_series(text, metric, sample);
    }
}

static void write_families(struct text *text, const char *prefix, enum scope scope,
                           const struct sample *samples) {
    static const char *const types[] = {"gauge", "gauge", "gauge", "counter", "histogram"};
    for_each_metric (scope) {
        bool begun = false;
        for (const struct sample *sample = samples; sample && !text->error; sample = sample->next) {
            if (!(sample->scopes & metric->scope & scope))
                continue;
            if (!begun)
                TEXT_ADD(text, "# HELP ", prefix, metric->name, " ", metric->help, "\n# TYPE ",
                         prefix, metric->name, " ", types[metric->shape], "\n");
            begun = true;
            write_series(text, prefix, metric, sample);
        }
    }
}

static void write_prometheus(struct text *text, const struct sample *samples) {
    write_families(text, "weir_pool_", OF_ANY_POOL, samples);
    write_families(text, "weir_group_", OF_GROUP, samples);
    write_families(text, "weir_budget_", OF_BUDGET, samples);
    write_families(text, "weir_class_", OF_CLASS, samples);
    write_families(text, "weir_account_", OF_ACCOUNT, samples);
}

/* 2. JSON has an object for each pool, on a line of its own. */

static void write_json_histogram(struct text *text, const struct durations *durations) {
    TEXT_ADD(text, "{\"sum\":", weir__seconds(durations->sum_ns).digits,
             ",\"count\":", count_up_to(durations, WAIT_BOUNDS).digits, ",\"buckets\":[");
    for (unsigned bucket = 0; bucket < WAIT_BOUNDS; bucket++)
        TEXT_ADD(text, bucket ? "," : "", "{\"le\":", bound_of(bucket).digits,
                 ",\"count\":", count_up_to(durations, bucket).digits, "}");
    TEXT_ADD(text, "]}");
}

static void write_json_members(struct text *text, unsigned scopes, const void *counts) {
    for_each_metric (scopes) {
        TEXT_ADD(text, ",\"", metric->name, "\":");
        if (metric->shape == SHAPE_HISTOGRAM)
            write_json_histogram(text, durations_of(metric, counts));
        else
            write_value(text, metric, counts);
    }
}

static void write_json_classes(struct text *text, const struct sample *sample) {
    TEXT_ADD(text, ",\"classes\":[");
    for (size_t i = 0; i < sample->class_count; i++) {
        TEXT_ADD(text, i ? "," : "", "{\"size\":", weir__numeral(sample->classes[i].size).digits);
        write_json_members(text, OF_CLASS, &sample->classes[i]);
        TEXT_ADD(text, "}");
    }
    TEXT_ADD(text, "]");
}

static void write_json_accounts(struct text *text, const struct sample *sample) {
    TEXT_ADD(text, ",\"named_accounts\":[");
    for (const struct account_sample *each = sample->named; each; each = each->next) {
        TEXT_ADD(text, "{\"name\":");
        weir__text_quote(text, each->name, true);
        TEXT_ADD(text, ",\"number\":", weir__numeral(each->number).digits);
        write_json_members(text, OF_ACCOUNT, each);
        TEXT_ADD(text, each->next ? "}," : "}");
    }
    TEXT_ADD(text, "]");
}

static void write_json(struct text *text, const struct sample *samples) {
    TEXT_ADD(text, "{\"pools\":[\n");
    for (const struct sample *sample = samples; sample && !text->error; sample = sample->next) {
        TEXT_ADD(text, "{\"name\":");
        weir__text_quote(text, sample->stats.name, true);
        TEXT_ADD(text, ",\"kind\":\"", kind_names[sample->kind],
                 "\",\"id\":", weir__numeral(sample->id).digits);
        write_json_members(text, sample->scopes & (OF_ANY_POOL | OF_GROUP | OF_BUDGET), sample);
        if (sample->scopes & OF_BUDGET)
            write_json_classes(text, sample);
        if (sample->scopes & OF_ACCOUNT)
            write_json_accounts(text, sample);
        TEXT_ADD(text, sample->next ? "},\n" : "}\n");
    }
    TEXT_ADD(text, "]}\n");
}

int weir_write_metrics(weir_format format,
                       int (*write)(const char *text, size_t size, void *context), void *context) {
    if (!write || (format != WEIR_FORMAT_PROMETHEUS && format != WEIR_FORMAT_JSON))
        return EINVAL;
    struct sample *samples;
    int error = weir__samples_take(&samples);
    if (error)
        return error;
    struct os_caller caller = weir__os_enter_hook();
    struct text text = {.write = write, .context = context};
    if (format == WEIR_FORMAT_JSON)
        write_json(&text, samples);
    else
        write_prometheus(&text, samples);
    error = weir__text_flush(&text);
    weir__samples_free(samples);
    weir__os_leave_hook(caller);
    return error;
}
