/* zlib packs and unpacks a short message, with new streams each time: five blocks of up to 64 KiB
 * for little work. */
#include "jobs.h"

#define ZLIB_CONST
#include <zlib.h>

enum { MESSAGE = 1024 };

static char message[MESSAGE];

static void *zlib_malloc(void *context, unsigned count, unsigned size) {
    (void)context;
    return job_malloc((size_t)count * size);
}

static void zlib_free(void *context, void *block) {
    (void)context;
    job_free(block);
}

static void start(void) {
    write_text(message, MESSAGE);
}

static bool run(void) {
    unsigned char packed[2 * MESSAGE], unpacked[MESSAGE];
    z_stream packer = {.next_in = (const unsigned char *)message,
                       .avail_in = MESSAGE,
                       .next_out = packed,
                       .avail_out = sizeof packed,
                       .zalloc = zlib_malloc,
                       .zfree = zlib_free};
    z_stream unpacker = {.next_in = packed,
                         .next_out = unpacked,
                         .avail_out = MESSAGE,
                         .zalloc = zlib_malloc,
                         .zfree = zlib_free};
    int status = deflateInit(&packer, Z_BEST_SPEED);
    if (status == Z_OK) {
        EXPECT(deflate(&packer, Z_FINISH) == Z_STREAM_END && !deflateEnd(&packer));
        unpacker.avail_in = (unsigned)packer.total_out;
        status = inflateInit(&unpacker);
    }
    if (status == Z_OK) {
        status = inflate(&unpacker, Z_FINISH);
        EXPECT(!inflateEnd(&unpacker));
    }
    EXPECT(status == Z_MEM_ERROR ||
           (status == Z_STREAM_END && !memcmp(unpacked, message, MESSAGE)));
    return status == Z_STREAM_END;
}

const struct job zlib_job = {"zlib", start, run, NULL};
