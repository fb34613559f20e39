// Usage: three_steps cpu|gpu NAME|PLUGIN.so
// Gives one row of zeros the same gradient three times, and prints where an optimizer takes it.
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DIM = 4 };
static kiln_device *device;

static void require(kiln_status status) {
    if (status != KILN_OK) {
        fprintf(stderr, "error: %s\n", kiln_last_error());
        exit(1);
    }
}

static kiln_array new_array(kiln_dtype dtype, int64_t count, const void *contents) {
    kiln_array array = {NULL, count, dtype};
    const size_t bytes = count * kiln_dtype_size(dtype);
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, bytes, &array.data));
    if (contents)
        require(kiln_copy(device, array.data, contents, bytes, NULL));
    return array;
}

int main(int argc, char **argv) {
    if (argc != 3 || (strcmp(argv[1], "cpu") != 0 && strcmp(argv[1], "gpu") != 0)) {
        fputs("Usage: three_steps cpu|gpu NAME|PLUGIN.so\n", stderr);
        return 2;
    }
    const kiln_optimizer *optimizer;
    require(strchr(argv[2], '.') ? kiln_optimizer_load(argv[2], &optimizer)
                                 : kiln_optimizer_find(argv[2], &optimizer));
    require(kiln_device_open(strcmp(argv[1], "gpu") == 0 ? KILN_GPU : KILN_CPU, 0, &device));

    // The optimizer says what state it needs.
    float weights[DIM] = {0};
    kiln_table table = {.rows = 1, .dim = DIM, .weights = new_array(KILN_F32, DIM, weights)};
    for (int k = 0; k < optimizer->state_count; k++)
        table.state[k] = new_array(optimizer->states[k].dtype, optimizer->states[k].per_row ? 1 : DIM, NULL);
    const kiln_embedding_config config = {.tables = &table, .table_count = 1, .optimizer = optimizer};
    kiln_embedding *embedding;
    require(kiln_embedding_create(device, &config, &embedding));
    require(kiln_embedding_reset_state(embedding, NULL));

    static const int32_t ids[] = {0}, offsets[] = {0, 1};
    static const float slope[DIM] = {1, -2, 4, 0};
    const kiln_batch batch = {.ids = new_array(KILN_I32, 1, ids), .offsets = new_array(KILN_I32, 2, offsets)};
    const kiln_array gradient = new_array(KILN_F32, DIM, slope);
    kiln_batch_needs needs;
    require(kiln_embedding_measure(embedding, &batch, &needs));
    kiln_workspace workspace = {NULL, needs.backward_bytes};
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, workspace.bytes, &workspace.data));
    for (int step = 0; step < 3; step++)
        require(kiln_embedding_backward(embedding, &batch, gradient, workspace, NULL));

    require(kiln_copy(device, weights, table.weights.data, sizeof weights, NULL));
    require(kiln_embedding_check(embedding, NULL, NULL));
    printf("%s:", optimizer->name);
    for (int i = 0; i < DIM; i++)
        printf(" %.4f", (double)weights[i]);
    putchar('\n');
    return 0;
}
