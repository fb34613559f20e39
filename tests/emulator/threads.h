// Runs a kernel's threads on the host, one at a time.
#pragma once

#include "runtime/device.h"

enum { EMULATOR_TEAM = 32, EMULATOR_MAX_THREADS = 1024 };

// What the running thread knows of itself. Kiln's grids have one dimension.
typedef struct {
    struct {
        unsigned x;
    } thread, block, threads, blocks;
    int warp_lanes;
    void *dynamic_shared;
} emulator_state;

#ifdef __cplusplus
extern "C" emulator_state emulator;
#else
extern emulator_state emulator;
#endif

typedef void emulator_kernel(const void *arguments);

// Returns when the kernel is done. If the kernel breaks a rule, prints which and aborts.
KILN_EXTERN void emulator_run(emulator_kernel *kernel, const void *arguments, const kiln_grid *grid,
                              int warp_lanes);

// ---- For kernels. Each waits for the rest of the team, or of the block.

KILN_EXTERN uint64_t emulator_shuffle(uint64_t bits, int team_lane, int width);
KILN_EXTERN uint64_t emulator_ballot(bool vote);
KILN_EXTERN void emulator_sync_team(void);
KILN_EXTERN int emulator_sync_block(bool vote); // Counts the votes.
