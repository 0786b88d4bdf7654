/* The libFuzzer target. The first byte picks a model, and the rest are its config and calls. */
#include "account_model.h"
#include "chain_model.h"
#include "heap_model.h"
#include "pool_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const models[])(const uint8_t *, size_t) = {
        pool_model_run,  pool_model_run,    config_model_run,
        chain_model_run, account_model_run, heap_model_run,
    };
    if (size)
        models[data[0] % (sizeof models / sizeof *models)](data + 1, size - 1);
    return 0;
}
