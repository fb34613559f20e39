// What passes between the library and an optimizer that was built as a plug-in.
#pragma once

#include "embedding/optimizer_code.h"

#if KILN_HAS_GPU
#    include "embedding/gpu/plan.h"
#endif

// The library's functions that a plug-in's GPU code calls. It does not link with the library, which may be
// static.
typedef struct kiln_plugin_host kiln_plugin_host;
#if KILN_HAS_GPU
struct kiln_plugin_host {
    __typeof__(kiln_fail) *fail;
    __typeof__(kiln_launch) *launch;
    __typeof__(kiln_gpu_prepare_backward) *prepare_backward;
};
#endif

// A plug-in exports one of these, as kiln_plugin_entry. The first two members must never move.
typedef struct {
    const char *version;
    uint32_t layout; // from scripts/optimizer/layout.sh
    const kiln_optimizer *optimizer;
    // These are NULL without GPU code.
    void (*connect)(const kiln_plugin_host *host);
    bool (*covers)(const kiln_device *gpu);
} kiln_plugin;

KILN_EXTERN void kiln_plugin_connect(const kiln_plugin_host *host);
KILN_EXTERN bool kiln_plugin_covers(const kiln_device *gpu);
