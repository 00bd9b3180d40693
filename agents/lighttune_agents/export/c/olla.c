/* ---- OLLA, as classical/olla.py and csi_filter.py ---- */
enum { MOST_MEANS = 1 + CSI_FILTER_FASTER_WEIGHTS_COUNT };

/* A running mean of the reported capacity, and how far off it has been of late. */
typedef struct {
    double weight, bits, error;
} running_mean;

typedef struct {
    double thresholds_db[LA_MAX_RANK][LA_MAX_MCS]; /* at the target; they never fall */
    double settings[SETTINGS], offset_db, sinr_db, n_reports;
    running_mean means[MOST_MEANS];
    int n_means, n_mcs, rank, lowest_rank, has_rank[LA_MAX_RANK];
} agent;

static void agent_begin(agent *own, const la_link *link, const double *settings, uint32_t seed) {
    (void)seed;
    memcpy(own->settings, settings, sizeof own->settings);
    own->offset_db = settings[SET_START_DB], own->n_mcs = link->n_mcs;
    own->means[own->n_means++].weight = settings[SET_CSI_WEIGHT];
    for (int index = 0; index < MOST_MEANS - 1; index++)
        if (settings[SET_ADAPTS_FILTER] >= 0.5 && CSI_FILTER_FASTER_WEIGHTS[index] > settings[SET_CSI_WEIGHT])
            own->means[own->n_means++].weight = CSI_FILTER_FASTER_WEIGHTS[index];
    for (int column = 0; column < LA_MAX_RANK; column++) {
        double least_db = HUGE_VAL;
        own->has_rank[column] = link->has_rank[column];
        if (link->has_rank[column] && !own->lowest_rank) own->lowest_rank = column + 1;
        for (int mcs = link->n_mcs - 1; mcs >= 0 && link->has_rank[column]; mcs--) {
            least_db = lesser(least_db, la_threshold_db(&link->formats[column][mcs], settings[SET_BLER_TARGET]));
            own->thresholds_db[column][mcs] = least_db;
        }
    }
}

static void agent_report(agent *own, const report_event *report) {
    const double bits = capacity_bits(report->rank, report->sinr_db);
    const running_mean *best = own->means;
    own->n_reports++;
    for (running_mean *mean = own->means; mean < own->means + own->n_means; mean++) {
        const double surprise = bits - mean->bits;
        mean->bits += greater(mean->weight, 1 / own->n_reports) * surprise;
        if (own->n_reports > 1) mean->error += surprise * surprise - mean->error / CSI_FILTER_JUDGED_REPORTS;
        if (mean->error < best->error) best = mean;
    }
    own->rank = report->rank, own->sinr_db = sinr_db_at(report->rank, best->bits);
}

/* While even the lowest MCS misses the target, fewer layers share the capacity. */
static la_choice from_table(const agent *own) {
    int rank = own->rank, mcs = 0;
    double sinr_db = own->sinr_db + own->offset_db;
    for (int lower = rank - 1; lower >= 1; lower--)
        if (own->has_rank[lower - 1] && sinr_db < own->thresholds_db[rank - 1][0])
            sinr_db = sinr_db_at(lower, capacity_bits(rank, sinr_db)), rank = lower;
    while (mcs + 1 < own->n_mcs && own->thresholds_db[rank - 1][mcs + 1] <= sinr_db) mcs++;
    la_choice met;
    met.rank = rank, met.mcs = mcs, met.predicted_bler = (double)NAN;
    return met;
}

static void agent_choose(const agent *own, const grant_event *grant, la_choice *choice) {
    (void)grant;
    const la_choice met = from_table(own);
    choice->rank = met.rank;
    choice->mcs = (int32_t)greater(met.mcs - rint(own->settings[SET_BACKOFF]), 0);
}

static void agent_transmit(agent *own, const grant_event *grant, int rank, int mcs) {
    (void)own, (void)grant, (void)rank, (void)mcs;
}

static void agent_outcome(agent *own, const outcome_event *outcome) {
    const double target = own->settings[SET_BLER_TARGET], most_db = own->settings[SET_MAX_OFFSET_DB];
    /* At either end of the table a step would change nothing, and only wind the loop up. */
    const la_choice met = from_table(own);
    const int was_lowest =
        outcome->rank == own->lowest_rank && outcome->mcs == 0; /* A higher one's late NACK counts. */
    const int is_lowest = met.rank == own->lowest_rank && met.mcs == 0;
    const int is_at_end = outcome->is_ack ? met.mcs == own->n_mcs - 1 : is_lowest && was_lowest;
    if (outcome->attempt > 1 || is_at_end) return;
    const double steps = outcome->is_ack ? target / (1 - target) : -1;
    own->offset_db = limited(own->offset_db + steps * own->settings[SET_STEP_DB], -most_db, most_db);
}
