/* LightTune, written by `lighttune export`. See lighttune.h. */
#include "lighttune.h"

#include <math.h>
#include <string.h>

enum {
    FEATURES = LIGHTTUNE_FEATURES,
    CLASSES = LIGHTTUNE_CLASSES,
    CODE = {{ model.codes.shape[1] }}, /* inputs that carry the label */
    LAYERS = {{ model.widths | length }},
    FIRST_WIDTH = {{ model.widths[0] }},
    LAST_WIDTH = {{ model.widths[-1] }},
    WIDEST = {{ model.widths.max() }}
};
static const int widths[LAYERS] = {{ model.widths | c }};
static const float codes[CLASSES][CODE] = {{ model.codes | c }};
static const float trained[LIGHTTUNE_WEIGHTS] = {{ weights | c }};
static const float threshold = {{ model.threshold | c }}, learning_rate = {{ learning_rate | c }};

typedef struct {
    float layers[LAYERS][WIDEST];
} outputs;

static inline void add_rows(const float *restrict rows, const float *restrict inputs, int n_inputs, int width,
                            float *restrict sums) {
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
    memcpy(shared, weights + (FEATURES + CODE) * FIRST_WIDTH, FIRST_WIDTH * sizeof *shared);
    add_rows(weights, features, FEATURES, FIRST_WIDTH, shared);
}

static void forward(const float *weights, const float *shared, int label, outputs *out) {
    dense(weights + FEATURES * FIRST_WIDTH, codes[label], CODE, shared, FIRST_WIDTH, out->layers[0]);
{% for layer in range(1, model.widths | length) %}
{% set n_inputs, width, first = model.widths[layer - 1], model.widths[layer], offsets[layer] %}
    dense(weights + {{ first }}, out->layers[{{ layer - 1 }}], {{ n_inputs }}, weights + {{ first + n_inputs * width }}, {{ width }}, out->layers[{{ layer }}]);
{% endfor %}
}

static float mean_square(const float *values, int count) {
    float total = 0;
    for (int index = 0; index < count; index++) total += values[index] * values[index];
    return total / (float)count;
}

static void fill_goodness(const float *weights, const float *features, float *goodness) {
    float shared[FIRST_WIDTH];
    outputs out;
    feature_sums(weights, features, shared);
    for (int label = 0; label < CLASSES; label++) {
        forward(weights, shared, label, &out);
        goodness[label] = mean_square(out.layers[LAYERS - 1], LAST_WIDTH);
    }
}

static int largest(const float *values) {
    int best = 0;
    for (int label = 1; label < CLASSES; label++)
        if (values[label] > values[best]) best = label;
    return best;
}

static float limited(float value, float low, float high) { return value < low ? low : value > high ? high : value; }

/* Written so that a NaN fails. */
static int is_within(float value, float low, float high) { return value >= low && value <= high; }

static int are_usable(const float *features) {
    for (int index = 0; index < FEATURES; index++)
        if (!is_within(features[index], -LIGHTTUNE_MAX_FEATURE, LIGHTTUNE_MAX_FEATURE)) return 0;
    return 1;
}

int lighttune_predict(const lighttune_state *state, const float *features, float *chances) {
    float goodness[CLASSES];
    if (!are_usable(features)) {
        for (int label = 0; label < CLASSES; label++) chances[label] = 1.0f / CLASSES;
        return -1;
    }
    fill_goodness(state->weights, features, goodness);
{% if calibration | length > 1 %}
    /* Ordered classes: proportional odds on a score that rises with the class. */
    static const float contrast[CLASSES] = {{ contrast | c }}, cuts[CLASSES - 1] = {{ calibration[1:] | c }};
    float score = 0, above = 1;
    for (int label = 0; label < CLASSES; label++) score += contrast[label] * goodness[label];
    for (int label = 0; label < CLASSES - 1; label++) {
        const float next = 1 / (1 + expf(limited(cuts[label] - {{ calibration[0] | c }} * score, -80, 80)));
        chances[label] = above - next;
        above = next;
    }
    chances[CLASSES - 1] = above;
    return largest(chances);
{% else %}
    const int best = largest(goodness);
    float total = 0;
    for (int label = 0; label < CLASSES; label++) {
{% if calibration | length %}
        chances[label] = expf(limited({{ calibration[0] | c }} * (goodness[label] - goodness[best]), -80, 0));
{% else %}
        /* The loss is least where the goodness is T - 2 + 4 q, q being the share of positives. */
        const float least = limited((2 - threshold) / 4, 0, 0.99f);
        const float positives = limited((goodness[label] + 2 - threshold) / 4, least, 0.995f);
        chances[label] = positives / (1 - positives) - least / (1 - least) + 1e-6f * (1 + goodness[label]);
{% endif %}
        total += chances[label];
    }
    for (int label = 0; label < CLASSES; label++) chances[label] /= total;
    return best;
{% endif %}
}

