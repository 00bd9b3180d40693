/* ---- lighttune-plus: the network's inputs, as plus/reports.py, trend.py and tails.py ---- */
typedef struct {
    double latest_db, previous_db, short_db, medium_db, long_db, extra;
} of_a_rank;

/* A prediction of one rank's next report by recursive least squares, and the reports' envelope. */
typedef struct {
    double recent_db[TREND_ORDER], weights[TREND_TERMS], inverse[TREND_TERMS][TREND_TERMS];
    double predicted_db, error, peak_db, trough_db, cube;
} trend;

typedef struct {
    double count, mean_db, power, cube;
} moments;

typedef struct {
    float features[N_FEATURES];
    of_a_rank ranks[LA_MAX_RANK];
    double count, power, product, change, rank_change;
    trend heading;
    moments of_reports, of_blocks;
    double lowest_db, at_top, dips;       /* of reports */
    double short_db, latest_db, likeness; /* of received blocks */
    int64_t measured_slot;
    int rank, followed; /* the latter from 0 */
} statistics;

static float capped(double value, double most) { return (float)limited(value, -most, most); }

static void approach(double *mean, double value, double count, double horizon) {
    *mean += (value - *mean) / lesser(count, horizon);
}

static double with_that_capacity_db(double bits, int rank) {
    return 10 * log10(exp2(lesser(bits / rank, 13)) - 1 + 1e-3);
}

/* Fading is band-limited as a power, not in dB, and so is better predicted as one. */
static double power_of(double over_mean_db) { return pow(10, lesser(over_mean_db, 12) / 10) - 1; }

static double predicted_power(const trend *own, double mean_db, double *terms) {
    double total = 0;
    for (int term = 0; term < TREND_TERMS; term++) {
        terms[term] = term < TREND_ORDER ? power_of(own->recent_db[term] - mean_db) : 1;
        total += own->weights[term] * terms[term];
    }
    return total;
}

static void fit_trend(trend *own, const double *terms, double error) {
    double gain[TREND_TERMS], scale = TREND_FORGETTING, trace = 0;
    for (int row = 0; row < TREND_TERMS; row++) {
        gain[row] = 0;
        for (int column = 0; column < TREND_TERMS; column++) gain[row] += own->inverse[row][column] * terms[column];
        scale += gain[row] * terms[row], trace += own->inverse[row][row];
    }
    /* On a steady link nothing is learnt, and forgetting would let the inverse grow without bound. */
    const double growth = trace < TREND_TERMS * TREND_DOUBT ? 1 / TREND_FORGETTING : 1;
    for (int row = 0; row < TREND_TERMS; row++) {
        own->weights[row] += gain[row] * error / scale;
        for (int column = 0; column < TREND_TERMS; column++)
            own->inverse[row][column] = growth * (own->inverse[row][column] - gain[row] * gain[column] / scale);
    }
}

static void follow_trend(trend *own, double sinr_db, double mean_db, double count, float *features) {
    const double deviation_db = sinr_db - mean_db, fading = 1 - 2.0 / TREND_HORIZON;
    double terms[TREND_TERMS];
    if (count == 1) {
        own->error = 4;
        for (int term = 0; term < TREND_TERMS; term++) own->inverse[term][term] = TREND_DOUBT;
    } else {
        fit_trend(own, terms, power_of(deviation_db) - predicted_power(own, mean_db, terms));
        approach(&own->error, squared(sinr_db - own->predicted_db), count, TREND_HORIZON);
    }
    for (int lag = TREND_ORDER - 1; lag >= 0; lag--)
        own->recent_db[lag] = lag && count > 1 ? own->recent_db[lag - 1] : sinr_db;
    own->predicted_db = mean_db + 10 * log10(limited(1 + predicted_power(own, mean_db, terms), 0.04, 20));
    own->peak_db = greater(deviation_db, fading * own->peak_db);
    own->trough_db = lesser(deviation_db, fading * own->trough_db);
    approach(&own->cube, deviation_db * squared(deviation_db), count, TREND_HORIZON);
    features[F_PREDICTED] = capped((own->predicted_db - mean_db) / 2, 6);
    features[F_SURPRISE] = (float)(log(own->error + 0.02) / 2);
    features[F_THIRD] = capped((own->recent_db[2] - mean_db) / 2, 6);
    features[F_FOURTH] = capped((own->recent_db[3] - mean_db) / 2, 6);
    features[F_PEAK] = capped(own->peak_db / 2, 6), features[F_TROUGH] = capped(own->trough_db / 2, 6);
    features[F_SKEW] = capped(cbrt(own->cube) / 2, 6);
}

