/* The part of a config that is about looking after objects: ageing, validation, the pace of
 * construction and leaks. */
#ifndef WEIR_UPKEEP_H
#define WEIR_UPKEEP_H

#include "config.h"

/* Returns NULL, or what is wrong. */
const char *weir__check_upkeep(const weir_config *config);
/* Fills in its defaults, and what follows from it. */
void weir__settings_for_upkeep(struct settings *settings);

#endif
