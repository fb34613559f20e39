#include "bench/cache.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: bench_cache [--cpu] [--lfu] [--percent N] [operators | SETTINGS]...\n"
    "Times the cache's operators, and training on tables in host memory behind a cache of N percent of\n"
    "their rows (10). SETTINGS are those of bench_embedding, such as rows=1.25e8 for a table of 64 GB.\n";

static const char default_settings[] =
    "tables=1,rows=1.6e7,dims=128,bags=20,batch=65536,skew=1.05,optimizer=rowwise_adagrad,ids=i64";

int main(int argc, char **argv) {
    bool on_cpu = false;
    kiln_cache_policy policy = KILN_LRU;
    double percent = 10;
    int arg = 1;
    for (; arg < argc && argv[arg][0] == '-'; arg++) {
        char *end = "";
        if (strcmp(argv[arg], "--cpu") == 0)
            on_cpu = true;
        else if (strcmp(argv[arg], "--lfu") == 0)
            policy = KILN_LFU;
        else
            percent = strcmp(argv[arg], "--percent") == 0 && arg + 1 < argc ? strtod(argv[++arg], &end) : 0;
        if (*end || !(percent > 0 && percent <= 100)) {
            fputs(usage, stderr);
            return strcmp(argv[arg], "--help") == 0 ? 0 : 2;
        }
    }

    const bench b = bench_open(on_cpu);
    char *everything[] = {"operators", "tables=1", NULL};
    for (char **word = arg < argc ? argv + arg : everything; *word; word++) {
        if (strcmp(*word, "operators") == 0) {
            time_cache_operators(&b);
            continue;
        }
        workload load = {0};
        configure_workload(&load, default_settings);
        const char *problem = configure_workload(&load, *word);
        if (problem) {
            fprintf(stderr, "error: %s\n", problem);
            return 2;
        }
        if (b.device->kind == KILN_GPU)
            time_cached_training(&b, &load, percent / 100, policy);
        else
            puts("skipped cached training, since the CPU has no cache");
    }
    return 0;
}
