// The optimizers that were built in, and the plug-ins that have been loaded.
#pragma once

#include "embedding/plugin.h"

// Ends with NULL.
KILN_EXTERN const kiln_optimizer *const kiln_built_in_optimizers[];

// It takes over the name of any earlier plug-in, whose handles go on with the code that they have.
KILN_EXTERN kiln_status kiln_register_plugin(const kiln_plugin *plugin);

// Refuses a plug-in that was not compiled for this device.
KILN_EXTERN kiln_status kiln_require_optimizer_code(const kiln_optimizer *optimizer,
                                                    const kiln_device *device);
