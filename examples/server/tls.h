/* TLS with no I/O: OpenSSL takes records from one chain, and puts records in another.
 *
 * It decrypts straight into a chain's room, and encrypts from wherever the bytes lie. Its own
 * state, which includes one record each way while that is unfinished, is outside the budget. */
#ifndef TLS_H
#define TLS_H

#include "server.h"

#include <openssl/ssl.h>

struct tls {
    SSL *ssl;           /* NULL for plain HTTP */
    weir_chain in, out; /* records from the socket, and to it */
    bool over;          /* the peer has said goodbye, or something has failed */
    bool silent;        /* nothing more is to be encrypted */
};

/* Reads the certificate and key, or exits. */
void tls_start(struct server *server);
void tls_stop(struct server *server);

/* The struct must not move afterwards. False if out of memory, and tls_close() is still needed. */
bool tls_open(struct tls *tls, const struct server *server, weir_account *in, weir_account *out);
void tls_close(struct tls *tls);

/* These two get nowhere if `in` needs filling or `out` needs sending, or once `over` is set. */
bool tls_decrypt(struct tls *tls, weir_chain *to);
/* Returns how many bytes it took. After 0, the next call must offer the same ones, or more. */
size_t tls_encrypt(struct tls *tls, const void *bytes, size_t n);

/* Says goodbye. Call it again whenever `out` has been sent. */
void tls_finish(struct tls *tls);

#endif
