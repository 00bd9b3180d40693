/* ---- The forward-forward classifier and its online update, as forward_forward/ ---- */
enum { FEATURES = LIGHTTUNE_FEATURES, CLASSES = LIGHTTUNE_CLASSES };

typedef struct {
    float layers[LAYERS][WIDEST];
} outputs;

static inline void add_rows(const float *__restrict rows, const float *__restrict inputs, int n_inputs, int width,
                            float *__restrict sums) {
    for (int input = 0; input < n_inputs; input++)
        if (inputs[input] != 0)
            for (int neuron = 0; neuron < width; neuron++) sums[neuron] += inputs[input] * rows[input * width + neuron];
}

/* A ReLU layer, whose sums start from those given. */
static inline void dense(const float *rows, const float *inputs, int n_inputs, const float *start, int width,
                         float *out) {
    memcpy(out, start, (size_t)width * sizeof *out);
    add_rows(rows, inputs, n_inputs, width, out);
    for (int neuron = 0; neuron < width; neuron++) out[neuron] = out[neuron] > 0 ? out[neuron] : 0;
}

/* The part of the first layer's sums that all labels share. */
static void feature_sums(const float *weights, const float *features, float *shared) {
    memcpy(shared, weights + (FEATURES + CODE) * widths[0], (size_t)widths[0] * sizeof *shared);
    add_rows(weights, features, FEATURES, widths[0], shared);
}

static void forward(const float *weights, const float *shared, int label, outputs *out) {
    dense(weights + FEATURES * widths[0], codes[label], CODE, shared, widths[0], out->layers[0]);
    weights += (FEATURES + CODE + 1) * widths[0];
    for (int layer = 1; layer < LAYERS; layer++) {
        const int n_inputs = widths[layer - 1], width = widths[layer];
        dense(weights, out->layers[layer - 1], n_inputs, weights + n_inputs * width, width, out->layers[layer]);
        weights += (n_inputs + 1) * width;
    }
}

static float mean_square(const float *values, int count) {
    float total = 0;
    for (int index = 0; index < count; index++) total += values[index] * values[index];
    return total / (float)count;
}

static void fill_goodness(const float *weights, const float *features, float *goodness) {
    float shared[WIDEST];
    outputs out;
    feature_sums(weights, features, shared);
    for (int label = 0; label < CLASSES; label++) {
        forward(weights, shared, label, &out);
        goodness[label] = mean_square(out.layers[LAYERS - 1], widths[LAYERS - 1]);
    }
}

static int largest(const float *values) {
    int best = 0;
    for (int label = 1; label < CLASSES; label++)
        if (values[label] > values[best]) best = label;
    return best;
}

static int are_usable(const float *features) {
    for (int index = 0; index < FEATURES; index++)
        if (!is_within((double)features[index], -LIGHTTUNE_MAX_FEATURE, LIGHTTUNE_MAX_FEATURE)) return 0;
    return 1;
}

#if CUTS
/* Ordered classes: proportional odds on a score that rises with the class. */
static int fill_chances(const float *goodness, float *chances) {
    double score = 0, above = 1;
    for (int label = 0; label < CLASSES; label++) score += (2.0 * label / (CLASSES - 1) - 1) * (double)goodness[label];
    for (int label = 0; label < CUTS; label++) {
        const double next = 1 / (1 + exp(limited(cuts[label] - SLOPE * score, -80, 80)));
        chances[label] = (float)(above - next);
        above = next;
    }
    chances[CLASSES - 1] = (float)above;
    return largest(chances);
}
#else
/* Without a calibration: the loss is least where the goodness is T - 2 + 4 q, q being the share of positives. */
static double rough_odds(double goodness) {
    const double least = limited((2 - THRESHOLD) / 4, 0, 0.99);
    const double positives = limited((goodness + 2 - THRESHOLD) / 4, least, 0.995);
    return positives / (1 - positives) - least / (1 - least) + 1e-6 * (1 + goodness);
}

static int fill_chances(const float *goodness, float *chances) {
    const int best = largest(goodness);
    float total = 0;
    for (int label = 0; label < CLASSES; label++) {
        const double behind = limited(SLOPE * (double)(goodness[label] - goodness[best]), -80, 0);
        total += chances[label] = (float)(SLOPE > 0 ? exp(behind) : rough_odds((double)goodness[label]));
    }
    for (int label = 0; label < CLASSES; label++) chances[label] /= total;
    return best;
}
#endif

