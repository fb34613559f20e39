// Runs a target for libFuzzer, in place of the tests' runner.
#include "fuzz/fuzz.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static jmp_buf leave_input;
static uint64_t checksum_before;

void fail_test(test *t, const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "FAIL %s:%d on %s: ", file, line, kiln_device_name(t->device));
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void skip_test(test *t, const char *reason) {
    longjmp(leave_input, 1);
}

void fuzz_before_call(void) {
    checksum_before = fuzz_checksum();
    kiln_fail(KILN_OK, "%s", "");
}

bool fuzz_after_call(test *t, kiln_status status, const char *call) {
    CHECK(status == KILN_OK || (fuzz_is_spoiled() && status != KILN_DEVICE_ERROR), "%s failed: %s", call,
          kiln_last_error());
    CHECK(status == KILN_OK || *kiln_last_error(), "%s failed without a message", call);
    if (status == KILN_OK || status == KILN_BAD_DATA)
        return true;
    CHECK(fuzz_checksum() == checksum_before, "%s changed an array, but was refused: %s", call,
          kiln_last_error());
    return false;
}

KILN_API int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    static test t; // A local would not survive longjmp.
    fuzz_begin(input, size);
    test_guards = false;
    const int gpu = (int)FUZZ_PICK(-1, -1, 0, 1);
    t = (test){.on_gpu = gpu >= 0, .slow = true, .random = {fuzz_below(256)}};
    if (kiln_device_open(t.on_gpu ? KILN_GPU : KILN_CPU, t.on_gpu ? gpu : 0, &t.device) != KILN_OK)
        fail_test(&t, __FILE__, __LINE__, "%s", kiln_last_error());
    t.device->grid_cap = FUZZ_PICK(0, 1, 3);
    t.device->threads = 1;
    if (setjmp(leave_input) == 0)
        fuzz_target(&t);
    test_release_to(&t, NULL);
    kiln_device_close(t.device);
    return 0;
}
