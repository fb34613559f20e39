// Usage: demo [RATINGS.csv]
// Learns ratings by matrix factorisation. Kiln looks up and trains a table of users and one of items, and
// the loss between them is computed here.
#include "ratings.h"

#include <kiln/kiln.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { USERS, ITEMS, TABLES };
enum { DIM = 32, BATCH = 1024, EPOCHS = 12 }; // Column 0 of a row is its bias.
static const float learning_rate = 0.1f, decay = 0.1f;

static void require(kiln_status status) {
    if (status != KILN_OK)
        stop("%s", kiln_last_error());
}

static float random_around_0(void) {
    return (float)(2 * drand48() - 1);
}

// ---- The data

static ratings made_up_ratings(void) {
    enum { USER_COUNT = 2000, ITEM_COUNT = 500, COUNT = 100000, TRAITS = 4 };
    static float users[USER_COUNT][TRAITS], items[ITEM_COUNT][TRAITS];
    for (int trait = 0; trait < TRAITS; trait++) {
        for (int user = 0; user < USER_COUNT; user++)
            users[user][trait] = random_around_0();
        for (int item = 0; item < ITEM_COUNT; item++)
            items[item][trait] = random_around_0();
    }
    const ratings all = {resize(NULL, COUNT, sizeof(rating)), COUNT, USER_COUNT, ITEM_COUNT};
    for (rating *r = all.at; r < all.at + COUNT; r++) {
        r->user = (int32_t)(drand48() * USER_COUNT);
        r->item = (int32_t)(pow(drand48(), 2) * ITEM_COUNT); // A few are popular.
        float stars = 3 + (users[r->user][0] + items[r->item][0] + random_around_0()) / 2;
        for (int trait = 1; trait < TRAITS; trait++)
            stars += 1.5f * users[r->user][trait] * items[r->item][trait];
        r->value = fminf(fmaxf(roundf(stars), 1), 5);
    }
    return all;
}

static void shuffle(ratings set) {
    for (size_t i = set.count; i > 1; i--) {
        rating *other = &set.at[(size_t)(drand48() * (double)i)];
        const rating last = set.at[i - 1];
        set.at[i - 1] = *other;
        *other = last;
    }
}

// The model predicts standard deviations from the mean, so it suits ratings on any scale.
typedef struct {
    double mean, deviation;
} scale;

static scale scale_of(ratings set) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < set.count; i++)
        sum += (double)set.at[i].value;
    const double mean = sum / (double)set.count;
    for (size_t i = 0; i < set.count; i++)
        squares += pow((double)set.at[i].value - mean, 2);
    return (scale){mean, squares > 0 ? sqrt(squares / (double)set.count) : 1};
}

// ---- The model

// Pinned host memory, which Kiln's kernels read and write in place.
typedef struct {
    int32_t ids[TABLES][BATCH], offsets[TABLES * BATCH + 1];
    float output[BATCH][TABLES][DIM], gradient[BATCH][TABLES][DIM];
} exchange;

typedef struct {
    kiln_device *device;
    kiln_embedding *embedding;
    kiln_table tables[TABLES];
    kiln_workspace workspace;
    kiln_batch batch;
    exchange *shared;
    scale scale;
} model;

static void *allocate(const model *m, kiln_memory_kind kind, size_t bytes) {
    void *data = NULL;
    require(kiln_allocate(m->device, kind, bytes, &data));
    return data;
}

static kiln_table random_table(const model *m, int64_t rows) {
    float *values = resize(NULL, rows, DIM * sizeof(float));
    for (int64_t i = 0; i < rows * DIM; i++)
        values[i] = 0.05f * random_around_0();
    const size_t bytes = rows * DIM * sizeof(float);
    kiln_table table = {rows, DIM, {allocate(m, KILN_DEVICE_MEMORY, bytes), rows * DIM, KILN_F32}};
    table.state[0] = (kiln_array){allocate(m, KILN_DEVICE_MEMORY, rows * sizeof(float)), rows, KILN_F32};
    require(kiln_copy(m->device, table.weights.data, values, bytes, NULL));
    require(kiln_synchronize(m->device, NULL));
    free(values);
    return table;
}

