// Whatever the calls and their order, a cache changes no bit.
#include "cache/training/twins.h"
#include "harness/gpu_tools.h"

enum { BATCHES = 5 };

static kiln_cache_config random_cache(test *t) {
    const int64_t rows[] = {1, 32, 64, 200, 1000, 1000000}, prefetch_rows[] = {0, 1, 1000000, 1000000};
    return (kiln_cache_config){RANDOM_CHOICE(&t->random, rows),
                               random_below(&t->random, 3) ? KILN_LRU : KILN_LFU,
                               RANDOM_CHOICE(&t->random, prefetch_rows)};
}

static void expect_same_weights_gradient(const twins *pair, const test_batch *b) {
    test *t = pair->cached->t;
    kiln_array results[2];
    for (int i = 0; i < 2; i++) {
        results[i] = test_array(t, KILN_F32, b->batch.ids.count, NULL);
        CHECK_OK(kiln_embedding_weights_gradient((i ? pair->cached : pair->plain)->embedding, &b->batch,
                                                 b->gradient, results[i], b->forward_workspace, t->stream));
    }
    expect_same_array(t, "weights_gradient", results[1], test_fetch(t, results[0]));
}

// `saved` is loaded as a checkpoint would be.
static void make_random_call(const twins *pair, test_batch *b, const snapshot *saved) {
    test *t = pair->cached->t;
    const int64_t choice = random_below(&t->random, 40);
    if (random_below(&t->random, 4) == 0)
        delay(t, random_below(&t->random, 2) ? pair->side : t->stream, 100);
    if (choice < 14) {
        prefetch(pair, b);
    } else if (choice < 23) {
        expect_same_output(pair, b);
    } else if (choice < 35) {
        update_both(pair, b, (route)(choice % ROUTES));
    } else if (choice < 37 && pair->cached->spec.pooling != KILN_UNPOOLED) {
        expect_same_weights_gradient(pair, b);
    } else if (choice == 37) {
        CHECK_OK(kiln_embedding_write_back(pair->cached->embedding, pair->side));
        const snapshot expected = take_snapshot(pair->plain);
        verify_same_bits(pair->cached, &expected);
    } else if (choice == 38) {
        expect_same_tables(pair);
        restore_snapshot(pair->cached, saved);
        restore_snapshot(pair->plain, saved);
    } else if (choice == 39) {
        CHECK_OK(kiln_embedding_reset_state(pair->cached->embedding, t->stream));
        CHECK_OK(kiln_embedding_reset_state(pair->plain->embedding, t->stream));
    }
}

TEST(cache_training_random_schedules) {
    for (int round = 0; round < (!t->on_gpu ? 2 : t->slow ? 4 : 40); round++) {
        const test_block *mark = t->blocks;
        model_spec spec = random_model(t, 4, round % 8 == 7 ? 1100 : 70);
        if (round % 2)
            spec.optimizer = kiln_optimizer_at((int)random_below(&t->random, kiln_optimizer_count()))->name;
        const kiln_cache_config cache = random_cache(t);
        const twins pair = twins_create(t, spec, cache, MIXED_PLACES);
        const snapshot saved = take_snapshot(pair.plain);
        test_batch *batches[BATCHES];
        for (int i = 0; i < BATCHES; i++) {
            const batch_recipe recipe = random_recipe(pair.cached, i == 0 && !t->slow ? 5000 : 100);
            batches[i] = random_batch(pair.cached, &recipe);
        }
        for (int call = 0; call < (t->slow ? 24 : 50); call++) {
            set_context(t, "round %d, call %d, %s, %" PRId64 " cached rows", round, call, spec.optimizer,
                        cache.rows);
            make_random_call(&pair, RANDOM_CHOICE(&t->random, batches), &saved);
        }
        expect_same_tables(&pair);
        test_release_to(t, mark);
    }
}

// ---- Loops that never wait, so that on a real GPU the two streams do overlap

typedef struct {
    twins pair;
    test_batch *batches[BATCHES];
    int step;
} loop;

static loop start_loop(test *t, kiln_cache_policy policy) {
    const int64_t rows = t->slow ? 300 : 30000;
    const model_spec spec = {TABLES({rows, 64}, {rows / 2, 12}, {rows, 64}), .dtype = KILN_F16,
                             .optimizer = "adam"};
    loop l = {twins_create(t, spec, (kiln_cache_config){rows, policy, rows / 4}, ALL_CACHED)};
    for (int i = 0; i < BATCHES; i++) {
        const batch_recipe recipe = {rows / (i == 3 ? 3 : 16), .shortest = 1, .longest = 4,
                                     .skew = i % 2 ? UNIFORM_IDS : SKEWED_IDS};
        l.batches[i] = random_batch(l.pair.cached, &recipe);
    }
    return l;
}

