// Runs a job on the CPU. An operator's kernel knows only contiguous numbers of its working type, so this
// cuts the two inner loops into tiles, packs what is strided, and converts what is narrow, inside L1.
#include "binary/cpu/elements.h"
#include "binary/job.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a narrow scalar is read from the start of an i32");

enum {
    TILE_BYTES = 8192,
    STEP_BYTES = 2048,     // converted at a time
    LONG_ROW_BYTES = 1024, // worth computing where it lies
    CROSSED_ROW_BYTES = 128,
    SUM_PARTS = 512, // fixed, so that the number of threads cannot change a sum
};

typedef struct {
    const kiln_binary_job *job;
    kiln_binary_cpu_kernel *kernel;
    kiln_fault_log faults;
    kiln_layout layout;
    kiln_dtype working;
    int sizes[KILN_SLOTS]; // of elements
    int rows, columns, step;
    int64_t tiles_across, tiles_down, tiles;
} tiling;

typedef struct {
    int rows, columns;
    int64_t offsets[KILN_SLOTS];
} tile;

typedef struct {
    _Alignas(64) char packed[KILN_SLOTS][TILE_BYTES], converted[KILN_SLOTS][STEP_BYTES];
    tile last; // A broadcast operand that has not moved is packed already.
} buffers;

static void choose_tile(tiling *t, int element_bytes) {
    kiln_layout *layout = &t->layout;
    const int capacity = TILE_BYTES / element_bytes;
    if (layout->loops[0].size * layout->loops[1].size < KILN_BINARY_CHUNK)
        kiln_promote_loop(layout, kiln_longest_loop(layout, 1));
    const int64_t columns = layout->loops[0].size, rows = layout->loops[1].size;
    const int64_t widest =
        layout->crossed ? kiln_max(CROSSED_ROW_BYTES / element_bytes, capacity / rows) : capacity;
    t->columns = (int)kiln_min(columns, widest);
    const bool by_row = !layout->crossed && columns * element_bytes >= LONG_ROW_BYTES;
    t->rows = by_row ? 1 : (int)kiln_min(rows, capacity / t->columns);

    t->tiles_across = kiln_ceil_div(columns, t->columns);
    t->tiles_down = kiln_ceil_div(rows, t->rows);
    t->tiles = t->job->count / (rows * columns) * t->tiles_across * t->tiles_down;
}

static tiling plan_tiles(const kiln_device *device, const kiln_binary_job *job, kiln_fault_log faults) {
    tiling t = {job, job->entry->cpu[device->isa], faults, job->layout};
    t.working = kiln_is_half(job->constants.dtype) ? KILN_F32 : job->constants.dtype;
    t.step = STEP_BYTES / (int)kiln_dtype_size(t.working);
    int largest = 1;
    for (int slot = 0; slot < job->slots; slot++) {
        t.sizes[slot] = (int)kiln_dtype_size(job->dtypes[slot]);
        largest = (int)kiln_max(largest, t.sizes[slot]);
        if (slot != KILN_SLOT_OUT && !t.layout.data[slot])
            t.layout.data[slot] = (char *)&job->scalars[slot];
    }
    choose_tile(&t, largest);
    return t;
}

static tile locate(const tiling *t, int64_t index) {
    const kiln_loop *loops = t->layout.loops;
    int64_t at[KILN_MAX_DIMS] = {index % t->tiles_across * t->columns};
    index /= t->tiles_across;
    at[1] = index % t->tiles_down * t->rows;
    index /= t->tiles_down;
    for (int i = 2; index; index /= loops[i++].size)
        at[i] = index % loops[i].size;

    tile here = {(int)kiln_min(t->rows, loops[1].size - at[1]),
                 (int)kiln_min(t->columns, loops[0].size - at[0])};
    for (int i = 0; i < t->layout.depth; i++)
        for (int slot = 0; slot < KILN_SLOTS; slot++)
            here.offsets[slot] += at[i] * loops[i].strides[slot];
    return here;
}

static matrix in_memory(const tiling *t, const tile *here, int slot) {
    return (matrix){t->layout.data[slot] + here->offsets[slot] * t->sizes[slot],
                    t->layout.loops[0].strides[slot], t->layout.loops[1].strides[slot]};
}

static bool is_contiguous(matrix m, const tile *here) {
    return m.column_stride == 1 && (here->rows == 1 || m.row_stride == here->columns);
}

static char *pack_input(const tiling *t, buffers *own, const tile *here, int slot) {
    const matrix source = in_memory(t, here, slot), packed = {own->packed[slot], 1, here->columns};
    if (is_contiguous(source, here))
        return source.data;
    if (here->offsets[slot] != own->last.offsets[slot] || here->rows != own->last.rows ||
        here->columns != own->last.columns)
        copy_matrix(packed, source, here->rows, here->columns, t->sizes[slot]);
    return packed.data;
}

static void report_zero_divisors(const tiling *t, const tile *here, const void *divisors) {
    const matrix out = in_memory(t, here, KILN_SLOT_OUT);
    const int64_t origin = t->job->out_offset + here->offsets[KILN_SLOT_OUT];
    for (int i = 0; i < here->rows * here->columns; i++)
        if (kiln_any_integer_at(divisors, t->working, i) == 0)
            kiln_report_fault(
                t->faults, KILN_FAULT_DIVISOR,
                origin + i / here->columns * out.row_stride + i % here->columns * out.column_stride, 0);
}