/* The loss's slope at each pre-activation, for a positive (sign 1) or a negative (-1) sample. */
static void fill_slopes(const float *out, int width, float sign, float *slopes) {
{% if model.loss == "quadratic" %}
    for (int j = 0; j < width; j++) slopes[j] = 4 * out[j] * (out[j] * out[j] - threshold - 2 * sign) / (float)width;
{% else %}
    const float pull = -sign / (1 + expf(sign * (mean_square(out, width) - threshold)));
    for (int j = 0; j < width; j++) slopes[j] = 2 * out[j] * pull / (float)width;
{% endif %}
}

static int negative_for(lighttune_state *state, const float *features, int label) {
{% if negatives == "uniform" %}
    (void)features;
    state->random_state = (uint32_t)((uint64_t)state->random_state * {{ LEHMER_FACTOR }}u % {{ LEHMER_MODULUS }}u);
    return (label + 1 + (int)(state->random_state % (CLASSES - 1))) % CLASSES;
{% else %}
    float goodness[CLASSES];
    fill_goodness(state->weights, features, goodness);
    goodness[label] = -1;
    return largest(goodness);
{% endif %}
}

static float input_of(int layer, int row, const float *features, int label, const outputs *out) {
    if (layer) return row < widths[layer - 1] ? out->layers[layer - 1][row] : 1;
    return row < FEATURES ? features[row] : row < FEATURES + CODE ? codes[label][row - FEATURES] : 1;
}

void lighttune_update(lighttune_state *state, const float *features, int label) {
    if (label < 0 || label >= CLASSES || !are_usable(features)) return;
    const int negative = negative_for(state, features, label);
    float shared[FIRST_WIDTH], right_slopes[WIDEST], wrong_slopes[WIDEST];
    outputs right, wrong;
    feature_sums(state->weights, features, shared);
    forward(state->weights, shared, label, &right);
    forward(state->weights, shared, negative, &wrong);
    state->n_updates++;
{% if rule == "adam" %}
    const float size = learning_rate / (1 - powf(0.9f, (float)state->n_updates));
    const float unbias = -1 / expm1f((float)state->n_updates * log1pf(-0.001f));
{% endif %}
    /* Each layer learns from its own loss alone. */
    for (int layer = 0, index = 0; layer < LAYERS; layer++) {
        fill_slopes(right.layers[layer], widths[layer], 1, right_slopes);
        fill_slopes(wrong.layers[layer], widths[layer], -1, wrong_slopes);
        for (int row = 0; row <= (layer ? widths[layer - 1] : FEATURES + CODE); row++) {
            const float right_input = input_of(layer, row, features, label, &right);
            const float wrong_input = input_of(layer, row, features, negative, &wrong);
            for (int neuron = 0; neuron < widths[layer]; neuron++, index++) {
                const float slope = right_input * right_slopes[neuron] + wrong_input * wrong_slopes[neuron];
                if (!is_within(slope, -1e6f, 1e6f)) continue; /* A diverging step would end in NaN. */
{% if rule == "sgd" %}
                state->weights[index] -= learning_rate * slope;
{% elif rule == "one-step" %}
                state->weights[index] -= learning_rate * slope / (fabsf(slope) + 1e-8f);
{% else %}
                const float mean = state->mean[index] + 0.1f * (slope - state->mean[index]);
                state->mean[index] = fabsf(mean) > 1e-30f ? mean : 0; /* Denormal numbers are slow. */
                state->power[index] += 0.001f * (slope * slope - state->power[index]);
                state->weights[index] -= size * state->mean[index] / (sqrtf(state->power[index] * unbias) + 1e-8f);
{% endif %}
            }
        }
    }
}

void lighttune_reset(lighttune_state *state, uint32_t seed) {
    memset(state, 0, sizeof *state);
    memcpy(state->weights, trained, sizeof trained);
    state->random_state = seed % ({{ LEHMER_MODULUS }}u - 1) + 1;
{% if agent %}
    for (int column = 0; column < 4; column++) state->ranks[column].power = 1;
    for (int place = 0; place < LIGHTTUNE_PENDING; place++) state->pending[place].period = -1;
{% endif %}
}
{% if agent %}

{% include "agent.c" %}
{% endif %}
