// Runs a job on the CPU. An operator's kernel knows only contiguous strips, so this cuts the two inner loops
// into tiles, and packs whatever is strided into buffers that stay in L1.
#include "binary/cpu/elements.h"
#include "binary/job.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a narrow number is read from the start of a wide one");

enum {
    TILE_BYTES = 16384,
    LONG_ROW = 128,  // Each such row is a strip; shorter ones are packed together into one.
    SUM_PARTS = 512, // fixed, so that the number of threads cannot change a sum
};

typedef struct {
    const kiln_binary_job *job;
    kiln_binary_cpu_kernel *kernel;
    kiln_fault_log faults;
    kiln_layout layout;
    kiln_dtype dtypes[KILN_SLOTS];
    int sizes[KILN_SLOTS]; // of elements
    int threads, rows, columns;
    bool by_row, in_place;
    int64_t tiles_across, tiles_down, tiles;
} tiling;

typedef struct {
    int rows, columns;
    int64_t offsets[KILN_SLOTS];
} tile;

typedef struct {
    _Alignas(LINE_BYTES) char packed[KILN_SLOTS][TILE_BYTES + LINE_BYTES];
    tile last; // A broadcast operand that has not moved is packed already.
} buffers;

// A tile's strips, and the bytes from each to the next.
typedef struct {
    kiln_strip next[KILN_SLOTS];
    int64_t advance[KILN_SLOTS];
    int count, length;
} strips;

// About as many elements as take the time to wake a thread.
static int64_t elements_per_thread(const kiln_binary_entry *entry) {
    return entry->costly ? 1024 : 16384;
}

static bool may_divide_by_zero(const kiln_binary_job *job) {
    return job->entry->divides && !kiln_is_floating(job->constants.dtype);
}

// Whether each element is touched just once and where it lies, so that a tile need not fit in L1.
static bool is_streamed(const tiling *t) {
    const kiln_loop *loops = t->layout.loops;
    bool streamed = t->by_row && !t->job->total && !may_divide_by_zero(t->job);
    for (int slot = 0; slot < t->job->slots; slot++)
        streamed &= loops[0].strides[slot] == 1 || (slot != KILN_SLOT_OUT && loops[0].strides[slot] == 0);
    return streamed;
}

// Fewer tiles take less setting up. Each thread keeps enough of them for the shares to be even.
static void grow_tile(tiling *t, int element_bytes) {
    enum { MOST_ELEMENTS = 1 << 20, TILES_PER_THREAD = 16 };
    const int64_t capacity = kiln_min(t->job->count / t->threads / TILES_PER_THREAD, MOST_ELEMENTS);
    if (capacity <= TILE_BYTES / element_bytes)
        return;
    // A broadcast column takes a chunk of its buffer for each row.
    const int most_rows = TILE_BYTES / (KILN_BINARY_CHUNK * element_bytes);
    t->columns = (int)kiln_min(t->layout.loops[0].size, capacity & -KILN_BINARY_CHUNK);
    t->rows = (int)kiln_min(t->layout.loops[1].size, kiln_min(capacity / t->columns, most_rows));
}

static void choose_tile(tiling *t, int element_bytes) {
    kiln_layout *layout = &t->layout;
    const int capacity = TILE_BYTES / element_bytes;
    if (layout->loops[0].size * layout->loops[1].size < KILN_BINARY_CHUNK)
        kiln_promote_loop(layout, kiln_longest_loop(layout, 1));
    const int64_t columns = layout->loops[0].size, rows = layout->loops[1].size;
    // A transposed tensor needs enough rows to use its lines whole.
    const int least_rows = layout->crossed ? (int)kiln_min(rows, LINE_BYTES / element_bytes) : 1;
    t->columns = (int)kiln_min(columns, capacity / least_rows & -KILN_BINARY_CHUNK);
    t->rows = (int)kiln_min(rows, capacity / t->columns);
    t->by_row = t->rows == 1 || t->columns >= LONG_ROW;
    if (is_streamed(t))
        grow_tile(t, element_bytes);

    t->tiles_across = kiln_ceil_div(columns, t->columns);
    t->tiles_down = kiln_ceil_div(rows, t->rows);
    t->tiles = t->job->count / (rows * columns) * t->tiles_across * t->tiles_down;
}

