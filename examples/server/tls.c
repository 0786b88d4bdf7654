/* OpenSSL over chains, through a BIO of our own. */
#include "tls.h"

#include <err.h>
#include <openssl/err.h>
#include <stdlib.h>

static int read_records(BIO *bio, char *to, size_t size, size_t *n) {
    struct tls *tls = BIO_get_data(bio);
    *n = weir_chain_peek(&tls->in, 0, to, size);
    weir_chain_consume(&tls->in, *n);
    BIO_clear_retry_flags(bio);
    if (*n == 0)
        BIO_set_retry_read(bio);
    return *n > 0;
}

/* When the budget is short, a record goes a little at a time, and OpenSSL keeps the rest. */
static int write_records(BIO *bio, const char *bytes, size_t size, size_t *n) {
    struct tls *tls = BIO_get_data(bio);
    int error = weir_chain_add(&tls->out, bytes, size);
    if (error && size > GUARANTEE)
        error = weir_chain_add(&tls->out, bytes, size = GUARANTEE);
    *n = error ? 0 : size;
    BIO_clear_retry_flags(bio);
    if (error && tls->out.len > 0) /* once that is sent, the guarantee is free again */
        BIO_set_retry_write(bio);
    return !error;
}

static long control(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static _Noreturn void give_up(const char *what, const char *file) {
    char reason[256];
    ERR_error_string_n(ERR_get_error(), reason, sizeof reason);
    errx(EXIT_FAILURE, "cannot %s%s: %s", what, file, reason);
}

void tls_start(struct server *server) {
    const struct options *options = &server->options;
    SSL_CTX *context = server->tls = SSL_CTX_new(TLS_server_method());
    BIO_METHOD *method = server->chain_bio = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "weir chains");
    if (!context || !method || !BIO_meth_set_read_ex(method, read_records) ||
        !BIO_meth_set_write_ex(method, write_records) || !BIO_meth_set_ctrl(method, control) ||
        !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        give_up("set up TLS", "");
    /* An idle connection holds no record, a write never needs a read, and no cache grows. */
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    if (SSL_CTX_use_certificate_chain_file(context, options->certificate) != 1)
        give_up("use the certificate in ", options->certificate);
    if (SSL_CTX_use_PrivateKey_file(context, options->key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        give_up("use the key in ", options->key);
}

void tls_stop(struct server *server) {
    SSL_CTX_free(server->tls);
    BIO_meth_free(server->chain_bio);
}

bool tls_open(struct tls *tls, const struct server *server, weir_account *in, weir_account *out) {
    *tls = (struct tls){.ssl = SSL_new(server->tls)};
    weir_chain_init_account(&tls->in, in);
    weir_chain_init_account(&tls->out, out);
    BIO *bio = tls->ssl ? BIO_new(server->chain_bio) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    SSL_set_accept_state(tls->ssl);
    return true;
}

void tls_close(struct tls *tls) {
    SSL_free(tls->ssl);
    weir_chain_clear(&tls->in);
    weir_chain_clear(&tls->out);
}

/* After a call that got nowhere. OpenSSL's errors queue up for the thread, not the connection. */
static void note_stall(struct tls *tls, int result) {
    int error = SSL_get_error(tls->ssl, result);
    ERR_clear_error();
    if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
        tls->over = true;
        tls->silent = error != SSL_ERROR_ZERO_RETURN;
    }
}

bool tls_decrypt(struct tls *tls, weir_chain *to) {
    weir_buf room;
    if (tls->over || reserve_to_read(to, &room) != 0) {
        tls->over = true;
        return false;
    }
    size_t n = 0;
    if (!SSL_read_ex(tls->ssl, room.data, room.len, &n))
        note_stall(tls, 0);
    weir_chain_commit(to, &room, n); /* cannot fail, since the chain is as it was */
    return n > 0;
}

size_t tls_encrypt(struct tls *tls, const void *bytes, size_t n) {
    size_t taken = 0;
    if (!tls->over && !SSL_write_ex(tls->ssl, bytes, n, &taken))
        note_stall(tls, 0);
    return taken;
}

void tls_finish(struct tls *tls) {
    weir_chain_clear(&tls->in);
    int result = tls->silent ? 0 : SSL_shutdown(tls->ssl);
    if (result < 0)
        note_stall(tls, result);
    else
        tls->silent = true;
}
