/* libxml2 parses a document, walks it and writes it out: nodes and short strings that all go at
 * once, and a buffer that doubles. */
#include "jobs.h"

#include <libxml/parser.h>

enum { ITEMS = 10000, PIECE = 16 << 10 };

static char document[ITEMS * 160];
static int length;
static _Thread_local bool ran_out;

static void note_error(void *context, xmlErrorPtr error) {
    (void)context;
    ran_out |= error->code == XML_ERR_NO_MEMORY;
}

static void start(void) {
    length = snprintf(document, sizeof document, "<?xml version=\"1.0\"?>\n<items>");
    for (int i = 0; i < ITEMS; i++)
        length +=
            snprintf(document + length, sizeof document - (size_t)length,
                     "<item id=\"%d\" kind=\"k%d\"><name>item %d</name><note>%0*d</note></item>", i,
                     i % 9, i, 1 + i % 80, i);
    length += snprintf(document + length, sizeof document - (size_t)length, "</items>\n");
    EXPECT(!xmlMemSetup(job_free, job_malloc, job_realloc, job_strdup));
    xmlInitParser();
}

/* In pieces, as from a socket. The xmlReadMemory() of libxml2 2.9 leaks if it cannot copy its
 * input.
 */
static xmlDoc *parse(void) {
    xmlParserCtxt *parser = xmlCreatePushParserCtxt(NULL, NULL, NULL, 0, NULL);
    if (!parser)
        return NULL;
    for (int at = 0; at < length && !ran_out; at += PIECE) {
        bool is_last = length - at <= PIECE;
        int error = xmlParseChunk(parser, document + at, is_last ? length - at : PIECE, is_last);
        EXPECT(!error || ran_out);
    }
    xmlDoc *tree = parser->myDoc;
    xmlFreeParserCtxt(parser);
    return tree;
}

static bool run(void) {
    ran_out = false;
    xmlSetStructuredErrorFunc(NULL, note_error);
    xmlDoc *tree = parse();
    xmlChar *written = NULL;
    int size = 0;
    if (tree && !ran_out) {
        EXPECT(xmlChildElementCount(xmlDocGetRootElement(tree)) == ITEMS);
        xmlDocDumpMemory(tree, &written, &size);
    }
    EXPECT(ran_out || (written && size == length && !memcmp(written, document, (size_t)size)));
    xmlFree(written);
    xmlFreeDoc(tree);
    xmlResetLastError();
    return !ran_out;
}

const struct job xml_job = {"libxml2", start, run, xmlCleanupParser};