static test_batch *batch_ahead(const loop *l, int ahead) {
    return l->batches[(l->step + ahead) % BATCHES];
}

// Each batch's output is that of its last step.
static void finish_loop(test *t, loop *l) {
    const void *outputs[BATCHES];
    for (int i = 0; i < BATCHES; i++)
        outputs[i] = test_fetch(t, l->batches[i]->output);
    for (int step = 0; step < l->step; step++) {
        CHECK_OK(run_forward(l->pair.plain, l->batches[step % BATCHES]));
        CHECK_OK(run_backward(l->pair.plain, l->batches[step % BATCHES]));
    }
    for (int i = 0; i < BATCHES; i++)
        CHECK(memcmp(outputs[i], test_fetch(t, l->batches[i]->output),
                     l->batches[i]->output.count * sizeof(float)) == 0,
              "batch %d has another output with the cache", i);
    expect_same_tables(&l->pair);
    CHECK(!t->on_gpu || statistics_of(&l->pair).evictions > 0, "nothing was evicted");
}

TEST(cache_training_with_prefetch_running_ahead) {
    for (int ahead = 1; ahead <= (t->slow ? 2 : 4); ahead++) {
        set_context(t, "%d ahead", ahead);
        loop l = start_loop(t, ahead == 2 ? KILN_LFU : KILN_LRU);
        for (; l.step < (t->on_gpu && !t->slow ? 60 : BATCHES + 1); l.step++) {
            const int64_t moment = random_below(&t->random, 3);
            delay(t, random_below(&t->random, 2) ? l.pair.side : t->stream,
                  (int)random_below(&t->random, 300));
            for (int call = 0; call < 3; call++) {
                if (call == moment)
                    prefetch(&l.pair, batch_ahead(&l, ahead));
                if (call < 2)
                    CHECK_OK((call == 0 ? run_forward : run_backward)(l.pair.cached, batch_ahead(&l, 0)));
            }
        }
        finish_loop(t, &l);
    }
}

// Odd steps prefetch within the graph, on a stream that forks from the captured one.
static kiln_status capture_step(void *context) {
    const loop *l = context;
    const test *t = l->pair.cached->t;
    const kiln_runtime *runtime = t->device->runtime;
    KILN_TRY(run_forward(l->pair.cached, batch_ahead(l, 0)));
    if (l->step % 2 == 0)
        return run_backward(l->pair.cached, batch_ahead(l, 0));
    kiln_event event;
    KILN_TRY(runtime->create_event(t->device->index, &event));
    KILN_TRY(runtime->record_event(t->device->index, event, t->stream));
    KILN_TRY(runtime->await_event(t->device->index, event, l->pair.side));
    KILN_TRY(kiln_embedding_prefetch(l->pair.cached->embedding, &batch_ahead(l, 1)->batch, l->pair.side));
    KILN_TRY(run_backward(l->pair.cached, batch_ahead(l, 0)));
    KILN_TRY(runtime->record_event(t->device->index, event, l->pair.side));
    KILN_TRY(runtime->await_event(t->device->index, event, t->stream));
    runtime->destroy_event(t->device->index, event);
    return KILN_OK;
}

TEST(cache_training_mixes_replays_with_plain_calls) {
    if (t->device->properties.architecture == 0)
        skip_test(t, "only CUDA can capture calls on cached tables");
    loop l = start_loop(t, KILN_LRU);
    void *graphs[BATCHES];
    prefetch(&l.pair, l.batches[0]);
    for (; l.step < BATCHES; l.step++) {
        CHECK_OK(gpu_graph_capture(t->stream, capture_step, &l, &graphs[l.step]));
        test_defer(t, gpu_graph_destroy, graphs[l.step]);
    }
    for (l.step = 0; l.step < (t->slow ? 20 : 80); l.step++) {
        delay(t, random_below(&t->random, 2) ? l.pair.side : t->stream, (int)random_below(&t->random, 300));
        if (random_below(&t->random, 2))
            prefetch(&l.pair, batch_ahead(&l, (int)random_below(&t->random, 3)));
        if (random_below(&t->random, 4)) {
            CHECK_OK(gpu_graph_replay(graphs[l.step % BATCHES], t->stream));
        } else {
            CHECK_OK(run_forward(l.pair.cached, batch_ahead(&l, 0)));
            CHECK_OK(run_backward(l.pair.cached, batch_ahead(&l, 0)));
        }
    }
    CHECK_OK(kiln_embedding_write_back(l.pair.cached->embedding, l.pair.side));
    finish_loop(t, &l);
}
