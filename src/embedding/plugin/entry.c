// Compiled into each plug-in: the symbol that kiln_optimizer_load looks for.
#include "embedding/plugin.h"

extern const kiln_optimizer KILN_DESCRIPTION;

KILN_API const kiln_plugin kiln_plugin_entry = {KILN_VERSION, KILN_LAYOUT, &KILN_DESCRIPTION,
                                                KILN_IF_GPU(kiln_plugin_connect),
                                                KILN_IF_GPU(kiln_plugin_covers)};
