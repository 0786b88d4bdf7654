/* Text on its way to the user's `write`. Nothing here depends on the locale. */
#ifndef WEIR_TEXT_H
#define WEIR_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Once `write` has failed, all further text is dropped. */
struct text {
    int (*write)(const char *text, size_t size, void *context);
    void *context;
    int error;
    size_t used;
    char buffer[2048];
};

/* A number in decimal. It is returned by value, so that its `digits` can be passed to TEXT_ADD. */
struct numeral {
    char digits[32];
};

struct numeral weir__numeral(uint64_t number);
struct numeral weir__seconds(uint64_t ns);

/* Adds each of its strings. These are our own, and none is longer than the buffer. */
#define TEXT_ADD(text, ...) weir__text_add(text, (const char *const[]){__VA_ARGS__, NULL})

void weir__text_add(struct text *text, const char *const *strings);
/* Any bytes as a quoted string, for JSON or else Prometheus. What the format cannot hold as text
 * becomes U+FFFD. */
void weir__text_quote(struct text *text, const char *bytes, bool json);
/* Returns the error. */
int weir__text_flush(struct text *text);

#endif
