// What a fuzz target is made of. It builds a valid call from the fuzzer's choices, and passes each argument
// through a function that now and then spoils it. The sanitizers judge the rest.
#pragma once

#include "harness/test.h"

// Each file in targets/ defines this. The device is the CPU or an emulated GPU.
void fuzz_target(test *t);

// ---- Choices. Once the input runs out they are all 0, which must make a valid call.

void fuzz_begin(const uint8_t *input, size_t size);
int64_t fuzz_below(int64_t bound);
int64_t fuzz_size(int64_t most); // more often small than large

#define FUZZ_PICK(...)                                                                                       \
    ((const int64_t[]){__VA_ARGS__}[fuzz_below(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))])

// ---- Spoiling

// Usually `honest`; otherwise a number near it or near the end of some integer type.
int64_t fuzz_number(int64_t honest);

// Host arrays, with a few elements from fuzz_number. The offsets split `total` among `bags`.
int64_t *fuzz_integers(test *t, int64_t count, int64_t low, int64_t end);
int64_t *fuzz_offsets(test *t, int64_t bags, int64_t total);

// Usually `array`; otherwise one that is null, short, misaligned, of another type, out of the device's reach
// or inside an earlier one. It claims memory that is not there only with a count past every limit.
kiln_array fuzz_spoil(test *t, kiln_array array);

// New arrays, through fuzz_spoil. NULL values give random bits.
kiln_array fuzz_array(test *t, kiln_dtype dtype, int64_t count, const int64_t *values);
kiln_workspace fuzz_workspace(test *t, size_t bytes);

// Whether anything has been spoiled since fuzz_begin.
bool fuzz_is_spoiled(void);

// ---- Calls

// Of every array that fuzz_spoil has returned.
uint64_t fuzz_checksum(void);

// Whether the call did its work. One that did not must give a reason and leave every array as it was, and
// one with nothing spoiled must succeed.
#define FUZZ_CALL(call) (fuzz_before_call(), fuzz_after_call(t, (call), #call))
void fuzz_before_call(void);
bool fuzz_after_call(test *t, kiln_status status, const char *call);

// For a target whose own choices may be refused.
void fuzz_allow_refusal(void);
