/* ---- lighttune-plus: what ACK/NACKs add to the forecast, as plus/belief.py and verdict.py ---- */
enum { COMMON = BELIEF_COMMON, FAST = BELIEF_FAST, PARTS = BELIEF_N_PARTS, FILTERS = PREDICTOR_N_FILTERS };

/* One idea of how large and how fast the residual's parts are, with the Gaussian that follows from it. */
typedef struct {
    double mean_db[PARTS], covariance[PARTS][PARTS];
    double weight, prior_weight;
    float slow_db, slow_slots, rank_db, fast_db, fast_slots;
    int ignores_reports;
} filter;

typedef struct {
    filter filters[FILTERS];
    double level_db[LA_MAX_RANK]; /* of the latest outcome's forecast */
    double fast_share, rank_slots, false_nacks;
    int64_t slot; /* of that outcome */
    int has_heard;
} belief;

/* Reports are true or biased, each with three speeds of fading or with bursts. The last two filters follow a drift. */
static void begin_belief(belief *own, const double *settings) {
    static const double speeds[] = {0.2, 1, 4};
    double total = 0;
    own->fast_share = settings[SET_FAST_SHARE], own->rank_slots = settings[SET_SLOW_SLOTS];
    own->false_nacks = settings[SET_FALSE_NACKS];
    for (int index = 0; index < FILTERS; index++) {
        filter *one = &own->filters[index];
        const int is_steady = index < 4, drifts = index >= 8, has_bursts = !drifts && index % 4 == 3;
        const double biased_db = greater(settings[SET_BIAS_DB], 2 * PREDICTOR_STEADY_DB);
        one->ignores_reports = drifts;
        one->slow_db = (float)(drifts ? PREDICTOR_DRIFTS[index - 8][0] : is_steady ? PREDICTOR_STEADY_DB : biased_db);
        one->slow_slots = (float)(drifts ? PREDICTOR_DRIFTS[index - 8][1] : settings[SET_SLOW_SLOTS]);
        one->rank_db = (float)(settings[SET_RANK_DB] * (is_steady ? 1 : 2.5));
        one->fast_slots = (float)(has_bursts ? 50 : settings[SET_FAST_SLOTS] * speeds[drifts ? 1 : index % 4]);
        one->fast_db = (float)(has_bursts ? settings[SET_BURST_DB] : 0);
        for (int part = 0; part < PARTS; part++)
            one->covariance[part][part] = squared((double)(part == FAST     ? 1
                                                           : part == COMMON ? one->slow_db
                                                                            : one->rank_db));
        total += one->prior_weight =
            (is_steady ? 1 : settings[SET_DOUBT]) * (one->fast_db > 0 ? settings[SET_DOUBT] : 1);
    }
    for (filter *one = own->filters; one < own->filters + FILTERS; one++) one->weight = one->prior_weight /= total;
}

typedef struct {
    double mean_db, variance, fast_db; /* The last is the size of the fast part, whose own variance is 1. */
} residual;

/* When the share `kept` of the fast part is left. */
static residual residual_of(const belief *own, const filter *one, int column, double deviation_db, double kept) {
    const double (*covariance)[PARTS] = one->covariance;
    const double fading = squared(one->ignores_reports ? lesser(deviation_db, PREDICTOR_MOST_FADING_DB) : deviation_db);
    residual out;
    out.fast_db = sqrt(own->fast_share * fading + squared((double)one->fast_db));
    const double fast = out.fast_db * kept;
    out.mean_db = one->mean_db[column] + one->mean_db[COMMON] + fast * one->mean_db[FAST];
    out.variance = covariance[column][column] + covariance[COMMON][COMMON] + 2 * covariance[column][COMMON];
    out.variance +=
        fast * (2 * covariance[column][FAST] + 2 * covariance[COMMON][FAST] + fast * covariance[FAST][FAST]);
    out.variance += squared(out.fast_db) - squared(fast) + (1 - own->fast_share) * fading;
    return out;
}

static double risen_db(const belief *own, const forecast *made, int column) {
    return own->has_heard ? level_db(&made->ranks[column]) - own->level_db[column] : 0;
}

/* Let time pass until an outcome. One that comes out of order is taken as of the latest. */
static void move_on(belief *own, const forecast *made, const outcome_event *outcome) {
    const double slots = greater((double)(outcome->slot - own->slot), 0), rank_kept = exp(-slots / own->rank_slots);
    for (filter *one = own->filters; one < own->filters + FILTERS; one++) {
        const double slow_kept = exp(-slots / (double)one->slow_slots),
                     fast_kept = exp(-slots / (double)one->fast_slots);
        const double kept[PARTS] = {rank_kept, rank_kept, rank_kept, rank_kept, slow_kept, fast_kept};
        one->mean_db[COMMON] -= one->ignores_reports * risen_db(own, made, outcome->rank - 1);
        for (int row = 0; row < PARTS; row++) {
            const double deviation = (double)(row == FAST ? 1 : row == COMMON ? one->slow_db : one->rank_db);
            one->mean_db[row] *= kept[row];
            for (int column = 0; column < PARTS; column++) one->covariance[row][column] *= kept[row] * kept[column];
            one->covariance[row][row] += (1 - squared(kept[row])) * squared(deviation);
        }
        one->weight += lesser(BELIEF_SWITCH_CHANCE * slots, 0.5) * (one->prior_weight - one->weight);
    }
    if (outcome->slot > own->slot || !own->has_heard) own->slot = outcome->slot;
    for (int column = 0; column < LA_MAX_RANK; column++) own->level_db[column] = level_db(&made->ranks[column]);
    own->has_heard = 1;
}

