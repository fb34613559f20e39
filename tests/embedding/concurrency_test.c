// Several handles, threads, streams and processes at once.
#include "embedding/random_cases.h"
#include "embedding/verify.h"
#include "harness/gpu_tools.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    test own; // The test with another stream. Only the library's calls may use it, since they cannot fail it.
    fixture f;
    test_batch *batches[2];
    int steps;
    snapshot alone;
    char error[256];
} worker;

static kiln_status train(const worker *w) {
    for (int step = 0; step < w->steps; step++) {
        KILN_TRY(kiln_embedding_set(w->f.embedding, "lr", 0.1 / (step + 1), w->own.stream));
        KILN_TRY(run_forward(&w->f, w->batches[step % 2]));
        KILN_TRY(run_update(&w->f, w->batches[step % 2], step % 3 ? FUSED : PLANNED));
    }
    return kiln_embedding_check(w->f.embedding, NULL, w->own.stream);
}

static void *work(void *context) {
    worker *w = context;
    if (train(w) != KILN_OK)
        snprintf(w->error, sizeof w->error, "%s", kiln_last_error());
    return NULL;
}

static void destroy_stream(void *own) {
    kiln_stream_destroy(((test *)own)->device, ((test *)own)->stream);
}

// Trains alone once, to know the result, and goes back to the start. Outputs serve as gradients.
static worker *rehearsed_worker(test *t, int64_t samples, int steps) {
    const model_spec spec = {TABLES({3000, 8}, {40, 12}), .dtype = KILN_BF16, .pooling = KILN_MEAN,
                             .optimizer = "rowwise_adagrad", .seed = random_bits(&t->random)};
    const fixture *f = fixture_create(t, &spec);
    worker *w = test_memory(t, 1, sizeof *w);
    *w = (worker){.own = *t, .f = *f, .steps = steps};
    w->f.t = &w->own;
    CHECK_OK(kiln_stream_create(t->device, &w->own.stream));
    test_defer(t, destroy_stream, &w->own);
    for (int i = 0; i < 2; i++) {
        w->batches[i] =
            random_batch(f, &(batch_recipe){.samples = samples, .longest = 10, .skew = SKEWED_IDS});
        w->batches[i]->gradient = w->batches[i]->output;
    }
    const snapshot start = take_snapshot(f);
    CHECK_OK(train(w));
    w->alone = take_snapshot(f);
    restore_snapshot(f, &start);
    CHECK_OK(kiln_synchronize(t->device, t->stream));
    return w;
}

static void verify_as_alone(test *t, const worker *w) {
    CHECK(!*w->error, "%s", w->error);
    fixture f = w->f;
    f.t = t;
    verify_same_bits(&f, &w->alone);
}

static void work_at_once(test *t, bool crowded) {
    enum { WORKERS = 4 };
    worker *workers[WORKERS];
    pthread_t threads[WORKERS];
    CHECK_OK(kiln_device_set_threads(t->device, 2));
    for (int i = 0; i < WORKERS; i++)
        workers[i] = rehearsed_worker(t, (t->slow ? 4 : 60) << (2 * i), t->slow ? 2 : 12);
    // Waves of short blocks, so that the workers' blocks get in a few at a time.
    if (crowded && gpu_spin(t->stream, 100, 400 * t->device->properties.multiprocessors) != KILN_OK)
        skip_test(t, "only a real GPU can be filled");
    int started = 0;
    while (started < WORKERS && pthread_create(&threads[started], NULL, work, workers[started]) == 0)
        started++;
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    CHECK(started == WORKERS, "cannot start a thread");
    for (int i = 0; i < WORKERS; i++)
        verify_as_alone(t, workers[i]);
}

TEST(embedding_handles_work_from_several_threads_and_streams) {
    work_at_once(t, false);
    if (t->on_gpu && t->device->properties.architecture && !t->slow)
        work_at_once(t, true);
}

TEST(embedding_planning_runs_beside_an_update) {
    const worker *w = rehearsed_worker(t, t->slow ? 30 : 3000, 0);
    fixture f = w->f; // on the test's stream, while the worker's plans
    f.t = t;
    const snapshot start = take_snapshot(&f);
    const int steps = t->slow ? 3 : 10;
    for (int step = 0; step < steps; step++) {
        CHECK_OK(run_forward(&f, w->batches[step % 2]));
        CHECK_OK(run_backward(&f, w->batches[step % 2]));
    }
    const snapshot fused = take_snapshot(&f);
    restore_snapshot(&f, &start);
    kiln_plan plans[2];
    CHECK_OK(run_plan(&f, w->batches[0], &plans[0]));
    for (int step = 0; step < steps; step++) {
        const test_batch *b = w->batches[step % 2];
        CHECK_OK(run_forward(&f, b));
        CHECK_OK(run_plan(&w->f, w->batches[1 - step % 2], &plans[1 - step % 2]));
        CHECK_OK(kiln_embedding_backward_planned(f.embedding, &plans[step % 2], b->gradient, t->stream));
        CHECK_OK(kiln_synchronize(t->device, t->stream));
        CHECK_OK(kiln_synchronize(t->device, w->own.stream));
    }
    verify_same_bits(&f, &fused);
}

// OpenMP's threads are not copied into a child, which would wait for them for ever.
HOST_TEST(embedding_cpu_handles_work_in_a_forked_child) {
    CHECK_OK(kiln_device_set_threads(t->device, 3));
    worker *w = rehearsed_worker(t, 10000, 2);
    const pid_t child = fork();
    CHECK(child >= 0, "cannot fork");
    if (child == 0) {
        alarm(30);
        const kiln_array ours = w->f.tables[0].weights, expected = w->alone.model.tables[0].weights;
        _exit(train(w) != KILN_OK || memcmp(ours.data, expected.data, ours.count * sizeof(uint16_t)) != 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0, "the child %s", WIFEXITED(status) ? "got another result" : "hung or crashed");
    work(w);
    verify_as_alone(t, w);
}
