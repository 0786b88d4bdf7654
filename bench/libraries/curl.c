/* libcurl reads a local file into a block that grows by each piece, as its manual's example does.
 */
#include "jobs.h"

#include <curl/curl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FILE_SIZE = 8 << 20 };

static char content[FILE_SIZE], url[64];

struct download {
    char *bytes;
    size_t size;
};

static size_t append(char *piece, size_t one, size_t size, void *context) {
    struct download *download = context;
    char *grown = job_realloc(download->bytes, download->size + one * size);
    if (!grown)
        return 0;
    memcpy(grown + download->size, piece, one * size);
    *download = (struct download){grown, download->size + one * size};
    return one * size;
}

static void start(void) {
    write_text(content, FILE_SIZE);
    int file = memfd_create("download", 0);
    EXPECT(file >= 0 && write(file, content, FILE_SIZE) == FILE_SIZE);
    snprintf(url, sizeof url, "file:///proc/self/fd/%d", file);
    EXPECT(!curl_global_init_mem(CURL_GLOBAL_DEFAULT, job_malloc, job_free, job_realloc, job_strdup,
                                 job_calloc));
}

static bool run(void) {
    struct download download = {0};
    CURL *curl = curl_easy_init();
    CURLcode error = curl ? curl_easy_setopt(curl, CURLOPT_URL, url) : CURLE_OUT_OF_MEMORY;
    if (!error) {
        EXPECT(!curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append) &&
               !curl_easy_setopt(curl, CURLOPT_WRITEDATA, &download) &&
               !curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L));
        error = curl_easy_perform(curl);
    }
    EXPECT(error ? error == CURLE_OUT_OF_MEMORY || error == CURLE_WRITE_ERROR
                 : download.size == FILE_SIZE && !memcmp(download.bytes, content, FILE_SIZE));
    job_free(download.bytes);
    curl_easy_cleanup(curl);
    return !error;
}

const struct job curl_job = {"libcurl", start, run, curl_global_cleanup};
