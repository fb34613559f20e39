#pragma once

#include "binary/gpu/arguments.h"
#include "binary/job.h"

// A launch visits no more elements than this, and moves no farther in any tensor. Even with the padding of
// its tiles it then has fewer than 2^31 runs.
enum { KILN_LAUNCH_ELEMENTS = 1 << 28, KILN_LAUNCH_REACH = INT32_MAX };

// Fills in the tensors, the axes and their bounds for a piece of the job's layout.
void kiln_plan_runs(const kiln_binary_job *job, const kiln_layout *layout, kiln_binary_arguments *arguments);
