/* Start from the trained weights. */
void lighttune_reset(lighttune_state *state, uint32_t seed);

/* Return a sample's class, and write each class's chance. Return -1 if a feature is NaN or too large. */
int lighttune_predict(const lighttune_state *state, const float *features, float *chances);

/* Take one forward-forward step toward the sample's true class, which counts from 0.
   A label that is no class, or such a feature, changes nothing. */
void lighttune_update(lighttune_state *state, const float *features, int label);

#if LIGHTTUNE_SETTINGS
typedef struct {
    int32_t rank, cqi; /* to report */
    int32_t period;    /* this decision's number, from 0 */
    float predicted_bler;
} lighttune_choice;

/* Once a CSI period: take the rank that the measurement favours, and the effective SINRs of ranks 1 to 4.
   For an SINR that is not within -100 to 100 dB, or a rank that the link lacks, the one before stands in. */
lighttune_choice lighttune_decide(lighttune_state *state, int reported_rank, const float *sinr_db);

/* Take the share of a period's first transmissions that failed. A period that is too old, or told twice, is ignored,
   and so is a share that is not within 0 to 1. */
void lighttune_learn(lighttune_state *state, int32_t period, float bler);
#endif
