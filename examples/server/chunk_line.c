/* Follows a chunk's line byte by byte, since it may arrive in any pieces. */
#include "chunk_line.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum kind { TOKEN, BLANK, SEMICOLON, EQUALS, QUOTE, BACKSLASH, OTHER_TEXT, NEWLINE, CONTROL };

static enum kind kind_of(unsigned char byte) {
    switch (byte) {
    case ' ':
    case '\t':
        return BLANK;
    case ';':
        return SEMICOLON;
    case '=':
        return EQUALS;
    case '"':
        return QUOTE;
    case '\\':
        return BACKSLASH;
    case '\r':
    case '\n':
        return NEWLINE;
    default:
        if (iscntrl(byte))
            return CONTROL;
        return isalnum(byte) || strchr("!#$%&'*+-.^_`|~", byte) ? TOKEN : OTHER_TEXT;
    }
}

/* What may follow the size, or a whole extension. */
#define NEXT_OR_END [SEMICOLON] = BEFORE_NAME, [NEWLINE] = AT_LINE_END

enum chunk_line chunk_line_next(enum chunk_line at, char byte) {
    static const enum chunk_line next[AT_LINE_END + 1][CONTROL + 1] = {
        [IN_SIZE] = {[TOKEN] = IN_SIZE, [BLANK] = BEFORE_SEMICOLON, NEXT_OR_END},
        [BEFORE_SEMICOLON] = {[BLANK] = BEFORE_SEMICOLON, [SEMICOLON] = BEFORE_NAME},
        [BEFORE_NAME] = {[TOKEN] = IN_NAME, [BLANK] = BEFORE_NAME},
        [IN_NAME] = {[TOKEN] = IN_NAME, [BLANK] = AFTER_NAME, [EQUALS] = BEFORE_VALUE, NEXT_OR_END},
        [AFTER_NAME] = {[BLANK] = AFTER_NAME, [SEMICOLON] = BEFORE_NAME, [EQUALS] = BEFORE_VALUE},
        [BEFORE_VALUE] = {[TOKEN] = IN_VALUE, [BLANK] = BEFORE_VALUE, [QUOTE] = IN_QUOTES},
        [IN_VALUE] = {[TOKEN] = IN_VALUE, [BLANK] = BEFORE_SEMICOLON, NEXT_OR_END},
        [IN_QUOTES] = {[QUOTE] = AFTER_QUOTES, [BACKSLASH] = AFTER_BACKSLASH},
        [AFTER_QUOTES] = {[BLANK] = BEFORE_SEMICOLON, NEXT_OR_END},
        [AT_LINE_END] = {[NEWLINE] = AT_LINE_END},
    };
    enum kind kind = kind_of((unsigned char)byte);
    if (next[at][kind])
        return next[at][kind];
    bool quoted = at == IN_QUOTES || at == AFTER_BACKSLASH;
    return quoted && kind != NEWLINE && kind != CONTROL ? IN_QUOTES : NO_CHUNK_LINE;
}