static int classify(const lighttune_state *state, const float *features, float *chances) {
    float goodness[CLASSES];
    if (!are_usable(features)) {
        for (int label = 0; label < CLASSES; label++) chances[label] = 1 / (float)CLASSES;
        return -1;
    }
    fill_goodness(state->weights, features, goodness);
    return fill_chances(goodness, chances);
}

/* The loss's slope at each pre-activation, for a positive (sign 1) or a negative (-1) sample. */
static void fill_slopes(const float *out, int width, float sign, float *slopes) {
    const float threshold = (float)THRESHOLD, pull = -sign / (1 + expf(sign * (mean_square(out, width) - threshold)));
    for (int j = 0; j < width; j++)
        slopes[j] = (IS_QUADRATIC ? 4 * (out[j] * out[j] - threshold - 2 * sign) : 2 * pull) * out[j] / (float)width;
}

static int negative_for(lighttune_state *state, const float *features, int label) {
    if (state->takes_hard_negatives) {
        float goodness[CLASSES];
        fill_goodness(state->weights, features, goodness);
        goodness[label] = -1;
        return largest(goodness);
    }
    state->random_state = (uint32_t)((uint64_t)state->random_state * ONLINE_LEHMER_FACTOR % ONLINE_LEHMER_MODULUS);
    return (label + 1 + (int)(state->random_state % (CLASSES - 1))) % CLASSES;
}

static float input_of(int layer, int row, const float *features, int label, const outputs *out) {
    if (layer) return row < widths[layer - 1] ? out->layers[layer - 1][row] : 1;
    return row < FEATURES ? features[row] : row < FEATURES + CODE ? codes[label][row - FEATURES] : 1;
}

/* Adam's corrections for the bias of its two moments. */
typedef struct {
    float of_mean, of_power;
} unbias;

static float step_of(lighttune_state *state, int index, float slope, unbias factors) {
#if LIGHTTUNE_KEEPS_MOMENTS
    if (state->rule == LIGHTTUNE_ADAM) {
        const float mean = state->mean[index] + 0.1f * (slope - state->mean[index]);
        state->mean[index] = fabsf(mean) > 1e-30f ? mean : 0; /* Denormal numbers are slow. */
        state->power[index] += 0.001f * (slope * slope - state->power[index]);
        return factors.of_mean * state->mean[index] / (sqrtf(state->power[index] * factors.of_power) + 1e-8f);
    }
#endif
    (void)index, (void)factors;
    return state->rule == LIGHTTUNE_SGD ? slope : slope / (fabsf(slope) + 1e-8f);
}

static void update(lighttune_state *state, const float *features, int label) {
    if (label < 0 || label >= CLASSES || !are_usable(features)) return;
    const int negative = negative_for(state, features, label);
    float shared[WIDEST], right_slopes[WIDEST], wrong_slopes[WIDEST];
    outputs right, wrong;
    feature_sums(state->weights, features, shared);
    forward(state->weights, shared, label, &right);
    forward(state->weights, shared, negative, &wrong);
    state->n_updates += state->n_updates < UINT32_MAX;
    const unbias factors = {(float)(1 / (1 - pow(0.9, state->n_updates))),
                            (float)(1 / (1 - pow(0.999, state->n_updates)))};
    /* Each layer learns from its own loss alone. */
    for (int layer = 0, index = 0; layer < LAYERS; layer++) {
        fill_slopes(right.layers[layer], widths[layer], 1, right_slopes);
        fill_slopes(wrong.layers[layer], widths[layer], -1, wrong_slopes);
        for (int row = 0; row <= (layer ? widths[layer - 1] : FEATURES + CODE); row++) {
            const float right_input = input_of(layer, row, features, label, &right);
            const float wrong_input = input_of(layer, row, features, negative, &wrong);
            for (int neuron = 0; neuron < widths[layer]; neuron++, index++) {
                const float slope = right_input * right_slopes[neuron] + wrong_input * wrong_slopes[neuron];
                if (fabsf(slope) <= 1e6f) /* A diverging step would end in NaN. */
                    state->weights[index] -= state->learning_rate * step_of(state, index, slope, factors);
            }
        }
    }
}

static void begin_classifier(lighttune_state *state, int rule, int takes_hard_negatives, double rate, uint32_t seed) {
    memset(state, 0, sizeof *state);
    memcpy(state->weights, trained, sizeof trained);
    state->rule = rule, state->takes_hard_negatives = takes_hard_negatives, state->learning_rate = (float)rate;
    state->random_state = seed % (ONLINE_LEHMER_MODULUS - 1) + 1;
}
