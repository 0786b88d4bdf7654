/* Criterion starts a process for each test, and starts libgit2 in it, to print differences. That
 * has Mbed TLS parse all of the system's certificates, which takes longer than most tests do. This
 * takes the place of its function, and libgit2 goes on without them. */
int mbedtls_x509_crt_parse_file(void *chain, const char *path) {
    (void)chain, (void)path;
    return -1;
}
