#include "runtime/milestone.h"

kiln_status kiln_milestone_create(const kiln_device *device, kiln_milestone *milestone) {
    *milestone = (kiln_milestone){0};
    KILN_TRY(device->runtime->create_event(device->index, &milestone->event));
    return device->runtime->create_event(device->index, &milestone->edge);
}

void kiln_milestone_destroy(const kiln_device *device, kiln_milestone *milestone) {
    if (milestone->event)
        device->runtime->destroy_event(device->index, milestone->event);
    if (milestone->edge)
        device->runtime->destroy_event(device->index, milestone->edge);
}

kiln_status kiln_milestone_reach(const kiln_device *device, kiln_milestone *milestone, kiln_stream stream) {
    const kiln_runtime *runtime = device->runtime;
    uint64_t capture = 0;
    KILN_TRY(runtime->capture_of(device->index, stream, &capture));
    if (!capture)
        return runtime->record_event(device->index, milestone->event, stream);
    milestone->capture = capture;
    KILN_TRY(runtime->record_on_replay(device->index, milestone->event, stream));
    return runtime->record_event(device->index, milestone->edge, stream);
}

kiln_status kiln_milestone_await(const kiln_device *device, const kiln_milestone *milestone,
                                 kiln_stream stream) {
    const kiln_runtime *runtime = device->runtime;
    uint64_t capture = 0;
    KILN_TRY(runtime->capture_of(device->index, stream, &capture));
    if (!capture)
        return runtime->await_event(device->index, milestone->event, stream);
    if (capture == milestone->capture)
        return runtime->await_event(device->index, milestone->edge, stream);
    return runtime->await_on_replay(device->index, milestone->event, stream);
}