static void enter_moments(moments *own, double sinr_db, double horizon) {
    const double surprise_db = sinr_db - own->mean_db;
    approach(&own->mean_db, sinr_db, ++own->count, horizon);
    if (own->count == 1) return;
    approach(&own->power, squared(surprise_db), own->count, horizon);
    approach(&own->cube, surprise_db * squared(surprise_db), own->count, horizon);
}

static float skew_of(const moments *own) {
    return capped(own->cube / ((own->power + 0.1) * sqrt(own->power + 0.1)), 6);
}

/* The top CQI hides how good the link is, but not its dips. */
static void follow_tail(statistics *own, double sinr_db, double base_db, int is_at_top) {
    moments *all = &own->of_reports;
    float *features = own->features;
    enter_moments(all, sinr_db, TAILS_LONG);
    const double forgotten_db = own->lowest_db + (all->mean_db - own->lowest_db) / TAILS_LONG;
    own->lowest_db = all->count > 1 ? lesser(sinr_db, forgotten_db) : sinr_db;
    approach(&own->at_top, is_at_top, all->count, TAILS_LONG);
    approach(&own->dips, sinr_db < all->mean_db - TAILS_DIP_DB, all->count, TAILS_LONG);
    features[F_AGE] = (float)(2 - log(lesser(all->count, TAILS_LONG)) / 2);
    features[F_LONG_MEAN] = capped((all->mean_db - base_db) / 2, 6);
    features[F_LONG_SCATTER] = (float)(log(all->power + 0.05) / 2), features[F_LONG_SKEW] = skew_of(all) / 2;
    features[F_DEEPEST] = capped((own->lowest_db - base_db) / 4, 6);
    features[F_AT_TOP] = (float)(-log(1.002 - own->at_top) / 2),
    features[F_DIPS] = (float)(log(own->dips + 0.002) / 2 + 2);
}

static void follow_scatter(statistics *own, const of_a_rank *reported, double sinr_db) {
    const double now_db = sinr_db - reported->medium_db, before_db = reported->latest_db - reported->medium_db;
    if (own->count > 1) {
        approach(&own->power, now_db * now_db, own->count - 1, REPORTS_SLOW);
        approach(&own->product, now_db * before_db, own->count - 1, REPORTS_SLOW);
        approach(&own->change, fabs(now_db - before_db), own->count - 1, REPORTS_SLOW);
    }
    own->features[F_YOUTH] = (float)(2 / sqrt(lesser(own->count, REPORTS_LONG)));
    own->features[F_SCATTER] = (float)(log(own->power + 0.2) / 2);
    own->features[F_LIKENESS] = (float)(2 * own->product / (own->power + 0.05));
    own->features[F_CHANGE] = (float)log(own->change + 0.2);
}

static void follow_rank(statistics *own, int column, int reported, double sinr_db) {
    of_a_rank *one = &own->ranks[column];
    float *features = own->features + column;
    one->previous_db = own->count > 1 ? one->latest_db : sinr_db;
    one->latest_db = sinr_db;
    approach(&one->short_db, sinr_db, own->count, REPORTS_SHORT);
    approach(&one->medium_db, sinr_db, own->count, REPORTS_MEDIUM);
    approach(&one->long_db, sinr_db, own->count, REPORTS_LONG);
    approach(&one->extra, 2.0 * (column == reported), own->count, REPORTS_SLOW);
    features[F_LEVEL] = (float)((one->medium_db - 10) / 10);
    features[F_LATEST] = capped((one->latest_db - one->medium_db) / 2, 5);
    features[F_PREVIOUS] = capped((one->previous_db - one->medium_db) / 2, 5);
    features[F_SHORT] = capped((one->short_db - one->medium_db) / 2, 5);
    features[F_OVER_REPORTED_RANK] = capped((one->medium_db - own->ranks[reported].medium_db) / 6, 5);
    features[F_LONG] = capped((one->long_db - one->medium_db) / 2, 5);
    features[F_EXTRA] = (float)one->extra, features[F_IS_REPORTED] = (float)(column == reported);
}