static tiling plan_tiles(const kiln_device *device, const kiln_binary_job *job, kiln_fault_log faults) {
    tiling t = {job, job->entry->cpu[device->isa], faults, job->layout};
    t.threads = kiln_threads_for(device, job->count, elements_per_thread(job->entry));
    int largest = 1;
    for (int slot = 0; slot < job->slots; slot++) {
        const bool is_summed = slot == KILN_SLOT_OUT && job->total; // before it is rounded
        t.dtypes[slot] = is_summed && kiln_is_half(job->dtypes[slot]) ? KILN_F32 : job->dtypes[slot];
        t.sizes[slot] = (int)kiln_dtype_size(t.dtypes[slot]);
        largest = (int)kiln_max(largest, t.sizes[slot]);
        if (slot != KILN_SLOT_OUT && !t.layout.data[slot])
            t.layout.data[slot] = (char *)&job->scalars[slot];
        t.in_place |= slot != KILN_SLOT_OUT && t.layout.data[slot] == t.layout.data[KILN_SLOT_OUT];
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

static bool needs_packing(const tiling *t, const tile *here, int slot) {
    const kiln_loop *loops = t->layout.loops;
    return loops[0].strides[slot] != 1 ||
           (!t->by_row && here->rows > 1 && loops[1].strides[slot] != here->columns);
}

static void prepare_strips(const tiling *t, buffers *own, const tile *here, int slot, strips *all) {
    kiln_strip *strip = &all->next[slot];
    const int64_t size = t->sizes[slot];
    *strip = (kiln_strip){own->packed[slot], t->dtypes[slot]};
    all->advance[slot] = here->columns * size;
    if (slot == KILN_SLOT_OUT && needs_packing(t, here, slot))
        return;
    const matrix source = in_memory(t, here, slot);
    if (!needs_packing(t, here, slot)) {
        strip->data = source.data;
        all->advance[slot] = source.row_stride * size;
        return;
    }

    const bool is_constant = source.column_stride == 0 && source.row_stride == 0;
    strip->repeats = is_constant || (source.column_stride == 0 && t->by_row);
    if (strip->repeats)
        all->advance[slot] = is_constant ? 0 : KILN_BINARY_CHUNK * size;
    if (here->offsets[slot] == own->last.offsets[slot] && here->rows == own->last.rows &&
        here->columns == own->last.columns)
        return;
    if (source.column_stride == 0)
        fill_matrix(strip->data, source, is_constant ? 1 : here->rows,
                    strip->repeats ? KILN_BINARY_CHUNK : here->columns, t->sizes[slot]);
    else
        copy_matrix((matrix){strip->data, 1, here->columns}, source, here->rows, here->columns,
                    t->sizes[slot]);
}

// `first` is the strip's place in the tile.
static void report_zero_divisors(const tiling *t, const tile *here, kiln_strip b, int first, int length) {
    if (!has_zero(b.data, b.dtype, b.repeats ? 1 : length))
        return;
    const kiln_loop *loops = t->layout.loops;
    for (int i = first; i < first + length; i++) {
        const int64_t offset = here->offsets[KILN_SLOT_OUT] +
                               i % here->columns * loops[0].strides[KILN_SLOT_OUT] +
                               i / here->columns * loops[1].strides[KILN_SLOT_OUT];
        if (b.repeats || kiln_any_integer_at(b.data, b.dtype, i - first) == 0)
            kiln_report_fault(t->faults, KILN_FAULT_DIVISOR, t->job->out_offset + offset, 0);
    }
}

// What is left after the whole chunks is filled up to one with copies of its first element.
static void compute_padded_rest(const tiling *t, const kiln_strip strip[KILN_SLOTS], int length) {
    const size_t whole = length & -KILN_BINARY_CHUNK, left = length - whole;
    _Alignas(LINE_BYTES) char chunks[KILN_SLOTS][KILN_BINARY_CHUNK * sizeof(double)];
    kiln_strip padded[KILN_SLOTS] = {{chunks[KILN_SLOT_OUT], strip[KILN_SLOT_OUT].dtype}};
    for (int slot = KILN_SLOT_A; slot < t->job->slots; slot++) {
        padded[slot] = strip[slot];
        if (strip[slot].repeats)
            continue;
        const matrix rest = {(char *)strip[slot].data + whole * t->sizes[slot]};
        fill_matrix(chunks[slot], rest, 1, KILN_BINARY_CHUNK, t->sizes[slot]);
        padded[slot].data = memcpy(chunks[slot], rest.data, left * t->sizes[slot]);
    }
    t->kernel(padded, KILN_BINARY_CHUNK, &t->job->constants);
    const size_t size = t->sizes[KILN_SLOT_OUT];
    memcpy((char *)strip[KILN_SLOT_OUT].data + whole * size, chunks[KILN_SLOT_OUT], left * size);
}

// Computing some elements again is quicker than padding, but needs the operands as they were.
static void compute_last_chunk(const tiling *t, const kiln_strip strip[KILN_SLOTS], int length) {
    kiln_strip last[KILN_SLOTS];
    for (int slot = 0; slot < t->job->slots; slot++) {
        const int64_t first = strip[slot].repeats ? 0 : length - KILN_BINARY_CHUNK;
        last[slot] = (kiln_strip){(char *)strip[slot].data + first * t->sizes[slot], strip[slot].dtype};
    }
    t->kernel(last, KILN_BINARY_CHUNK, &t->job->constants);
}

static void compute_strip(const tiling *t, const kiln_strip strip[KILN_SLOTS], int length) {
    t->kernel(strip, length & -KILN_BINARY_CHUNK, &t->job->constants);
    if (length % KILN_BINARY_CHUNK == 0)
        return;
    if (length < KILN_BINARY_CHUNK || t->in_place)
        compute_padded_rest(t, strip, length);
    else
        compute_last_chunk(t, strip, length);
}

// Returns the tile's sum in a reduction.
static double compute_tile(const tiling *t, buffers *own, const tile *here) {
    const kiln_binary_job *job = t->job;
    strips all = {.count = t->by_row ? here->rows : 1,
                  .length = here->columns * (t->by_row ? 1 : here->rows)};
    for (int slot = 0; slot < job->slots; slot++)
        prepare_strips(t, own, here, slot, &all);
    own->last = *here;

    for (int i = 0; i < all.count; i++) {
        if (may_divide_by_zero(job))
            report_zero_divisors(t, here, all.next[KILN_SLOT_B], i * all.length, all.length);
        compute_strip(t, all.next, all.length);
        for (int slot = 0; slot < job->slots; slot++)
            all.next[slot].data = (char *)all.next[slot].data + all.advance[slot];
    }

    const matrix results = {own->packed[KILN_SLOT_OUT], 1, here->columns};
    if (job->total)
        return sum_of(results.data, t->dtypes[KILN_SLOT_OUT], here->rows * here->columns);
    if (needs_packing(t, here, KILN_SLOT_OUT))
        copy_matrix(in_memory(t, here, KILN_SLOT_OUT), results, here->rows, here->columns,
                    t->sizes[KILN_SLOT_OUT]);
    return 0;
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

static double compute_all(const kiln_device *device, const kiln_binary_job *job, kiln_fault_log faults) {
    const tiling t = plan_tiles(device, job, faults);
    const int threads = (int)kiln_min(t.tiles, t.threads);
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

void KILN_ISA_NAME(kiln_run_binary_job)(const kiln_device *device, const kiln_binary_job *job,
                                        kiln_fault_log faults) {
    const double sum = job->count ? compute_all(device, job, faults) : 0;
    if (job->total)
        kiln_store_total(job->total, job->constants.dtype, sum / job->divisor);
}
