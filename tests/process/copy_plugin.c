/* A plugin that keeps a static copy of the library to itself. */
#include "copy.h"

__attribute__((visibility("default"))) const struct copy plugin_copy = THIS_COPY;
