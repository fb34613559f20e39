// Turns the lengths of three bags into offsets, on the GPU if there is one. Valid as C and as C++.
#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

static void require(kiln_status status) {
    if (status != KILN_OK) {
        fprintf(stderr, "error: %s\n", kiln_last_error());
        exit(1);
    }
}

int main(void) {
    kiln_device *device = NULL;
    require(kiln_device_open(kiln_gpu_count() > 0 ? KILN_GPU : KILN_CPU, 0, &device));

    int32_t numbers[4] = {2, 0, 3};
    kiln_array lengths = {NULL, 3, KILN_I32}, offsets = {NULL, 4, KILN_I32};
    kiln_workspace workspace = {NULL, 0};
    require(kiln_cumsum_workspace_bytes(device, lengths.count, &workspace.bytes));
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, workspace.bytes, &workspace.data));
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, sizeof numbers, &lengths.data));
    require(kiln_allocate(device, KILN_DEVICE_MEMORY, sizeof numbers, &offsets.data));

    require(kiln_copy(device, lengths.data, numbers, sizeof numbers, NULL));
    require(kiln_asynchronous_complete_cumsum(device, lengths, offsets, workspace, NULL));
    require(kiln_copy(device, numbers, offsets.data, sizeof numbers, NULL));
    require(kiln_synchronize(device, NULL));
    printf("%d %d %d %d on %s\n", numbers[0], numbers[1], numbers[2], numbers[3], kiln_device_name(device));

    kiln_release(device, KILN_DEVICE_MEMORY, workspace.data);
    kiln_release(device, KILN_DEVICE_MEMORY, lengths.data);
    kiln_release(device, KILN_DEVICE_MEMORY, offsets.data);
    kiln_device_close(device);
    return 0;
}
