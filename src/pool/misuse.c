/* Words a misuse, and passes it to the pool's handler or to stderr. */
#include "misuse.h"

#include "../os/annotate.h"
#include "../os/os.h"
#include <stdio.h>

void weir__quote_name(char *to, size_t size, const char *name) {
    size_t length = 0;
    for (; *name && length + sizeof "\\x00" < size; name++) {
        unsigned char byte = (unsigned char)*name;
        bool safe = byte >= ' ' && byte != 0x7f && byte != '"' && byte != '\\';
        length += (size_t)snprintf(to + length, size - length, safe ? "%c" : "\\x%02x", byte);
    }
    to[length] = '\0';
}

static void report_misuse(weir_pool *pool, weir_misuse misuse, const char *what) {
    const weir_config *config = &pool->settings.config;
    bool first = add_relaxed(&pool->misuses, 1) == 0;
    char name[256], message[sizeof name + 128];
    weir__quote_name(name, sizeof name, config->name);
    snprintf(message, sizeof message, "weir: pool \"%s\": %s", name, what);
    misuse.pool = pool;
    misuse.name = config->name;
    misuse.message = message;

    struct os_caller caller = weir__os_enter_hook();
    weir__annotate_written(&misuse, sizeof misuse);
    weir__annotate_arguments();
    if (config->on_misuse)
        config->on_misuse(&misuse, config->context);
    else if (first || misuse.kind == WEIR_MISUSE_LEAKED)
        fprintf(stderr, "%s\n", message);
    weir__os_leave_hook(caller);
}

int weir__misuse_pointer(weir_pool *pool, weir_misuse_kind kind, const void *pointer) {
    bool foreign = kind == WEIR_MISUSE_FOREIGN;
    char what[96];
    snprintf(what, sizeof what, "%p is %s", pointer,
             foreign ? "not one of its objects" : "not in use; was it released twice?");
    report_misuse(pool, (weir_misuse){.kind = kind, .pointer = pointer, .count = 1}, what);
    return foreign ? EINVAL : EALREADY;
}

void weir__misuse_leak(weir_pool *pool, size_t count) {
    char what[96];
    snprintf(what, sizeof what, "destroyed with %zu object%s still in use", count,
             count == 1 ? "" : "s");
    report_misuse(pool, (weir_misuse){.kind = WEIR_MISUSE_LEAKED, .count = count}, what);
}
