// Each thread of a block is a fiber. The order is legal but as unkind as it can be, so that a missing barrier
// gives a wrong result: a lane runs until it must wait for its team, a team until it must wait for its block,
// and a block to its end. Blocks, teams and lanes each run upwards at some times and downwards at others.
#include "emulator/threads.h"

#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10, CACHE_LINE = 64 };

typedef enum { RUNNING, AT_SHUFFLE, AT_BALLOT, AT_TEAM_BARRIER, AT_BLOCK_BARRIER, FINISHED } stop;
static const char *const stop_names[] = {[AT_SHUFFLE] = "shuffle",
                                         [AT_BALLOT] = "ballot",
                                         [AT_TEAM_BARRIER] = "sync_team",
                                         [AT_BLOCK_BARRIER] = "__syncthreads",
                                         [FINISHED] = "the kernel's end"};

typedef struct fiber {
    void *registers[5];
    struct fiber *next; // to run, or in the list of idle fibers
    unsigned thread;
    stop stopped;
} fiber;

// What lanes hand in while they come to a stop, and read once all have.
typedef struct {
    uint64_t values[EMULATOR_TEAM];
    uint32_t votes;
} exchange;

emulator_state emulator;

static emulator_kernel *running_kernel;
static const void *running_arguments;
static fiber scheduler, *current, *idle;
static stop team_stop;
static exchange exchanges[2], *writing = &exchanges[0], *reading = &exchanges[1];
static int block_votes, counted_block_votes;

static __attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "emulator: block %u, thread %u: ", emulator.block.x, emulator.thread.x);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    __sanitizer_print_stack_trace();
    abort();
}

// ---- Fibers. GCC's jump builtins take nanoseconds, where swapcontext makes a system call.

static __attribute__((noipa)) _Noreturn void resume(fiber *to) {
    current = to;
    emulator.thread.x = to->thread;
    __builtin_longjmp(to->registers, 1);
}

static __attribute__((noipa)) void switch_to(fiber *to) {
    if (!__builtin_setjmp(current->registers))
        resume(to);
}

static bool waits_for_team(stop at) {
    return at < AT_BLOCK_BARRIER;
}

static void stop_at(stop at) {
    if (team_stop == RUNNING)
        team_stop = at;
    if (at != team_stop && (waits_for_team(at) || waits_for_team(team_stop)))
        fail("this lane reached %s, but another of its team reached %s\n", stop_names[at],
             stop_names[team_stop]);
    current->stopped = at;
    switch_to(current->next);
}

static void fiber_main(void) {
    switch_to(&scheduler);
    for (;;) {
        running_kernel(running_arguments);
        stop_at(FINISHED);
    }
}

static __attribute__((noipa)) fiber *create_fiber(void) {
    static fiber fibers[EMULATOR_MAX_THREADS];
    static size_t count;
    char *stack =
        mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t context;
    if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE) || getcontext(&context))
        fail("no memory for a stack\n");
    // Staggered, or the top of every stack would fall in the same set of the cache.
    context.uc_stack =
        (stack_t){.ss_sp = stack + GUARD_BYTES, .ss_size = STACK_BYTES - count % 64 * 5 * CACHE_LINE};
    context.uc_link = NULL;
    makecontext(&context, fiber_main, 0);
    current = &fibers[count++];
    if (!__builtin_setjmp(scheduler.registers))
        setcontext(&context);
    return &fibers[count - 1];
}

static fiber *take_fiber(void) {
    fiber *taken = idle ? idle : create_fiber();
    idle = taken->next;
    return taken;
}

// ---- Scheduling

static unsigned in_order(unsigned i, unsigned count, bool downwards) {
    return downwards ? count - 1 - i : i;
}