static model create_model(ratings training) {
    model m = {.scale = scale_of(training)};
    require(kiln_device_open(kiln_gpu_count() > 0 ? KILN_GPU : KILN_CPU, 0, &m.device));
    m.tables[USERS] = random_table(&m, training.users);
    m.tables[ITEMS] = random_table(&m, training.items);
    kiln_embedding_config config = {.tables = m.tables, .table_count = TABLES};
    require(kiln_optimizer_find("rowwise_adagrad", &config.optimizer));
    require(kiln_embedding_create(m.device, &config, &m.embedding));
    require(kiln_embedding_reset_state(m.embedding, NULL));
    require(kiln_embedding_set(m.embedding, "lr", (double)learning_rate, NULL));

    m.shared = allocate(&m, KILN_HOST_MEMORY, sizeof *m.shared);
    for (int bag = 0; bag <= TABLES * BATCH; bag++)
        m.shared->offsets[bag] = bag;
    m.batch.ids = (kiln_array){m.shared->ids, TABLES * BATCH, KILN_I32};
    m.batch.offsets = (kiln_array){m.shared->offsets, TABLES * BATCH + 1, KILN_I32};
    kiln_batch_needs needs;
    require(kiln_embedding_measure(m.embedding, &m.batch, &needs));
    m.workspace.bytes = needs.forward_bytes + needs.backward_bytes;
    m.workspace.data = allocate(&m, KILN_DEVICE_MEMORY, m.workspace.bytes);
    return m;
}

static void destroy_model(const model *m) {
    kiln_embedding_destroy(m->embedding);
    for (int table = 0; table < TABLES; table++) {
        kiln_release(m->device, KILN_DEVICE_MEMORY, m->tables[table].weights.data);
        kiln_release(m->device, KILN_DEVICE_MEMORY, m->tables[table].state[0].data);
    }
    kiln_release(m->device, KILN_DEVICE_MEMORY, m->workspace.data);
    kiln_release(m->device, KILN_HOST_MEMORY, m->shared);
    kiln_device_close(m->device);
}

// Returns the error of one prediction, and writes the gradient of its squared error and the decay.
static float differentiate(float rows[TABLES][DIM], float target, float gradient[TABLES][DIM]) {
    float error = rows[USERS][0] + rows[ITEMS][0] - target;
    for (int i = 1; i < DIM; i++)
        error += rows[USERS][i] * rows[ITEMS][i];
    for (int table = 0; table < TABLES; table++)
        for (int i = 0; i < DIM; i++)
            gradient[table][i] = error * (i == 0 ? 1 : rows[1 - table][i]) + decay * rows[table][i];
    return error;
}

// Returns the sum of squared errors. Padding fills a short batch.
static double run_batch(const model *m, const rating *samples, size_t count, bool learn) {
    exchange *shared = m->shared;
    for (size_t i = 0; i < BATCH; i++) {
        shared->ids[USERS][i] = i < count ? samples[i].user : KILN_PADDING;
        shared->ids[ITEMS][i] = i < count ? samples[i].item : KILN_PADDING;
    }
    const kiln_array output = {shared->output, BATCH * TABLES * DIM, KILN_F32};
    require(kiln_embedding_forward(m->embedding, &m->batch, output, m->workspace, NULL));
    require(kiln_synchronize(m->device, NULL));

    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        const float target = (float)(((double)samples[i].value - m->scale.mean) / m->scale.deviation);
        squares += pow((double)differentiate(shared->output[i], target, shared->gradient[i]), 2);
    }
    const kiln_array gradient = {shared->gradient, output.count, KILN_F32};
    if (learn)
        require(kiln_embedding_backward(m->embedding, &m->batch, gradient, m->workspace, NULL));
    require(kiln_synchronize(m->device, NULL));
    return squares;
}

// Returns the root of the mean squared error.
static double run_epoch(const model *m, ratings set, bool learn) {
    double squares = 0;
    for (size_t first = 0; first < set.count; first += BATCH)
        squares += run_batch(m, set.at + first, set.count - first < BATCH ? set.count - first : BATCH, learn);
    require(kiln_embedding_check(m->embedding, NULL, NULL));
    return m->scale.deviation * sqrt(squares / (double)set.count);
}

static double microseconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc > 2)
        stop("expected at most one file of user,item,rating rows");
    srand48(1);
    const ratings all = argc == 2 ? read_ratings(argv[1]) : made_up_ratings();
    if (all.count < 10)
        stop("there are %zu ratings, but holding out a tenth takes at least 10", all.count);
    shuffle(all);
    ratings training = all, test = all;
    test.count = all.count / 10;
    training.count -= test.count;
    test.at += training.count;
    printf("%zu %sratings of %d items by %d users; %zu are held out\n", all.count,
           argc == 2 ? "" : "made-up ", all.items, all.users, test.count);

    const model m = create_model(training);
    printf("device: %s\n", kiln_device_name(m.device));
    printf("before training, the held-out ratings are off by %.3f\n", run_epoch(&m, test, false));
    for (int epoch = 1; epoch <= EPOCHS; epoch++) {
        shuffle(training);
        const double start = microseconds_now(), loss = run_epoch(&m, training, true);
        printf("epoch %2d/%d   training RMSE %.3f   %.0f us a step\n", epoch, EPOCHS, loss,
               (microseconds_now() - start) / ceil((double)training.count / BATCH));
        fflush(stdout);
    }
    printf("test RMSE %.3f\n", run_epoch(&m, test, false));
    destroy_model(&m);
    free(all.at);
    return 0;
}
