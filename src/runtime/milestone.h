// A point in one stream's work that other streams can wait for. Unlike a bare event, it keeps its meaning
// when either side is captured: each replay of a graph reaches it anew, and waits for whoever reached it
// last.
#pragma once

#include "runtime/device.h"

typedef struct {
    kiln_event event;
    kiln_event edge;  // joins two streams of one capture,
    uint64_t capture; // which is this one
} kiln_milestone;

// For GPUs only. A milestone that is all zeros may be destroyed too.
kiln_status kiln_milestone_create(const kiln_device *device, kiln_milestone *milestone);
void kiln_milestone_destroy(const kiln_device *device, kiln_milestone *milestone);

kiln_status kiln_milestone_reach(const kiln_device *device, kiln_milestone *milestone, kiln_stream stream);

// Does nothing if it has never been reached.
kiln_status kiln_milestone_await(const kiln_device *device, const kiln_milestone *milestone,
                                 kiln_stream stream);
