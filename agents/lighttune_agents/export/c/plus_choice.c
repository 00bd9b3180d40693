/* ---- lighttune-plus: the price of a NACK and the choice for a link, as plus/price.py, choice.py and agent.py ---- */
enum { KEPT_FORECASTS = 32 };

typedef struct {
    double debt, most_debt, n_heard, nacks, predicted_nacks, latest_bler;
} price;

typedef struct {
    const la_link *link;
    double settings[SETTINGS];
    statistics seen;
    belief learnt;
    price nack;
    forecast forecasts[KEPT_FORECASTS]; /* a ring, of new blocks */
    int64_t forecast_slots[KEPT_FORECASTS];
    uint64_t n_blocks;
    grant_event latest_grant;
} agent;

static void agent_begin(agent *own, const la_link *link, const double *settings, uint32_t seed) {
    const double target = settings[SET_BLER_TARGET];
    (void)seed;
    own->link = link, own->latest_grant.max_prbs = link->n_prb;
    memcpy(own->settings, settings, sizeof own->settings);
    begin_statistics(&own->seen, link);
    begin_belief(&own->learnt, settings);
    if (target > 0) own->nack.debt = greater(log(0.08 / target), 0), own->nack.most_debt = log(300 / target);
}

static void agent_report(agent *own, const report_event *report) { enter_report(&own->seen, report); }

static void forecast_for(const agent *own, const grant_event *grant, forecast *out) {
    float features[N_FEATURES];
    fill_features(&own->seen, own->link, grant, features);
    write_forecast(features, &own->seen, own->settings, out);
}

typedef struct {
    double bler, delivered_bits, slots; /* of first attempts; by the last; that a block takes */
    int rank, mcs;
} prospect;

/* Write those of a rank up to its first hopeless MCS, and return their end. One attempt of all comes before the next,
   since a processor can then work on several at once. */
static prospect *list_prospects(const agent *own, const outlook *verdict, int rank, prospect *first) {
    const la_format *formats = own->link->formats[rank - 1];
    const int n_attempts = own->link->max_transmissions;
    double decoded[LA_MAX_MCS] = {0};
    int count = own->link->n_mcs;
    for (int attempt = 0; attempt < n_attempts; attempt++)
        for (int mcs = 0; mcs < count; mcs++) {
            first[mcs].slots = attempt ? first[mcs].slots + 1 - decoded[mcs] : 1;
            if (decoded[mcs] < 0.999) {
                const double chance = chance_of_passing(verdict, &formats[mcs], attempt, own->settings[SET_MARGIN_DB]);
                decoded[mcs] = greater(decoded[mcs], chance);
            }
            if (!attempt) first[mcs].bler = 1 - decoded[mcs];
            if (attempt == (n_attempts > 1) && 1 - decoded[mcs] > CHOICE_HOPELESS) count = mcs + 1;
        }
    for (int mcs = 0; mcs < count; mcs++)
        first[mcs].rank = rank, first[mcs].mcs = mcs, first[mcs].delivered_bits = formats[mcs].bits * decoded[mcs];
    return first + count;
}

/* The most throughput, less the price times the best throughput for each unit of BLER. */
static void agent_choose(const agent *own, const grant_event *grant, la_choice *choice) {
    const double nack_price = own->settings[SET_BLER_TARGET] > 0 ? expm1(greater(own->nack.debt, 0)) / 4 : 0;
    prospect prospects[LA_MAX_RANK * LA_MAX_MCS], *end = prospects;
    double best_rate = 0, best_value = -HUGE_VAL;
    forecast verdict;
    forecast_for(own, grant, &verdict);
    correct(&own->learnt, own->link, grant->slot, own->settings[SET_TRUST], &verdict);
    for (int column = 0; column < LA_MAX_RANK; column++)
        if (own->link->has_rank[column]) end = list_prospects(own, &verdict.ranks[column], column + 1, end);
    for (const prospect *one = prospects; one < end; one++)
        if (one->delivered_bits > best_rate * one->slots) best_rate = one->delivered_bits / one->slots;
    choice->predicted_bler = 1;
    for (const prospect *one = prospects; one < end && best_rate > 1; one++) {
        /* A retransmission displaces a later block. */
        const double displaced_bits = best_rate * (one->slots + nack_price * one->bler);
        const double value = one->delivered_bits - displaced_bits;
        if (value > best_value)
            best_value = value, choice->rank = one->rank, choice->mcs = one->mcs, choice->predicted_bler = one->bler;
    }
}

static double predicted_bler(const agent *own, forecast made, int64_t slot, int rank, int mcs) {
    correct(&own->learnt, own->link, slot, own->settings[SET_TRUST], &made);
    return 1 - chance_of_passing(&made.ranks[rank - 1], &own->link->formats[rank - 1][mcs], 0,
                                 own->settings[SET_MARGIN_DB]);
}

static void agent_transmit(agent *own, const grant_event *grant, int rank, int mcs) {
    const uint64_t place = own->n_blocks++ % KEPT_FORECASTS;
    own->forecast_slots[place] = grant->slot, own->latest_grant = *grant;
    forecast_for(own, grant, &own->forecasts[place]);
    own->nack.latest_bler = predicted_bler(own, own->forecasts[place], grant->slot, rank, mcs);
}

/* Raise the debt while there are too many NACKs. Where those are rare, the predicted ones take their place. */
static void move_price(price *own, double target, double caution, int is_nack) {
    const double debt_blocks =
        lesser(PRICE_FIRST_DEBT_BLOCKS + PRICE_DEBT_BLOCKS_GROWTH * ++own->n_heard, PRICE_GNB_DEBT_BLOCKS);
    const double kept = exp(-target / PRICE_REMEMBERED_NACKS),
                 trust = lesser(PRICE_MOST_DEBT_OF_A_NACK * target * debt_blocks, 1);
    own->nacks = kept * own->nacks + is_nack, own->predicted_nacks = kept * own->predicted_nacks + own->latest_bler;
    const double scale = (own->nacks + PRICE_PRIOR_NACKS * caution) / (own->predicted_nacks + PRICE_PRIOR_NACKS);
    const double failures =
        trust * is_nack + (1 - trust) * lesser(scale * own->latest_bler, PRICE_MOST_OVERSHOOT * target);
    own->debt = limited(own->debt + (failures / target - 1) / debt_blocks, -1, own->most_debt);
}

/* An outcome is judged by the forecast of its own slot. Where no block was told, that is made now. */
static void agent_outcome(agent *own, const outcome_event *outcome) {
    const forecast *made = NULL;
    forecast late;
    for (uint64_t back = 1; back <= KEPT_FORECASTS && back <= own->n_blocks; back++) {
        made = &own->forecasts[(own->n_blocks - back) % KEPT_FORECASTS];
        if (own->forecast_slots[made - own->forecasts] <= outcome->slot) break;
    }
    if (!made) {
        own->latest_grant.slot = outcome->slot;
        forecast_for(own, &own->latest_grant, &late);
        own->nack.latest_bler = predicted_bler(own, late, outcome->slot, outcome->rank, outcome->mcs);
        made = &late;
    }
    move_on(&own->learnt, made, outcome);
    observe(&own->learnt, made, &own->link->formats[outcome->rank - 1][outcome->mcs], outcome);
    if (own->link->is_uplink && !isnan(outcome->sinr_db)) enter_block(&own->seen, outcome);
    if (outcome->attempt == 1 && own->settings[SET_BLER_TARGET] > 0)
        move_price(&own->nack, own->settings[SET_BLER_TARGET], own->settings[SET_CAUTION], !outcome->is_ack);
}
