// Turns the fuzzer's bytes into arguments.
#include "fuzz/fuzz.h"

enum { MAX_ARRAYS = 256, SPOIL_ONE_IN = 32 };

static struct {
    const uint8_t *next, *end;
    bool spoiled;
    kiln_array arrays[MAX_ARRAYS];
    int array_count;
} input;

void fuzz_begin(const uint8_t *bytes, size_t size) {
    input = (__typeof__(input)){bytes, bytes + size};
}

int64_t fuzz_below(int64_t bound) {
    uint64_t choice = 0;
    for (int shift = 0; (bound - 1) >> shift > 0 && shift < 56 && input.next < input.end; shift += 8)
        choice |= (uint64_t)*input.next++ << shift;
    return bound > 0 ? (int64_t)(choice % (uint64_t)bound) : 0;
}

int64_t fuzz_size(int64_t most) {
    const int bits = 1 + (int)fuzz_below(kiln_bits_for(most + 1) + 1);
    return fuzz_below(kiln_min(most + 1, INT64_C(1) << bits));
}

bool fuzz_is_spoiled(void) {
    return input.spoiled;
}

void fuzz_allow_refusal(void) {
    input.spoiled = true;
}

static bool spoils(void) {
    const bool now = fuzz_below(SPOIL_ONE_IN) == SPOIL_ONE_IN - 1;
    input.spoiled |= now;
    return now;
}

static int64_t odd_number(int64_t honest) {
    const uint64_t near = FUZZ_PICK(honest, 0, 1 << 15, 1 << 16, INT32_MIN, INT32_MAX, UINT32_MAX,
                                    INT64_C(1) << 48, INT64_C(1) << 62, INT64_MAX);
    return (int64_t)(near + fuzz_below(5) - 2);
}

int64_t fuzz_number(int64_t honest) {
    return spoils() ? odd_number(honest) : honest;
}

static int64_t *with_odd_numbers(int64_t *values, int64_t count) {
    for (int tries = 0; tries < 3 && count > 0; tries++) {
        if (spoils()) {
            int64_t *value = &values[fuzz_below(count)];
            *value = odd_number(*value);
        }
    }
    return values;
}

int64_t *fuzz_integers(test *t, int64_t count, int64_t low, int64_t end) {
    int64_t *values = test_memory(t, count, sizeof *values);
    const int64_t spread = kiln_max(1, (end - low) >> FUZZ_PICK(0, 0, 3, 40));
    for (int64_t i = 0; i < count; i++)
        values[i] = kiln_max(low, end - 1 - random_below(&t->random, spread));
    return with_odd_numbers(values, count);
}

int64_t *fuzz_offsets(test *t, int64_t bags, int64_t total) {
    int64_t *offsets = test_memory(t, bags + 1, sizeof *offsets);
    const int64_t unevenness = FUZZ_PICK(2, 2, 8, 1000);
    for (int64_t bag = 0; bag < bags; bag++) {
        const int64_t left = total - offsets[bag];
        offsets[bag + 1] =
            offsets[bag] + kiln_min(left, random_below(&t->random, 2 + unevenness * left / (bags - bag)));
    }
    return with_odd_numbers(offsets, bags + 1);
}

static int64_t bytes_of(kiln_array array) {
    const bool exists = array.data && array.count >= 0 && array.count <= INT32_MAX;
    return exists ? array.count * (int64_t)kiln_dtype_size(array.dtype) : 0;
}

// In memory of exactly its own size, so that the sanitizer sees a step past its end.
static kiln_array copy_of(test *t, kiln_array array, int64_t bytes, int shift) {
    array.data = test_array_in(t, KILN_DEVICE_MEMORY, KILN_U8, bytes, array.data, shift).data;
    array.count = bytes / kiln_max(1, (int64_t)kiln_dtype_size(array.dtype));
    return array;
}

static kiln_array inside_an_earlier_array(kiln_array array) {
    const kiln_array other = input.arrays[fuzz_below(input.array_count)];
    const int64_t size = kiln_max(1, (int64_t)kiln_dtype_size(array.dtype)), room = bytes_of(other) / size;
    array.count = kiln_min(array.count, room);
    array.data = room ? (char *)other.data + fuzz_below(room - array.count + 1) * size : NULL;
    return array;
}

static kiln_array spoiled(test *t, kiln_array array) {
    const int64_t bytes = bytes_of(array);
    switch (fuzz_below(8)) {
    case 0: return copy_of(t, array, bytes - kiln_min(bytes, 1 + fuzz_size(bytes)), 0);
    case 1: return copy_of(t, array, bytes, 1 + (int)fuzz_below(15));
    case 2: array.dtype = fuzz_below(KILN_DTYPES + 2) - 1; return copy_of(t, array, bytes, 0);
    case 3: array.data = NULL; return array;
    case 4: array.data = test_fetch(t, (kiln_array){array.data, bytes, KILN_U8}); return array;
    case 5:
        array.count = FUZZ_PICK(-1, INT64_MIN, INT64_MAX, INT64_C(1) << 61, (INT64_C(1) << 48) + 1);
        return array;
    case 6: return (kiln_array){0};
    default: return inside_an_earlier_array(array);
    }
}

kiln_array fuzz_spoil(test *t, kiln_array array) {
    if (spoils())
        array = spoiled(t, array);
    if (input.array_count < MAX_ARRAYS)
        input.arrays[input.array_count++] = array;
    return array;
}

kiln_array fuzz_array(test *t, kiln_dtype dtype, int64_t count, const int64_t *values) {
    const size_t size = kiln_dtype_size(dtype);
    const kiln_array array =
        test_array_in(t, KILN_DEVICE_MEMORY, dtype, count, NULL, (int)FUZZ_PICK(0, 0, 1, 3));
    for (int64_t i = 0; i < count; i++) { // The host can reach an emulated GPU's memory.
        const uint64_t bits = values ? (uint64_t)values[i] : random_bits(&t->random);
        memcpy((char *)array.data + i * size, &bits, size);
    }
    return fuzz_spoil(t, array);
}

kiln_workspace fuzz_workspace(test *t, size_t bytes) {
    const kiln_array array = fuzz_spoil(t, test_array(t, KILN_U8, (int64_t)bytes, NULL));
    return (kiln_workspace){array.data, array.dtype == KILN_U8 ? array.count : bytes_of(array)};
}

uint64_t fuzz_checksum(void) {
    uint64_t sum = 0;
    for (const kiln_array *array = input.arrays; array < input.arrays + input.array_count; array++)
        for (int64_t i = 0, bytes = bytes_of(*array); i < bytes; i++)
            sum = sum * 31 + ((const uint8_t *)array->data)[i];
    return sum;
}
