// Times embedding training beside the memory floor and the peers' recorded times.
#include "bench/embedding_model.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: bench_embedding [--cpu] [--runs N] [--sweep] [SHAPE...]\n"
    "Without a SHAPE, times the ten standard workloads; --sweep looks for cliffs instead. On a CPU,\n"
    "the tables of either have a tenth of the rows.\n"
    "A SHAPE is a workload's name, settings, or both: dlrm   dlrm,batch=512   tables=4,dims=8:64\n"
    "  tables=8 rows=1e6 dims=64 bags=10   lists such as 8:64 repeat over the tables\n"
    "  batch=8192 skew=1.05 optimizer=rowwise_adagrad pooling=sum|mean|none\n"
    "  type=f32|f16|bf16 output=f32|f16|bf16 ids=i64|i32 ragged=0|1 weighted=0|1 misaligned=0|1\n";

static const char defaults[] =
    "tables=8,rows=1e6,dims=64,bags=10,batch=8192,skew=1.05,optimizer=rowwise_adagrad,ids=i64";

static kiln_status forward(void *context) {
    const model *m = context;
    return kiln_embedding_forward(m->embedding, &m->batch, m->output, m->workspace, m->b->stream);
}

static kiln_status plan(void *context) {
    const model *m = context;
    kiln_plan made;
    return kiln_embedding_plan(m->embedding, &m->batch, m->workspace, &made, m->b->stream);
}

static kiln_status backward(void *context) {
    const model *m = context;
    return kiln_embedding_backward(m->embedding, &m->batch, m->gradient, m->workspace, m->b->stream);
}

static kiln_status step(void *context) {
    const model *m = context;
    kiln_plan made;
    KILN_TRY(kiln_embedding_forward_and_plan(m->embedding, &m->batch, m->output, m->workspace, &made,
                                             m->b->stream));
    return kiln_embedding_backward_planned(m->embedding, &made, m->gradient, m->b->stream);
}

static struct {
    int count;
    double log_forward, log_backward, log_step;
} speedups;

static void run(const bench *b, const char *settings, bool is_built_in) {
    workload load = {0};
    configure_workload(&load, defaults);
    snprintf(load.name, sizeof load.name, "%s", settings);
    const char *problem = configure_workload(&load, settings);
    if (problem) {
        fprintf(stderr, "error: %s\n%s", problem, usage);
        exit(2);
    }
    const bool on_cpu = b->device->kind == KILN_CPU;
    for (int i = 0; on_cpu && is_built_in && i < load.rows.count; i++)
        load.rows.values[i] = kiln_ceil_div(load.rows.values[i], 10);

    model m = model_create(b, &load);
    const double f = bench_time(b, forward, &m), p = bench_time(b, plan, &m), k = bench_time(b, backward, &m),
                 s = bench_time(b, step, &m);
    printf("%9.1f %7.1f %8.1f %8.1f %8.1f %8.1f %6.1f %7.1f", f, p, k, s, m.forward_floor, m.backward_floor,
           s / (m.forward_floor + m.backward_floor), (double)m.workspace.bytes / 1e6);
    if (load.peer_step > 0 && strstr(kiln_device_name(b->device), "H100")) {
        printf("  %5.2fx %5.2fx %5.2fx", load.peer_forward / f, load.peer_backward / k, load.peer_step / s);
        speedups.count++;
        speedups.log_forward += log(load.peer_forward / f);
        speedups.log_backward += log(load.peer_backward / k);
        speedups.log_step += log(load.peer_step / s);
    } else {
        printf("%22s", "");
    }
    printf("  %s\n", load.peer_step > 0 ? load.name : settings);
    model_destroy(&m);
}

static void sweep_optimizers(const bench *b) {
    for (int i = 0; i < kiln_optimizer_count(); i++) {
        char settings[96];
        snprintf(settings, sizeof settings, "optimizer=%s", kiln_optimizer_at(i)->name);
        run(b, settings, true);
    }
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"cpu", 0, NULL, 'c'}, {"runs", 1, NULL, 'r'}, {"sweep", 0, NULL, 's'}, {"help", 0, NULL, 'h'}, {0}};
    bool on_cpu = false, sweep = false;
    int runs = 0;
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (option) {
        case 'c': on_cpu = true; break;
        case 'r': runs = (int)strtol(optarg, NULL, 10); break;
        case 's': sweep = true; break;
        default: fputs(usage, stdout); return option == 'h' ? 0 : 2;
        }
    }
    bench b = bench_open(on_cpu);
    b.runs = runs > 0 ? runs : b.runs;
    printf("                                         floor of      step /  work-  over the recorded peers\n"
           "  forward    plan backward     step  forward backward  floor  sp. MB    fwd.  bwd.   step\n");
    for (int i = optind; i < argc; i++)
        run(&b, argv[i], false);
    for (const char *const *settings = sweep ? sweep_points : standard_workloads;
         (sweep || optind == argc) && *settings; settings++)
        run(&b, *settings, true);
    if (sweep)
        sweep_optimizers(&b);
    if (speedups.count > 1)
        printf("%68s  %5.2fx %5.2fx %5.2fx  geometric mean\n", "", exp(speedups.log_forward / speedups.count),
               exp(speedups.log_backward / speedups.count), exp(speedups.log_step / speedups.count));
    return 0;
}
