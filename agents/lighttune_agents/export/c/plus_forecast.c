/* ---- lighttune-plus: the network's forecast of the SINR that a block will meet, as plus/forecast.py ---- */
enum { MODULATIONS = 4 };

typedef struct {
    float mean_db[MODULATIONS], slope_db, deviation_db; /* The slope is over the code rate. */
} of_an_attempt;

typedef struct {
    of_an_attempt attempts[2]; /* the first, and later ones */
    float tail_chance, tail_depth_db, tail_deviation_db;
} outlook;

typedef struct {
    outlook ranks[LA_MAX_RANK];
} forecast;

/* Run a layer of so many inputs, and return the next one's weights. */
static const float *run_layer(const float *__restrict rows, const float *__restrict inputs, int n_inputs, float floor,
                              float *__restrict out) {
    enum { AT_ONCE = 32 }; /* neurons, whose sums fit a processor's registers */
    int used[N_FEATURES + FORECAST_WIDTH], n_used = 0;
    /* Listing the inputs that are not 0 first spares a branch that no processor can predict. */
    for (int input = 0; input < n_inputs; input++) used[n_used] = input, n_used += inputs[input] != 0;
    for (int first = 0; first < FORECAST_WIDTH; first += AT_ONCE) {
        float sums[AT_ONCE];
        for (int neuron = 0; neuron < AT_ONCE; neuron++)
            sums[neuron] = rows[n_inputs * FORECAST_WIDTH + first + neuron];
        for (int index = 0; index < n_used; index++) {
            const float value = inputs[used[index]], *row = rows + used[index] * FORECAST_WIDTH + first;
            for (int neuron = 0; neuron < AT_ONCE; neuron++) sums[neuron] += value * row[neuron];
        }
        for (int neuron = 0; neuron < AT_ONCE; neuron++)
            out[first + neuron] = (sums[neuron] > floor ? sums[neuron] : floor) * (float)WEIGHT_UNIT;
    }
    return rows + (n_inputs + 1) * FORECAST_WIDTH;
}

static float positive(float output) {
    return expf((float)limited((double)output, FORECAST_LOG_DEVIATIONS[0], FORECAST_LOG_DEVIATIONS[1]));
}

static void write_forecast(const float *features, const statistics *seen, const double *settings, forecast *out) {
    const double sharpness = settings[SET_SHARPNESS], most_tail = HAS_TAIL * settings[SET_TAIL_SHARE] * 0.5;
    float first[FORECAST_WIDTH], second[FORECAST_WIDTH], outputs[FORECAST_WIDTH];
    const float *rows = run_layer(trained, features, USED_FEATURES, 0, first);
    run_layer(run_layer(rows, first, FORECAST_WIDTH, 0, second), second, FORECAST_WIDTH, -HUGE_VALF, outputs);
    for (int column = 0; column < LA_MAX_RANK; column++) {
        const float *tail = outputs + FORECAST_N_MAIN + 3 * column;
        outlook *own = &out->ranks[column];
        own->tail_chance =
            (float)(most_tail / (1 + exp(-limited((double)tail[0] + FORECAST_TAIL_LOGIT, -30, 30))));
        own->tail_depth_db = (float)FORECAST_TAIL_SCALE_DB * positive(tail[1]);
        own->tail_deviation_db = (float)FORECAST_TAIL_SCALE_DB * positive(tail[2]);
        for (int attempt = 0; attempt < 2; attempt++) {
            const float *main = outputs + (2 * column + attempt) * FORECAST_TAIL_CHANCE;
            of_an_attempt *at = &own->attempts[attempt];
            for (int kind = 0; kind < MODULATIONS; kind++)
                at->mean_db[kind] =
                    (float)(FORECAST_MEAN_SCALE_DB * (double)main[kind] + seen->ranks[column].medium_db);
            at->slope_db = (float)FORECAST_MEAN_SCALE_DB * main[FORECAST_SLOPE];
            at->deviation_db = (float)((double)positive(main[FORECAST_DEVIATION]) / sharpness);
        }
    }
}

/* The chance that a standard normal is below z. */
static inline double normal_cdf(double z) {
    if (!(fabs(z) < FORECAST_CDF_REACH)) return z > 0;
    const double position = (z + FORECAST_CDF_REACH) * FORECAST_CDF_STEPS_PER_UNIT;
    const int below = (int)position;
    return normal_table[below] + (position - below) * (normal_table[below + 1] - normal_table[below]);
}

/* One figure for how good a forecast is. */
static double level_db(const outlook *own) { return (double)own->attempts[0].mean_db[1]; }

/* How far above its half point a format is expected to be; attempts count from 0. */
static inline double expected_margin_db(const outlook *own, const la_format *format, int attempt) {
    const of_an_attempt *at = &own->attempts[attempt > 0];
    const int kind = (format->bits_per_symbol > 3) + (format->bits_per_symbol > 5) + (format->bits_per_symbol > 7);
    return (double)(at->mean_db[kind] + at->slope_db * (float)(2 * (format->code_rate - 0.6)) -
                    format->half_db[attempt]);
}

/* In single precision, whose roots and quotients take half the time. */
static inline double chance_of_passing(const outlook *own, const la_format *format, int attempt, double margin_db) {
    /* Several attempts seldom all meet the tail, which so counts for less. */
    static const float shares[LA_MAX_ATTEMPTS] = {1, 1 / 2.f, 1 / 3.f, 1 / 4.f, 1 / 5.f, 1 / 6.f, 1 / 7.f, 1 / 8.f};
    const float over_db = (float)(expected_margin_db(own, format, attempt) - margin_db);
    const float deviation_db = own->attempts[attempt > 0].deviation_db, width_db = format->width_db[attempt];
    const float depth_db = shares[attempt] * own->tail_depth_db, tail_db = shares[attempt] * own->tail_deviation_db;
    const float variance = deviation_db * deviation_db + width_db * width_db;
    const double usual = normal_cdf((double)(over_db / sqrtf(variance)));
    const double in_tail = normal_cdf((double)((over_db - depth_db) / sqrtf(variance + tail_db * tail_db)));
    return usual > 0 ? usual + (double)own->tail_chance * (in_tail - usual) : 0;
}
