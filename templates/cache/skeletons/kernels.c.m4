// The entry points for the CPU.
m4_define([<KILN_LOOPS>], [<cpu_loops.h>])

m4_define([<KILN_ENTRY>], [<KILN_SIGNATURE(cpu) {
#pragma omp parallel num_threads(kiln_threads_for(device, count, KILN_ITEMS_PER_THREAD))
    {
        const kiln_share share = kiln_share_of(count);
        m4_ifelse(
        KILN_KIND, each, [<for (int64_t i = share.begin; i < share.end; i++)
            KILN_KERNEL_NAME[<>](job, i);>],
        KILN_KIND, each_row, [<for (int64_t i = share.begin; i < share.end; i++)
            KILN_KERNEL_NAME[<>](job, i, true);>],
        KILN_KIND, group,
            [<kiln_group_share(job, KILN_I[<>]KILN_ID, share, KILN_KERNEL_NAME, after_[<>]KILN_KERNEL_NAME);>],
        [<kiln_[<>]KILN_KIND[<>]_share(*job, KILN_I[<>]KILN_ID, share, KILN_KERNEL_NAME);>])
    }
    return KILN_OK;
}>])
