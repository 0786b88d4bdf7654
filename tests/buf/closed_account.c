/* A holder that lets go of an awaited block tells the block's account afterwards, and by then that
 * may have been closed. The linker sends that call here, to close it just then. ASan is the judge.
 */
#include "check.h"
#include <errno.h>
#include <weir/account.h>

enum { BLOCK = 4096 };

static weir_account *account;
static weir_chain in;
static int tells;

void __real_weir__space_tell(void *budget, void *told);

void __wrap_weir__space_tell(void *budget, void *told) {
    if (!tells++) {
        weir_chain_clear(&in);
        weir_account_close(account);
    }
    __real_weir__space_tell(budget, told);
}

int main(void) {
    static const char bytes[BLOCK];
    weir_bufpool *pool = weir_bufpool_create(&(weir_bufpool_config){0});
    CHECK(pool && (account = weir_account_open(pool, &(weir_account_config){.limit = BLOCK})));
    weir_chain out;
    weir_chain_init_account(&in, account);
    weir_chain_init(&out, pool);
    CHECK(!weir_chain_add(&in, bytes, BLOCK) && !weir_chain_move(&out, &in, BLOCK - 100));
    CHECK_EQ(weir_chain_add(&in, bytes, 100), ENOBUFS);
    weir_chain_clear(&out);
    CHECK(tells && !weir_bufpool_destroy(pool));
}