// Returns the first of a chain of lanes that ends at the scheduler.
static fiber *start_team(unsigned team, bool downwards) {
    const unsigned first = team * EMULATOR_TEAM, lanes = kiln_min(EMULATOR_TEAM, emulator.threads.x - first);
    fiber *chain = &scheduler;
    for (unsigned i = 0; i < lanes; i++) {
        fiber *lane = take_fiber();
        lane->thread = first + in_order(i, lanes, !downwards);
        lane->next = chain;
        chain = lane;
    }
    return chain;
}

// Runs a team to its next block barrier, and drops the lanes that finish from its chain.
static void run_team(fiber **chain) {
    do {
        team_stop = RUNNING;
        writing->votes = 0;
        switch_to(*chain);
        exchange *const written = writing;
        writing = reading;
        reading = written;
    } while (waits_for_team(team_stop));
    while (*chain != &scheduler) {
        fiber *lane = *chain;
        if (lane->stopped == FINISHED) {
            *chain = lane->next;
            lane->next = idle;
            idle = lane;
        } else {
            chain = &lane->next;
        }
    }
}

static void run_block(bool downwards) {
    fiber *chains[EMULATOR_MAX_THREADS / EMULATOR_TEAM] = {0};
    const unsigned teams = kiln_ceil_div(emulator.threads.x, EMULATOR_TEAM);
    for (unsigned left = teams; left > 0;) {
        block_votes = 0;
        for (unsigned i = 0; i < teams; i++) {
            const unsigned team = in_order(i, teams, downwards);
            if (chains[team] == &scheduler)
                continue;
            if (!chains[team])
                chains[team] = start_team(team, downwards != team % 2);
            run_team(&chains[team]);
            left -= chains[team] == &scheduler;
        }
        counted_block_votes = block_votes;
    }
}

void emulator_run(emulator_kernel *kernel, const void *arguments, const kiln_grid *grid, int warp_lanes) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned launches;
    pthread_mutex_lock(&lock);
    // The parity of the count's bits has no period, so a repeated series of kernels meets both orders.
    const bool downwards = __builtin_parity(launches++);
    running_kernel = kernel;
    running_arguments = arguments;
    current = &scheduler;
    emulator =
        (emulator_state){.threads = {grid->threads}, .blocks = {grid->blocks}, .warp_lanes = warp_lanes};
    if (posix_memalign(&emulator.dynamic_shared, 128, grid->shared_bytes))
        fail("no memory to share\n");
    for (unsigned i = 0; i < emulator.blocks.x; i++) {
        emulator.block.x = in_order(i, emulator.blocks.x, downwards);
        memset(emulator.dynamic_shared, 0xff, grid->shared_bytes);
        run_block(downwards != i % 2);
    }
    free(emulator.dynamic_shared);
    pthread_mutex_unlock(&lock);
}

// ---- What kernels call

uint64_t emulator_shuffle(uint64_t bits, int team_lane, int width) {
    if (width > EMULATOR_TEAM || width < 1 || (width & (width - 1)))
        fail("a shuffle's width is %d, but must be a power of two and at most a team\n", width);
    writing->values[current->thread % EMULATOR_TEAM] = bits;
    stop_at(AT_SHUFFLE);
    return reading->values[(unsigned)team_lane % EMULATOR_TEAM];
}

uint64_t emulator_ballot(bool vote) {
    writing->votes |= (uint32_t)vote << current->thread % EMULATOR_TEAM;
    stop_at(AT_BALLOT);
    const uint64_t ours = reading->votes, theirs = ~reading->votes;
    if (emulator.warp_lanes == EMULATOR_TEAM)
        return ours;
    // The wave's other team may be anywhere, so its half is made to differ.
    return current->thread & EMULATOR_TEAM ? ours << EMULATOR_TEAM | theirs : theirs << EMULATOR_TEAM | ours;
}

void emulator_sync_team(void) {
    stop_at(AT_TEAM_BARRIER);
}

int emulator_sync_block(bool vote) {
    block_votes += vote;
    stop_at(AT_BLOCK_BARRIER);
    return counted_block_votes;
}
