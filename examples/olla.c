/* OLLA by hand, behind link_agent.h. `lighttune export olla --out exported` writes that header. Then:
   cc -O2 -shared -fPIC -I exported olla.c -lm -o libolla.so && lighttune bench --suite field --agent libolla.so */
#include "link_agent.h"

typedef struct {
    const la_link *link;
    double target, step_db, offset_db, sinr_db;
    int rank;
} olla;

static const la_parameter parameters[] = {{"step_db", 0.01, 2, 1}, {NULL, 0, 0, 0}};

int32_t la_version(void) { return LA_VERSION; }
size_t la_state_bytes(void) { return sizeof(olla); }
const la_parameter *la_parameters(void) { return parameters; }

int32_t la_init(void *state, const la_link *link, const double *given, uint32_t seed) {
    const double target = link->bler_ceiling > 0 ? link->bler_ceiling / 1.2 : 0.1;
    *(olla *)state = (olla){link, target, given && !isnan(given[0]) ? given[0] : 0.25, 0, -30, 1};
    return (void)seed, 0;
}

void la_on_report(void *state, const la_report *report) {
    olla *own = state;
    own->rank = report->rank, own->sinr_db = report->sinr_db;
}

void la_choose(const void *state, const la_grant *grant, la_choice *choice) {
    const olla *own = state;
    *choice = (la_choice){NAN, own->rank, 0};
    for (int mcs = 0; mcs < own->link->n_mcs; mcs++)
        if (own->link->formats[own->rank - 1][mcs].threshold_db <= own->sinr_db + own->offset_db) choice->mcs = mcs;
    (void)grant;
}

void la_on_transmit(void *state, const la_grant *grant, const la_choice *sent) { (void)state, (void)grant, (void)sent; }

void la_on_outcome(void *state, const la_outcome *outcome) {
    olla *own = state;
    if (outcome->attempt > 1 || outcome->mcs == (outcome->is_ack ? own->link->n_mcs - 1 : 0)) return; /* no wind-up */
    own->offset_db += outcome->is_ack ? own->step_db * own->target / (1 - own->target) : -own->step_db;
}
