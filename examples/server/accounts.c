/* Each connection's share of the budget. */
#include "server.h"

#include <err.h>
#include <stdlib.h>

/* A read, and the smaller block that it is moved to if it gets little. */
enum { STAGE_LIMIT = READ_SIZE + READ_SIZE / 4 };

size_t stage_count(const struct options *options) {
    return options->certificate ? STAGES : RECORDS_IN;
}

static weir_account *open_account(struct server *server, weir_account_config config) {
    weir_account *account = weir_account_open(server->buffers, &config);
    if (!account)
        err(EXIT_FAILURE, "cannot open an account");
    return account;
}

/* All of them at the start: by the time a client arrives, there may be nothing left to guarantee.
 */
void accounts_open(struct server *server) {
    size_t stages = stage_count(&server->options);
    server->accounts = calloc(server->options.connections, sizeof *server->accounts);
    if (!server->accounts)
        err(EXIT_FAILURE, "cannot allocate the accounts");
    for (size_t i = 0; i < server->options.connections; i++) {
        struct accounts *accounts = &server->accounts[i];
        weir_account_config all = {.limit = stages * STAGE_LIMIT, .context = accounts};
        accounts->all = open_account(server, all);
        weir_account_config stage = {.parent = accounts->all, .guaranteed = GUARANTEE};
        for (size_t j = 0; j < stages; j++) {
            stage.limit = j == HEADS ? STAGE_LIMIT : 0; /* the others' reads must always fit */
            accounts->stages[j] = open_account(server, stage);
        }
    }
}

void accounts_close(struct server *server) {
    for (size_t i = 0; i < server->options.connections; i++) {
        for (size_t j = 0; j < STAGES; j++)
            weir_account_close(server->accounts[i].stages[j]);
        weir_account_close(server->accounts[i].all);
    }
    free(server->accounts);
}

int reserve_to_read(weir_chain *chain, weir_buf *room) {
    return weir_chain_reserve(chain, READ_SIZE, room) ? weir_chain_reserve(chain, 1, room) : 0;
}
