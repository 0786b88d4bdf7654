/* Buffers text, and words numbers and names. */
#include "text.h"

#include "../base/base.h"
#include "../os/annotate.h"

int weir__text_flush(struct text *text) {
    if (text->used && !text->error) {
        weir__annotate_written(text->buffer, text->used);
        weir__annotate_arguments();
        text->error = text->write(text->buffer, text->used, text->context);
    }
    text->used = 0;
    return text->error;
}

static void add_byte(struct text *text, int byte) {
    if (text->used == sizeof text->buffer)
        weir__text_flush(text);
    text->buffer[text->used++] = (char)byte;
}

void weir__text_add(struct text *text, const char *const *strings) {
    for (; *strings; strings++) {
        size_t length = strlen(*strings);
        INVARIANT(length <= sizeof text->buffer);
        if (length > sizeof text->buffer - text->used)
            weir__text_flush(text);
        memcpy(text->buffer + text->used, *strings, length);
        text->used += length;
    }
}

struct numeral weir__numeral(uint64_t number) {
    struct numeral numeral = {""};
    size_t length = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        length++;
    for (; length; number /= 10)
        numeral.digits[--length] = (char)('0' + number % 10);
    return numeral;
}

struct numeral weir__seconds(uint64_t ns) {
    uint64_t unit = 1000000000;
    struct numeral numeral = weir__numeral(ns / unit);
    char *end = numeral.digits + strlen(numeral.digits);
    if (ns % unit)
        *end++ = '.';
    while (ns %= unit) {
        unit /= 10;
        *end++ = (char)('0' + ns / unit);
    }
    return numeral;
}

/* The length of the UTF-8 character at `at`, or 0 if there is none. A terminator ends any. */
static size_t character_length(const unsigned char *at) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*at < 0x80)
        return 1;
    if (*at < 0xc0 || *at >= 0xf8)
        return 0;
    size_t length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = *at & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void weir__text_quote(struct text *text, const char *bytes, bool json) {
    add_byte(text, '"');
    for (const unsigned char *at = (const unsigned char *)bytes; *at;) {
        size_t length = character_length(at);
        bool control = *at < ' ' || *at == 0x7f;
        if (*at == '"' || *at == '\\' || *at == '\n') {
            add_byte(text, '\\');
            add_byte(text, *at == '\n' ? 'n' : *at);
        } else if (control && json) {
            TEXT_ADD(text, "\\u00");
            add_byte(text, '0' + *at / 16);
            add_byte(text, "0123456789abcdef"[*at % 16]);
        } else if (control || !length) {
            TEXT_ADD(text, "\xef\xbf\xbd");
        } else {
            for (size_t i = 0; i < length; i++)
                add_byte(text, at[i]);
        }
        at += length ? length : 1;
    }
    add_byte(text, '"');
}
