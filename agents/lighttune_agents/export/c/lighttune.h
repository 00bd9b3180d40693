/* ---- LightTune's state: all that changes ---- */
#define LIGHTTUNE_MAX_FEATURE 1e4 /* in size; features should be near 1 */

enum { LIGHTTUNE_SGD, LIGHTTUNE_ADAM, LIGHTTUNE_ONE_STEP };

#if LIGHTTUNE_SETTINGS
/* What is known of one rank's SINR. */
typedef struct {
    double mean_db, deviation_db, power, product, likeness, forecast_db, spread_db, correction_db;
} lighttune_rank;

/* One that waits for its BLER. */
typedef struct {
    float features[LIGHTTUNE_FEATURES];
    float predicted_bler, margin_db, spread_db;
    int32_t period;
    int8_t rank, level; /* A level counts from the lowest MCS or CQI. */
} lighttune_decision;
#endif

typedef struct {
    float weights[LIGHTTUNE_WEIGHTS]; /* for each layer, a row for each input and then the bias */
#if LIGHTTUNE_KEEPS_MOMENTS
    float mean[LIGHTTUNE_WEIGHTS], power[LIGHTTUNE_WEIGHTS];
#endif
    float learning_rate;
    int32_t rule, takes_hard_negatives;
    uint32_t random_state, n_updates;
#if LIGHTTUNE_SETTINGS
    const la_link *link;
    double settings[LIGHTTUNE_SETTINGS];
    lighttune_rank ranks[LA_MAX_RANK];
    lighttune_decision pending[LIGHTTUNE_PENDING];
    double n_reports, n_judged, surprise, lift_db, drop_db, failures;
    int32_t reported_rank, n_periods;
#endif
} lighttune_state;
