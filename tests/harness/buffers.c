// Memory that belongs to a test.
#include "harness/test.h"

#include <stdlib.h>

enum { GUARD_BYTES = 256, GUARD = 0xa5, POISON = 0xff };

bool test_guards = true;

struct test_block {
    test_block *older;
    void (*destroy)(void *); // NULL for an array
    void *object;
    kiln_memory_kind kind;
    size_t before, bytes, after;
};

static void push(test *t, test_block block) {
    block.older = t->blocks;
    test_block *kept = malloc(sizeof *kept);
    CHECK(kept, "out of memory");
    *kept = block;
    t->blocks = kept;
}

void test_defer(test *t, void (*destroy)(void *), void *object) {
    push(t, (test_block){.destroy = destroy, .object = object});
}

void *test_memory(test *t, int64_t count, size_t element_bytes) {
    void *memory = calloc(count ? count : 1, element_bytes);
    if (!memory)
        skip_test(t, "not enough host memory");
    test_defer(t, free, memory);
    return memory;
}

kiln_array test_array_in(test *t, kiln_memory_kind kind, kiln_dtype dtype, int64_t count,
                         const void *contents, int shift) {
    const size_t size = kiln_dtype_size(dtype), guard = test_guards ? GUARD_BYTES : 0;
    test_block block = {.kind = kind, .before = guard + shift * size, .bytes = count * size, .after = guard};
    const kiln_status status =
        kiln_allocate(t->device, kind, block.before + block.bytes + block.after, &block.object);
    if (status == KILN_OUT_OF_MEMORY)
        skip_test(t, kiln_last_error());
    CHECK_OK(status);
    push(t, block);
    if (!block.object)
        return (kiln_array){NULL, 0, dtype};

    char *data = (char *)block.object + block.before;
    CHECK_OK(kiln_fill(t->device, block.object, GUARD, block.before, t->stream));
    CHECK_OK(kiln_fill(t->device, data + block.bytes, GUARD, block.after, t->stream));
    CHECK_OK(contents ? kiln_copy(t->device, data, contents, block.bytes, t->stream)
                      : kiln_fill(t->device, data, POISON, block.bytes, t->stream));
    CHECK_OK(kiln_synchronize(t->device, t->stream));
    return (kiln_array){data, count, dtype};
}

kiln_array test_array(test *t, kiln_dtype dtype, int64_t count, const void *contents) {
    return test_array_in(t, KILN_DEVICE_MEMORY, dtype, count, contents, 0);
}

kiln_workspace test_workspace(test *t, size_t bytes) {
    return (kiln_workspace){test_array(t, KILN_U8, (int64_t)bytes, NULL).data, bytes};
}

void *test_fetch(test *t, kiln_array array) {
    const size_t size = kiln_dtype_size(array.dtype);
    void *copy = test_memory(t, array.count, size);
    CHECK_OK(kiln_copy(t->device, copy, array.data, array.count * size, t->stream));
    CHECK_OK(kiln_synchronize(t->device, t->stream));
    return copy;
}

static bool guard_is_intact(test *t, const char *guard) {
    unsigned char seen[GUARD_BYTES], expected[GUARD_BYTES];
    memset(expected, GUARD, GUARD_BYTES);
    return kiln_copy(t->device, seen, guard, GUARD_BYTES, t->stream) == KILN_OK &&
           kiln_synchronize(t->device, t->stream) == KILN_OK && memcmp(seen, expected, GUARD_BYTES) == 0;
}

void test_release_to(test *t, const test_block *mark) {
    while (t->blocks != mark) {
        const test_block block = *t->blocks;
        free(t->blocks);
        t->blocks = block.older;
        if (block.destroy) {
            block.destroy(block.object);
            continue;
        }
        const char *base = block.object;
        const bool intact = !block.after || (guard_is_intact(t, base + block.before - GUARD_BYTES) &&
                                             guard_is_intact(t, base + block.before + block.bytes));
        kiln_release(t->device, block.kind, block.object);
        CHECK(intact, "the guard around an array of %zu bytes was overwritten, or the device failed",
              block.bytes);
    }
}