/* The other ranks are taken to have the same capacity. */
static void enter_report(statistics *own, const report_event *report) {
    const double bits = capacity_bits(report->rank, report->sinr_db),
                 rank_step = own->rank ? report->rank - own->rank : 0;
    own->count++, own->rank = report->rank, own->measured_slot = report->measured_slot;
    follow_scatter(own, &own->ranks[report->rank - 1], with_that_capacity_db(bits, report->rank));
    for (int column = 0; column < LA_MAX_RANK; column++)
        follow_rank(own, column, report->rank - 1, with_that_capacity_db(bits, column + 1));
    approach(&own->rank_change, fabs(rank_step), own->count, REPORTS_SLOW);
    own->features[F_RANK_STEP] = (float)rank_step, own->features[F_RANK_CHANGE] = (float)(2 * own->rank_change);
    own->features[F_CQI_AT_END] = (float)((report->cqi == 15) - (report->cqi == 0));
    const of_a_rank *followed = &own->ranks[own->followed];
    follow_trend(&own->heading, followed->latest_db, followed->medium_db, own->count, own->features);
    follow_tail(own, followed->latest_db, followed->medium_db, report->cqi == 15);
}

static void enter_block(statistics *own, const outcome_event *block) {
    moments *all = &own->of_blocks;
    const double sinr_db = with_that_capacity_db(capacity_bits(block->rank, block->sinr_db), own->followed + 1);
    const double product = all->count > 0 ? (sinr_db - all->mean_db) * (own->latest_db - all->mean_db) : 0;
    enter_moments(all, sinr_db, TAILS_BLOCKS);
    approach(&own->likeness, product, all->count, TAILS_BLOCKS);
    approach(&own->short_db, sinr_db, all->count, TAILS_FEW_BLOCKS);
    own->latest_db = sinr_db;
}

static void begin_statistics(statistics *own, const la_link *link) {
    float *features = own->features;
    int most_layers = LA_MAX_RANK;
    while (!link->has_rank[most_layers - 1]) most_layers--;
    own->followed = most_layers > 1;
    features[F_CSI_PERIOD] = (float)log(link->csi_period_slots * link->slot_ms / 20);
    features[F_MOST_LAYERS] = (float)log(most_layers / 4.0), features[F_BANDWIDTH] = (float)log(link->n_prb / 200.0);
    features[F_ESTIMATES] = (float)(link->dmrs_symbols > 0), features[F_FEW_PILOTS] = (float)(link->dmrs_symbols == 1);
    features[F_PORTS] = (float)log(link->n_ports / 4.0), features[F_SLOT_LENGTH] = (float)log(2 * link->slot_ms);
    features[F_CSI_DELAY] = (float)log((1.0 + link->csi_delay_slots) * link->slot_ms / 4.5);
    features[F_TOP_MODULATION] = (float)(link->mcs_table == 2 || link->mcs_table == 4);
    features[F_UPLINK] = (float)(link->is_uplink != 0), features[F_SPREAD] = (float)(link->transform_precoding != 0);
    features[F_SHORT_BLOCKS] = (float)log(link->data_re_per_prb / 132.0);
}

/* Write the inputs for a grant. */
static void fill_features(const statistics *own, const la_link *link, const grant_event *grant, float *features) {
    const moments *heard = &own->of_blocks;
    /* The network has met no report older than its period allows. */
    const double oldest_slots = link->csi_period_slots + link->csi_delay_slots + 20.0;
    const double age_ms = limited((double)(grant->slot - own->measured_slot), 0, oldest_slots) * link->slot_ms;
    memcpy(features, own->features, sizeof own->features);
    features[F_REPORT_AGE] = (float)(log(1 + age_ms) - 2), features[F_EARLY_IN_PERIOD] = (float)(2 * exp(-age_ms / 8));
    if (!link->is_uplink) return;
    features[F_GRANT_WIDTH] = (float)(log(grant->max_prbs / 50.0) / 2);
    features[F_GRANT_SHARE] = (float)log((double)grant->max_prbs / link->n_prb);
    features[F_HEADROOM] = (float)(lesser(grant->headroom_db, 0) / 15);
    if (heard->count == 0) return;
    features[F_HEARD] = (float)(1 - 1 / sqrt(heard->count));
    features[F_HEARD_LEVEL] = capped((heard->mean_db - own->ranks[own->followed].medium_db) / 2, 6);
    features[F_HEARD_SHORT] = capped((own->short_db - heard->mean_db) / 2, 6);
    features[F_HEARD_LATEST] = capped((own->latest_db - heard->mean_db) / 2, 6);
    features[F_HEARD_SCATTER] = (float)(log(heard->power + 0.2) / 2), features[F_HEARD_SKEW] = skew_of(heard);
    features[F_HEARD_LIKENESS] = capped(2 * own->likeness / (heard->power + 0.05), 6);
}
