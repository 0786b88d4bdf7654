/* The grammar of the line that starts a chunk, from RFC 9112, section 7.1.1.
 *
 * llhttp 8 refuses some extensions that are valid, and takes an escaped quote for the end of a
 * string. The server has no use for any extension, so it checks them here and parses the rest. */
#ifndef CHUNK_LINE_H
#define CHUNK_LINE_H

enum chunk_line {
    NO_CHUNK_LINE, /* another kind of line, or a malformed one */
    IN_SIZE,       /* which the parser checks */
    BEFORE_SEMICOLON,
    BEFORE_NAME,
    IN_NAME,
    AFTER_NAME,
    BEFORE_VALUE,
    IN_VALUE,
    IN_QUOTES,
    AFTER_BACKSLASH,
    AFTER_QUOTES,
    AT_LINE_END,
};

/* Where one more byte leads. */
enum chunk_line chunk_line_next(enum chunk_line at, char byte);

#endif
