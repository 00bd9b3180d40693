/* ---- The calls of lighttune.h ---- */
int lighttune_predict(const lighttune_state *state, const float *features, float *chances) {
    return classify(state, features, chances);
}

void lighttune_update(lighttune_state *state, const float *features, int label) { update(state, features, label); }

#if !LIGHTTUNE_SETTINGS
void lighttune_reset(lighttune_state *state, uint32_t seed) {
    begin_classifier(state, TUNER_RULE, TUNER_TAKES_HARD_NEGATIVES, TUNER_LEARNING_RATE, seed);
}
#else
void lighttune_reset(lighttune_state *state, uint32_t seed) { begin_selector(state, &device_link, tunings[0], seed); }

lighttune_choice lighttune_decide(lighttune_state *state, int reported_rank, const float *sinr_db) {
    double by_rank_db[LA_MAX_RANK];
    for (int column = 0; column < LA_MAX_RANK; column++) by_rank_db[column] = (double)sinr_db[column];
    take_report(state, reported_rank, by_rank_db);
    const lighttune_decision *decision = open_period(state, choose(state));
    const lighttune_choice choice = {decision->rank, LOWEST_CQI + decision->level, decision->period,
                                     decision->predicted_bler};
    return choice;
}

void lighttune_learn(lighttune_state *state, int32_t period, float bler) {
    if (is_within((double)bler, 0, 1) && period >= 0 && state->pending[period % LIGHTTUNE_PENDING].period == period)
        settle(state, &state->pending[period % LIGHTTUNE_PENDING], (double)bler);
}
#endif
