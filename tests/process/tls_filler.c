/* A plugin that takes a word of the static thread-local storage that the loader keeps spare. */
static _Thread_local long word __attribute__((tls_model("initial-exec")));

__attribute__((visibility("default"))) long *tls_filler_word(void) {
    return &word;
}
