/* Words a misuse, and passes it to the user's handler or to stderr. */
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

void weir__report_misuse(struct reporter reporter, weir_misuse misuse, const char *what) {
    bool first = add_relaxed(reporter.count, 1) == 0;
    char name[256], message[sizeof name + 160];
    weir__quote_name(name, sizeof name, reporter.name);
    snprintf(message, sizeof message, misuse.pool ? "weir: pool \"%s\": %s" : "weir: %s: %s", name,
             what);
    misuse.name = reporter.name;
    misuse.message = message;

    struct os_caller caller = weir__os_enter_hook();
    weir__annotate_written(&misuse, sizeof misuse);
    weir__annotate_arguments();
    if (reporter.on_misuse)
        reporter.on_misuse(&misuse, reporter.context);
    else if (first || misuse.kind == WEIR_MISUSE_LEAKED)
        fprintf(stderr, "%s\n", message);
    weir__os_leave_hook(caller);
}
