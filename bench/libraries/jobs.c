/* What the jobs share. */
#include "jobs.h"

#include <stdint.h>

#ifdef ON_WEIR
weir_heap *job_heap;
#endif

void write_text(char *text, size_t size) {
    static const char *const words[] = {"GET ",     "POST ",   "/index.html ", "/api/users/",
                                        "status=",  "bytes=",  "HTTP/1.1\n",   "Mozilla/5.0 ",
                                        "session=", "cached ", "timeout ",     "upstream="};
    uint32_t state = 1;
    for (size_t at = 0; at < size;) {
        state = state * 1664525 + 1013904223;
        const char *word = words[(state >> 16) % (sizeof words / sizeof *words)];
        while (*word && at < size)
            text[at++] = *word++;
        if (at < size)
            text[at++] = (char)('0' + (state >> 24) % 10);
    }
}
