/* The link, and the agent. An action counts the levels of each rank in turn. */
enum { RANKS = {{ link.ranks | length }}, LEVELS = {{ link.levels | length }}, RANK_SPAN = {{ agent.rank_span }} };
static const int link_ranks[RANKS] = {{ link.ranks | c }};
static const float thresholds_db[RANKS * LEVELS] = {{ link.thresholds_db() | c }}; /* at a BLER of 0.1 */
static const float block_bits[RANKS * LEVELS] = {{ link.block_bits.astype("float32") | c }};
static const float class_blers[CLASSES] = {{ agent.class_values | c }};

static float running_weight(int32_t count, int32_t horizon) { return 1 / (float)(count < horizon ? count : horizon); }

static void take_report(lighttune_rank *own, float sinr_db, int32_t n_reports) {
    if (!is_within(sinr_db, -100, 100)) sinr_db = own->mean_db + own->deviation_db;
    if (n_reports > 1) {
        const float now_db = sinr_db - own->mean_db, weight = running_weight(n_reports, {{ features.SCATTER_REPORTS }});
        own->power += weight * (now_db * now_db - own->power);
        own->product += weight * (now_db * own->deviation_db - own->product);
    }
    own->mean_db += (sinr_db - own->mean_db) * running_weight(n_reports, {{ features.MEAN_REPORTS }});
    own->deviation_db = sinr_db - own->mean_db;
    /* Reports that resemble each other are fresh, or follow a drift; others are best averaged. */
    own->likeness = limited(own->product / (own->power + {{ features.LEAST_POWER | c }}), 0, 1);
    own->forecast_db = own->mean_db + own->likeness * own->deviation_db;
    const float unexplained = fminf(own->power, {{ features.MAX_POWER | c }}) * (1 - own->likeness * own->likeness);
    own->spread_db = sqrtf(unexplained + {{ (features.LEAST_SPREAD_DB ** 2) | c }});
}

static float in_margins(float margin_db) {
    return limited(margin_db / {{ features.MARGIN_DB | c }}, -{{ features.MARGIN_LIMIT | c }}, {{ features.MARGIN_LIMIT | c }});
}

static void fill_features(const lighttune_state *state, int action, float lift_db, float *features) {
    enum { {{ agent.feature_names | join(", ") | upper }} };
    const int rank = link_ranks[action / LEVELS];
    const lighttune_rank *own = &state->ranks[rank - 1];
    const float margin_db = own->forecast_db + lift_db - thresholds_db[action];
    const float corrected_db = margin_db + own->correction_db;
    features[MARGIN] = in_margins(margin_db);
    features[SURENESS] = tanhf(margin_db / own->spread_db / 2);
    features[CORRECTED_MARGIN] = in_margins(corrected_db);
    features[CORRECTED_SURENESS] = tanhf(corrected_db / own->spread_db / 2);
    features[DEVIATION] = tanhf(own->deviation_db / own->spread_db / 2);
    features[SCATTER] = logf(own->spread_db) / 2;
    features[LIKENESS] = own->likeness;
    features[YOUTH] = 1 / sqrtf((float)state->n_reports);
    features[RANK] = ((float)rank - 2.5f) / 2;
    features[RANK_OVER_REPORTED] = (float)(rank - state->reported_rank) / 2;
    features[THRESHOLD] = (thresholds_db[action] - 8) / 16;
    features[SURPRISE] = state->surprise;
}

static float expected_bler(const lighttune_state *state, int action) {
    float features[FEATURES], chances[CLASSES], bler = 0;
    fill_features(state, action, state->lift_db, features);
    lighttune_predict(state, features, chances);
    for (int label = 0; label < CLASSES; label++) bler += chances[label] * class_blers[label];
    return bler;
}

static int table_level(const lighttune_state *state, int row) {
    const lighttune_rank *own = &state->ranks[link_ranks[row] - 1];
    int n_passing = 0;
    for (int level = 0; level < LEVELS; level++)
        n_passing += thresholds_db[row * LEVELS + level] <= own->forecast_db + own->correction_db + state->lift_db;
    return n_passing ? n_passing - 1 : 0;
}

