/* Calls an exported library at random, wrongly too, and checks what link_agent.h promises. Its status is a line. */
#include <stdlib.h>
#include <string.h>

#include "link_agent.h"

#define CHECK(claim)                                                                                                   \
    if (!(claim)) exit(__LINE__)

extern const la_link la_example_link;
static la_link link;
static uint64_t bits;

static int64_t drawn(int64_t count) {
    bits = bits * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(bits >> 33) % count;
}

static double odd_real(void) {
    const double odd[] = {NAN, INFINITY, -INFINITY, 1e308, -1e308, 1e-320, 99, -99};
    return drawn(2) ? odd[drawn(8)] : (double)drawn(80) - 30;
}

static int32_t odd_whole(int64_t usual) {
    const int32_t odd[] = {INT32_MIN, INT32_MAX, -1, 0, 29, 256 + 1};
    return drawn(4) ? (int32_t)drawn(usual) : odd[drawn(6)];
}

static int64_t odd_slot(int64_t now) {
    const int64_t odd[] = {INT64_MIN, INT64_MAX, -1, 0, now + 100000, INT64_C(1) << 32};
    return drawn(8) ? now - drawn(20) : odd[drawn(6)];
}

static la_choice checked_choice(const void *state, const la_grant *grant) {
    static char before[1 << 14];
    la_choice choice;
    memcpy(before, state, la_state_bytes());
    la_choose(state, grant, &choice);
    CHECK(!memcmp(before, state, la_state_bytes()));
    CHECK(choice.rank >= 1 && choice.rank <= 4 && link.has_rank[choice.rank - 1]);
    CHECK(choice.mcs >= 0 && choice.mcs < link.n_mcs && !(fabs(choice.predicted_bler - 0.5) > 0.5));
    return choice;
}

static void call_oddly(void *state, int64_t now) {
    la_report report = {odd_slot(now), odd_real(), odd_whole(30), odd_whole(5), odd_whole(16), !drawn(9), odd_real()};
    la_grant grant = {odd_slot(now), odd_real(), odd_whole(300), odd_whole(5), 0, !drawn(9), odd_whole(20)};
    report.subband_prbs = odd_whole(20), report.subband_cqi[drawn(LA_MAX_SUBBANDS)] = odd_whole(16);
    grant.first_prb = odd_whole(300);
    grant.free_prbs = odd_whole(300), grant.data_re_per_prb[drawn(4)] = odd_whole(200);
    grant.has_deadline = odd_whole(2), grant.time_left_ms = odd_real(), grant.queue_bits = odd_real() * 1000;
    const la_choice sent = {odd_real(), odd_whole(5), odd_whole(29)};
    const la_outcome outcome = {odd_slot(now), odd_real(), odd_whole(2), odd_whole(5), odd_whole(29), odd_whole(5), odd_whole(5)};
    if (drawn(2)) la_on_report(state, &report);
    if (drawn(2)) la_on_transmit(state, &grant, &sent);
    if (drawn(2)) la_on_outcome(state, &outcome);
    checked_choice(state, &grant);
    CHECK(!(fabs(la_bler_of(state, &grant, odd_whole(5), odd_whole(29)) - 0.5) > 0.5));
    grant.mcs_table = odd_whole(5);
    la_on_transmit(state, &grant, &sent);
}

enum { PLAIN, TWICE, MCS_ALONE, LOST_AND_REORDERED, DELAY = 4, SLOTS = 5000 };
typedef struct {
    double bler, mcs; /* in the second half */
    uint64_t hash;    /* of all choices */
} result;

/* Play a link of about 12 dB, whose reports are 2 dB too good. */
static result played(void *state, int64_t first_slot, int manner) {
    const int64_t cycle = link.slots_in_cycle ? link.slots_in_cycle : INT64_C(1) << 32;
    la_outcome flying[DELAY];
    result out = {0, 0, 0};
    bits = 1;
    for (int64_t step = 0; step < SLOTS; step++) {
        const la_grant grant = {(first_slot + step) % cycle, NAN, LA_UNKNOWN};
        const la_report report = {grant.slot, 13 + (double)drawn(3), LA_UNKNOWN, 1, LA_UNKNOWN};
        const int is_lost = !drawn(10), is_swapped = manner == LOST_AND_REORDERED && step > DELAY && step % 3 == 0;
        la_outcome *due = &flying[step % DELAY], next = flying[step >= DELAY ? (step + 1) % DELAY : 0];
        if (is_swapped) flying[(step + 1) % DELAY] = *due, *due = next;
        if (step >= DELAY && !(is_lost && manner == LOST_AND_REORDERED)) la_on_outcome(state, due);
        if (step >= DELAY && manner == TWICE) la_on_outcome(state, due);
        if (step % link.csi_period_slots == 0) la_on_report(state, &report);
        const la_choice choice = checked_choice(state, &grant);
        la_on_transmit(state, &grant, &choice);
        const double sinr_db = 9 + (double)(drawn(300) + drawn(300)) / 100 - 7 * (choice.rank - 1);
        const int is_ack = sinr_db > link.formats[choice.rank - 1][choice.mcs].threshold_db;
        const la_outcome whole = {grant.slot, NAN, is_ack, choice.rank, choice.mcs, 1};
        const la_outcome bare = {LA_UNKNOWN, NAN, is_ack, LA_UNKNOWN, choice.mcs, LA_UNKNOWN};
        *due = manner == MCS_ALONE ? bare : whole;
        out.hash = 131 * out.hash + (uint64_t)(32 * choice.rank + choice.mcs);
        if (step >= SLOTS / 2) out.bler += !is_ack * 2.0 / SLOTS, out.mcs += choice.mcs * 2.0 / SLOTS;
    }
    return out;
}

static result afresh(void *state, int64_t first_slot, int manner) {
    CHECK(!la_init(state, &link, NULL, 7));
    return played(state, first_slot, manner);
}

static int is_as_good(result one, result plain) { return one.bler < 0.15 && one.mcs > plain.mcs - 2; }

int main(void) {
    void *state = malloc(la_state_bytes());
    link = la_example_link;
    CHECK(la_state_bytes() <= 1 << 14);
    const result plain = afresh(state, 0, PLAIN);
    CHECK(plain.bler < 0.12 && plain.mcs > 5);
    CHECK(afresh(state, 1000000, PLAIN).hash == plain.hash);
    CHECK(afresh(state, (INT64_C(1) << 32) - 1234, PLAIN).hash == plain.hash);
    CHECK(afresh(state, 0, TWICE).hash == plain.hash);
    CHECK(afresh(state, 0, MCS_ALONE).hash == plain.hash);
    CHECK(is_as_good(afresh(state, 0, LOST_AND_REORDERED), plain));
    link.slots_in_cycle = 2048;
    CHECK(afresh(state, 2000, PLAIN).hash == plain.hash);
    for (uint32_t seed = 0; seed < 2; seed++) {
        link.slots_in_cycle = seed % 2 * 20480, bits = seed;
        CHECK(!la_init(state, &link, NULL, seed));
        for (int64_t now = 0; now < 2000; now++) call_oddly(state, now);
        played(state, 2000, PLAIN), played(state, 2000 + SLOTS, PLAIN);
        CHECK(is_as_good(played(state, 2000 + 2 * SLOTS, PLAIN), plain));
    }
    link.n_mcs = 99;
    CHECK(la_init(state, &link, NULL, 0));
    free(state);
    return 0;
}
