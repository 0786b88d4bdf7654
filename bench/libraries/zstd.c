/* zstd streams a message there and back, with new contexts each time: a few blocks of megabytes,
 * much of which it clears. */
#include "jobs.h"

#define ZSTD_STATIC_LINKING_ONLY /* for the hooks */
#include <zstd.h>
#include <zstd_errors.h>

enum { MESSAGE = 64 << 10, PACKED = ZSTD_COMPRESSBOUND(MESSAGE) };

static char message[MESSAGE];

static void *zstd_malloc(void *context, size_t size) {
    (void)context;
    return job_malloc(size);
}

static void zstd_free(void *context, void *block) {
    (void)context;
    job_free(block);
}

static void start(void) {
    write_text(message, MESSAGE);
}

static bool went_well(size_t result) {
    EXPECT(!ZSTD_isError(result) || ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation);
    return !ZSTD_isError(result);
}

static bool run(void) {
    ZSTD_customMem hooks = {zstd_malloc, zstd_free, NULL};
    ZSTD_CCtx *packer = ZSTD_createCCtx_advanced(hooks);
    ZSTD_DCtx *unpacker = ZSTD_createDCtx_advanced(hooks);
    ZSTD_outBuffer packed = {job_malloc(PACKED), PACKED, 0};
    ZSTD_outBuffer unpacked = {job_malloc(MESSAGE), MESSAGE, 0};
    bool done =
        packer && unpacker && packed.dst && unpacked.dst &&
        went_well(ZSTD_compressStream(packer, &packed, &(ZSTD_inBuffer){message, MESSAGE, 0})) &&
        went_well(ZSTD_endStream(packer, &packed)) &&
        went_well(ZSTD_decompressStream(unpacker, &unpacked,
                                        &(ZSTD_inBuffer){packed.dst, packed.pos, 0}));
    EXPECT(!done || (unpacked.pos == MESSAGE && !memcmp(unpacked.dst, message, MESSAGE)));
    job_free(packed.dst);
    job_free(unpacked.dst);
    ZSTD_freeCCtx(packer);
    ZSTD_freeDCtx(unpacker);
    return done;
}

const struct job zstd_job = {"zstd", start, run, NULL};
