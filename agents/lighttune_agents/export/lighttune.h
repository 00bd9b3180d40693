/* LightTune in C99, written by `lighttune export`. It allocates nothing, and all that changes is in lighttune_state. */
#ifndef LIGHTTUNE_H
#define LIGHTTUNE_H

#include <stdint.h>

#define LIGHTTUNE_FEATURES {{ model.n_features }}
#define LIGHTTUNE_CLASSES {{ model.n_classes }}
#define LIGHTTUNE_MAX_FEATURE 1e4f /* in size; features should be near 1 */
#define LIGHTTUNE_WEIGHTS {{ weights | length }}
{% if agent %}
#define LIGHTTUNE_PENDING {{ n_pending }} /* decisions that can wait for their BLER */

typedef struct {
    float features[LIGHTTUNE_FEATURES];
    float predicted_bler, margin_db, spread_db;
    int32_t action, period;
} lighttune_decision;

/* What is known of one rank's SINR. */
typedef struct {
    float mean_db, deviation_db, power, product, likeness, forecast_db, spread_db, correction_db;
} lighttune_rank;

typedef struct {
    int32_t rank, cqi; /* to report */
    int32_t period;    /* this decision's number, from 0 */
    float predicted_bler;
} lighttune_choice;
{% endif %}

typedef struct {
    float weights[LIGHTTUNE_WEIGHTS]; /* for each layer, a row for each input and then the bias */
{% if rule == "adam" %}
    float mean[LIGHTTUNE_WEIGHTS], power[LIGHTTUNE_WEIGHTS];
{% endif %}
    uint32_t random_state, n_updates;
{% if agent %}
    lighttune_rank ranks[4];
    lighttune_decision pending[LIGHTTUNE_PENDING];
    int32_t n_reports, n_judged, reported_rank;
    float surprise, lift_db, failures;
{% endif %}
} lighttune_state;

/* Start from the trained weights. */
void lighttune_reset(lighttune_state *state, uint32_t seed);

/* Return a sample's class, and write each class's chance. Return -1 if a feature is NaN or too large. */
int lighttune_predict(const lighttune_state *state, const float *features, float *chances);

/* Take one forward-forward step toward the sample's true class, which counts from 0.
   A label that is no class, or such a feature, changes nothing. */
void lighttune_update(lighttune_state *state, const float *features, int label);
{% if agent %}

/* Once a CSI period: take the rank that the measurement favours, and the effective SINRs of ranks 1 to 4.
   For an SINR that is not within -100 to 100 dB, or a rank that the link lacks, the one before stands in. */
lighttune_choice lighttune_decide(lighttune_state *state, int reported_rank, const float *sinr_db);

/* Take the share of a period's first transmissions that failed. A period that is too old, or told twice, is ignored,
   and so is a share that is not within 0 to 1. */
void lighttune_learn(lighttune_state *state, int32_t period, float bler);
{% endif %}

#endif
