// One training step of two tables, on the GPU if there is one.
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

static kiln_device *device;

static void require(kiln_status status) {
    if (status != KILN_OK) {
        fprintf(stderr, "error: %s\n", kiln_last_error());
        exit(1);
    }
}

static kiln_array upload(kiln_dtype dtype, int64_t count, const void *values) {
    kiln_array array = {NULL, count, dtype};
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, count * kiln_dtype_size(dtype), &array.data));
    require(kiln_copy(device, array.data, values, count * kiln_dtype_size(dtype), NULL));
    return array;
}

static void print(const char *name, kiln_array array) {
    float values[16];
    require(kiln_copy(device, values, array.data, array.count * sizeof(float), NULL));
    require(kiln_synchronize(device, NULL));
    printf("%s:", name);
    for (int i = 0; i < array.count; i++)
        printf(" %g", (double)values[i]);
    printf("\n");
}

int main(void) {
    require(kiln_device_open(kiln_gpu_count() > 0 ? KILN_GPU : KILN_CPU, 0, &device));

    // An optimizer with state would also need table.state, and kiln_embedding_reset_state.
    const kiln_table tables[] = {
        {.rows = 3, .dim = 2, .weights = upload(KILN_F32, 6, (float[]){1, 1, 2, 2, 3, 3})},
        {.rows = 2, .dim = 1, .weights = upload(KILN_F32, 2, (float[]){10, 20})},
    };
    kiln_embedding_config config = {.tables = tables, .table_count = 2, .pooling = KILN_SUM};
    kiln_embedding *embedding = NULL;
    require(kiln_optimizer_find("sgd", &config.optimizer));
    require(kiln_embedding_create(device, &config, &embedding));
    require(kiln_embedding_set(embedding, "lr", 0.5, NULL));

    // Two samples. Table 0 has the bags [0, 2] and [2], and table 1 has [] and [1].
    const kiln_batch batch = {.ids = upload(KILN_I32, 4, (int32_t[]){0, 2, 2, 1}),
                              .offsets = upload(KILN_I32, 5, (int32_t[]){0, 2, 3, 3, 4})};
    kiln_batch_needs needs;
    require(kiln_embedding_measure(embedding, &batch, &needs));
    kiln_array output = {NULL, needs.output_count, KILN_F32};
    kiln_workspace workspace = {NULL, needs.forward_bytes + needs.backward_bytes};
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, output.count * sizeof(float), &output.data));
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, workspace.bytes, &workspace.data));

    require(kiln_embedding_forward(embedding, &batch, output, workspace, NULL));
    const kiln_array gradient = upload(KILN_F32, 6, (float[]){1, 1, 1, 1, 1, 1});
    require(kiln_embedding_backward(embedding, &batch, gradient, workspace, NULL));
    require(kiln_embedding_check(embedding, NULL, NULL)); // reports bad ids, offsets and gradients

    print("output", output);             // 4 4 0 3 3 20
    print("table 0", tables[0].weights); // 0.5 0.5 2 2 2 2
    print("table 1", tables[1].weights); // 10 19.5

    kiln_embedding_destroy(embedding);
    void *const memory[] = {
        tables[0].weights.data, tables[1].weights.data, batch.ids.data, batch.offsets.data, output.data,
        gradient.data,          workspace.data};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)
        kiln_release(device, KILN_DEVICE_MEMORY, memory[i]);
    kiln_device_close(device);
    return 0;
}
