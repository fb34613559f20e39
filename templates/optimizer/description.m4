// What an optimizer says about itself, and the table of its entry points.
m4_define([<FOR_TYPES>], [<KILN_FOR([<ENTRY>], [<$1>], kiln_embedding_backward_[<>]OPTIMIZER_NAME[<>]_f32,
    kiln_embedding_backward_[<>]OPTIMIZER_NAME[<>]_f16, kiln_embedding_backward_[<>]OPTIMIZER_NAME[<>]_bf16)>])
m4_divert(0)BANNER(description.m4)
#include "embedding/optimizer_code.h"

#include <math.h>

static void prepare(const kiln_settings *settings, kiln_step *now) {
PREPARE([<    >])m4_dnl
}

FOR_TYPES([<KILN_DECLARE_PER_ISA(kiln_cpu_update, ENTRY);
extern kiln_gpu_backward ENTRY[<>]_gpu;
>])
const kiln_optimizer kiln_description_of_[<>]OPTIMIZER_NAME = {
    .name = "OPTIMIZER_NAME",
    .summary = "SUMMARY_TEXT",
m4_ifelse(PARAMETER_COUNT, 0, [<>], [<    .parameters = (const kiln_parameter[]){
FOR([<PARAMETERS>], [<        {"NAME", DTYPE, INITIAL, LOW, HIGH, .excludes_low = EXCLUDES_LOW, .excludes_high = EXCLUDES_HIGH},
>])    },
>])    .parameter_count = PARAMETER_COUNT,
m4_ifelse(STATE_COUNT, 0, [<>], [<    .states = (const kiln_state[]){
FOR([<STATES>], [<        {"NAME", DTYPE, .per_row = PER_ROW, m4_ifelse(INITIAL_PARAMETER, [<>], [<.initial = INITIAL>],
    [<.initial_parameter = "INITIAL_PARAMETER">])},
>])    },
>])    .state_count = STATE_COUNT,
    .needs_whole_row = IF_IN(ROW_CODE, dim, true, HAS_SUMS),
    .code = &(const kiln_optimizer_code){
        .prepare = prepare,
        .cpu = {
FOR_TYPES([<            KILN_PER_ISA(ENTRY),
>])        },
        .gpu = {
FOR_TYPES([<            KILN_IF_GPU(ENTRY[<>]_gpu),
>])        },
    },
};