/* The action of most throughput near the table's. Where every candidate will fail, the lowest is the way out. */
static int choose(const lighttune_state *state) {
    int lowest = -1, best = 0;
    float best_worth = 0, least_bler = 1;
    for (int row = 0; row < RANKS; row++) {
        const int ranks_off = link_ranks[row] - state->reported_rank, middle = table_level(state, row);
        if (ranks_off > RANK_SPAN || ranks_off < -RANK_SPAN) continue;
        for (int level = middle + ({{ levels_around[0] }}); level <= middle + {{ levels_around[1] }} && level < LEVELS; level++) {
            if (level < 0) continue;
            const int action = row * LEVELS + level;
            const float bler = expected_bler(state, action);
{% if link.max_transmissions > 1 %}
            const float bits = block_bits[action] / (1 + {{ agent.caution | c }} * bler + bler * bler);
{% else %}
            const float bits = block_bits[action] * (1 - 0.999f * bler);
{% endif %}
            const float worth = ranks_off ? bits * {{ (1 - agent.rank_cost) | float | c }} : bits;
            if (worth > best_worth) best = action, best_worth = worth;
            if (lowest < 0) lowest = action;
            least_bler = fminf(least_bler, bler);
        }
    }
    return least_bler > {{ selector.HOPELESS_BLER | c }} && lowest >= 0 ? lowest : best;
}

static float median_bler(const lighttune_state *state, const float *features) {
    float chances[CLASSES];
    int label = 0;
    lighttune_predict(state, features, chances);
    for (float below = chances[0]; below < 0.5f && label < CLASSES - 1;) below += chances[++label];
    return class_blers[label];
}

lighttune_choice lighttune_decide(lighttune_state *state, int reported_rank, const float *sinr_db) {
    lighttune_decision *decision = &state->pending[state->n_reports % LIGHTTUNE_PENDING];
    decision->period = state->n_reports++;
    if (!state->reported_rank) state->reported_rank = link_ranks[0];
    for (int row = 0; row < RANKS; row++)
        if (link_ranks[row] == reported_rank) state->reported_rank = reported_rank;
    for (int column = 0; column < 4; column++) take_report(&state->ranks[column], sinr_db[column], state->n_reports);

    const int action = decision->action = choose(state), rank = link_ranks[action / LEVELS];
    fill_features(state, action, 0, decision->features);
    decision->predicted_bler = median_bler(state, decision->features);
    decision->margin_db = state->ranks[rank - 1].forecast_db - thresholds_db[action];
    decision->spread_db = state->ranks[rank - 1].spread_db;
    return (lighttune_choice){rank, {{ link.levels[0] }} + action % LEVELS, decision->period, decision->predicted_bler};
}

/* Moves the corrections by how far the BLER was from that of a plain sigmoid of the margin. */
static void correct(lighttune_state *state, const lighttune_decision *decision, float bler) {
    const int chosen = link_ranks[decision->action / LEVELS] - 1;
    const float margin_db = decision->margin_db + state->ranks[chosen].correction_db;
    const float falling = {{ features.FIRST_STEP | c }} / (1 + (float)state->n_judged++ / {{ features.HALVING_PERIODS | c }});
    state->surprise = bler - (0.5f - 0.5f * tanhf(margin_db / decision->spread_db));
    const float move_db = fmaxf(falling, {{ features.LAST_STEP | c }}) * decision->spread_db * state->surprise;
    for (int column = 0; column < 4; column++) {
        float *own_db = &state->ranks[column].correction_db;
        *own_db -= column == chosen ? move_db : {{ features.SHARED_CORRECTION | c }} * move_db;
        *own_db = limited(*own_db, -{{ features.MAX_CORRECTION_DB | c }}, {{ features.MAX_CORRECTION_DB | c }});
    }
}

/* While periods are clean, candidates are judged at an ever higher SINR. */
static void move_lift(lighttune_state *state, int action, float bler) {
    const float probe_bler = {{ agent.probe_bler | c }};
    state->failures += bler - state->failures / {{ selector.FORGETTING_PERIODS | c }};
    const float target = probe_bler + {{ selector.EAGER_BLER | c }} * expf(-state->failures / {{ selector.SOBERING_BLER | c }});
    if (probe_bler > 0 && !(action % LEVELS == LEVELS - 1 && bler < target))
        state->lift_db = limited(state->lift_db + {{ selector.LIFT_STEP_DB | c }} * (target - bler), 0, {{ selector.MAX_LIFT_DB | c }});
}

void lighttune_learn(lighttune_state *state, int32_t period, float bler) {
    if (!is_within(bler, 0, 1) || period < 0 || state->pending[period % LIGHTTUNE_PENDING].period != period) return;
    lighttune_decision *decision = &state->pending[period % LIGHTTUNE_PENDING];
    decision->period = -1;
{% if not agent.frozen %}
    if (fabsf(decision->predicted_bler - bler) >= {{ agent.delta | c }} - {{ TIE | c }}) {
        int label = 0;
        while (label < CLASSES - 1 && bler > (class_blers[label] + class_blers[label + 1]) / 2 + {{ TIE | c }}) label++;
        lighttune_update(state, decision->features, label);
    }
{% endif %}
    correct(state, decision, bler);
    move_lift(state, decision->action, bler);
}