// Computes `count` elements, whole chunks, from `first` on. A reduction gets the sum of the first `wanted`.
static double compute_step(const tiling *t, buffers *own, char *const data[KILN_SLOTS], int first, int count,
                           int wanted) {
    const kiln_binary_job *job = t->job;
    void *numbers[KILN_SLOTS] = {own->converted[KILN_SLOT_OUT]};
    for (int slot = KILN_SLOT_A; slot < job->slots; slot++) {
        char *elements = data[slot] + (ptrdiff_t)first * t->sizes[slot];
        numbers[slot] = job->dtypes[slot] == t->working ? elements : own->converted[slot];
        if (job->dtypes[slot] != t->working)
            widen(numbers[slot], t->working, elements, job->dtypes[slot], count);
    }
    if (job->total) {
        t->kernel(numbers, count, &job->constants);
        return sum_of(numbers[KILN_SLOT_OUT], t->working, wanted);
    }
    char *out = data[KILN_SLOT_OUT] + (ptrdiff_t)first * t->sizes[KILN_SLOT_OUT];
    if (job->constants.dtype == t->working)
        numbers[KILN_SLOT_OUT] = out;
    t->kernel(numbers, count, &job->constants);
    if (job->constants.dtype != t->working)
        narrow(out, job->constants.dtype, numbers[KILN_SLOT_OUT], count);
    return 0;
}

// Less than a chunk is filled up with copies of its first element.
static double compute_remainder(const tiling *t, buffers *own, char *const data[KILN_SLOTS], int first,
                                int count) {
    _Alignas(64) char chunks[KILN_SLOTS][KILN_BINARY_CHUNK * sizeof(double)];
    char *const padded[KILN_SLOTS] = {chunks[0], chunks[1], chunks[2], chunks[3]};
    for (int slot = KILN_SLOT_A; slot < t->job->slots; slot++) {
        const size_t size = t->sizes[slot];
        const matrix first_element = {data[slot] + first * size};
        copy_matrix((matrix){padded[slot], 1}, first_element, 1, KILN_BINARY_CHUNK, t->sizes[slot]);
        memcpy(padded[slot], first_element.data, count * size);
    }
    const double sum = compute_step(t, own, padded, 0, KILN_BINARY_CHUNK, count);
    const size_t size = t->sizes[KILN_SLOT_OUT];
    if (!t->job->total)
        memcpy(data[KILN_SLOT_OUT] + first * size, padded[KILN_SLOT_OUT], count * size);
    return sum;
}

static double compute_tile(const tiling *t, buffers *own, const tile *here) {
    const kiln_binary_job *job = t->job;
    const int count = here->rows * here->columns, whole = count & -KILN_BINARY_CHUNK;
    const matrix out = job->total ? (matrix){0} : in_memory(t, here, KILN_SLOT_OUT);
    const bool unpacks = !job->total && !is_contiguous(out, here);
    char *data[KILN_SLOTS] = {unpacks ? own->packed[KILN_SLOT_OUT] : out.data};
    for (int slot = KILN_SLOT_A; slot < job->slots; slot++)
        data[slot] = pack_input(t, own, here, slot);
    own->last = *here;
    if (job->entry->divides && !kiln_is_floating(t->working) &&
        has_zero(data[KILN_SLOT_B], t->working, count))
        report_zero_divisors(t, here, data[KILN_SLOT_B]);

    double sum = 0;
    for (int first = 0; first < whole; first += t->step) {
        const int taken = (int)kiln_min(t->step, whole - first);
        sum += compute_step(t, own, data, first, taken, taken);
    }
    if (whole < count)
        sum += compute_remainder(t, own, data, whole, count - whole);
    if (unpacks)
        copy_matrix(out, (matrix){data[KILN_SLOT_OUT], 1, here->columns}, here->rows, here->columns,
                    t->sizes[KILN_SLOT_OUT]);
    return sum;
}

static double compute_part(const tiling *t, int part, int parts) {
    buffers own;
    own.last = (tile){0};
    double sum = 0;
    for (int64_t index = t->tiles * part / parts; index < t->tiles * (part + 1) / parts; index++) {
        const tile here = locate(t, index);
        sum += compute_tile(t, &own, &here);
    }
    return sum;
}

// About as many elements as take the time to wake a thread.
static int64_t elements_per_thread(const kiln_binary_entry *entry) {
    return entry->costly ? 1024 : 16384;
}

static double compute_all(const kiln_device *device, const kiln_binary_job *job, kiln_fault_log faults) {
    const tiling t = plan_tiles(device, job, faults);
    const int threads =
        (int)kiln_min(t.tiles, kiln_threads_for(device, job->count, elements_per_thread(job->entry)));
    const int parts = job->total ? (int)kiln_min(t.tiles, SUM_PARTS) : threads;
    if (parts == 1)
        return compute_part(&t, 0, 1);

    double sums[SUM_PARTS], sum = 0;
#pragma omp parallel for num_threads(threads) schedule(static)
    for (int part = 0; part < parts; part++) {
        const double part_sum = compute_part(&t, part, parts);
        if (job->total)
            sums[part] = part_sum;
    }
    for (int part = 0; job->total && part < parts; part++)
        sum += sums[part];
    return sum;
}

void KILN_ISA_NAME(kiln_binary_run)(const kiln_device *device, const kiln_binary_job *job,
                                    kiln_fault_log faults) {
    const double sum = job->count ? compute_all(device, job, faults) : 0;
    if (job->total)
        kiln_store_total(job->total, job->constants.dtype, sum / job->divisor);
}