/* Each filter takes the Gaussian nearest to its exact posterior. An outcome that the tail explains says little. */
static void observe(belief *own, const forecast *made, const la_format *format, const outcome_event *outcome) {
    const int column = outcome->rank - 1, attempt = outcome->attempt - 1;
    const outlook *seen = &made->ranks[column];
    const double margin_db = expected_margin_db(seen, format, attempt), tail_chance = (double)seen->tail_chance;
    const double deviation_db = (double)seen->attempts[attempt > 0].deviation_db;
    const double tail_db = sqrt(squared(deviation_db) + squared((double)seen->tail_deviation_db / outcome->attempt));
    double total = 0;
    for (filter *one = own->filters; one < own->filters + FILTERS; one++) {
        const residual rest = residual_of(own, one, column, deviation_db, 1);
        const double spread_db = sqrt(greater(rest.variance, 0) + squared((double)format->width_db[attempt]));
        const double z = (margin_db + rest.mean_db) / spread_db;
        const double in_tail =
            normal_cdf((margin_db + rest.mean_db - (double)seen->tail_depth_db / outcome->attempt) / tail_db);
        const double decoded = (1 - tail_chance) * normal_cdf(z) + tail_chance * in_tail;
        const double ack = BELIEF_FALSE_ACKS + (1 - BELIEF_FALSE_ACKS - own->false_nacks) * decoded;
        const double density = (1 - tail_chance) * exp(-0.5 * z * z) * 0.3989422804014327;
        const double pull = outcome->is_ack ? density / ack : -density / (1 - ack);
        const double shrink = limited(pull * (pull + z), 0, 0.95) / squared(spread_db);
        double gain[PARTS];
        for (int row = 0; row < PARTS; row++)
            gain[row] =
                one->covariance[row][column] + one->covariance[row][COMMON] + rest.fast_db * one->covariance[row][FAST];
        for (int row = 0; row < PARTS; row++) {
            one->mean_db[row] += pull / spread_db * gain[row];
            for (int other = 0; other < PARTS; other++) one->covariance[row][other] -= shrink * gain[row] * gain[other];
        }
        total += one->weight *= outcome->is_ack ? ack : 1 - ack;
    }
    for (filter *one = own->filters; one < own->filters + FILTERS; one++) one->weight /= total;
}

/* Correct a forecast for a slot, at the link's ranks. */
static void correct(const belief *own, const la_link *link, int64_t slot, double trust, forecast *made) {
    const double wait_slots = greater((double)(slot - own->slot), 0);
    double means_db[LA_MAX_RANK] = {0}, squares[LA_MAX_RANK] = {0};
    for (const filter *one = own->filters; one < own->filters + FILTERS; one++) {
        const double fast_kept = exp(-wait_slots / (double)one->fast_slots) * (one->fast_db > 0 ? 1 : trust);
        const double slow_kept = exp(-wait_slots / (double)one->slow_slots), common_db = one->mean_db[COMMON];
        const double regrown =
            (1 - squared(slow_kept)) * greater(squared((double)one->slow_db) - one->covariance[COMMON][COMMON], 0);
        for (int column = 0; column < LA_MAX_RANK; column++) {
            if (!link->has_rank[column]) continue;
            const residual rest =
                residual_of(own, one, column, (double)made->ranks[column].attempts[0].deviation_db, fast_kept);
            const double unexplained_db = one->ignores_reports * risen_db(own, made, column);
            const double mean_db = rest.mean_db + slow_kept * (common_db - unexplained_db) - common_db;
            means_db[column] += one->weight * mean_db;
            squares[column] += one->weight * (rest.variance + regrown + squared(mean_db));
        }
    }
    for (int column = 0; column < LA_MAX_RANK; column++) {
        of_an_attempt *attempts = made->ranks[column].attempts;
        const double variance = greater(squares[column] - squared(means_db[column]), 1e-4);
        const double more = squared((double)attempts[1].deviation_db) - squared((double)attempts[0].deviation_db);
        attempts[0].deviation_db = (float)sqrt(variance);
        attempts[1].deviation_db = (float)sqrt(greater(variance + more, 0.25 * variance));
        for (int kind = 0; kind < MODULATIONS; kind++)
            attempts[0].mean_db[kind] += (float)means_db[column], attempts[1].mean_db[kind] += (float)means_db[column];
    }
}
