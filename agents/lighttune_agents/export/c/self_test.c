/* Replays the calls in calls.txt, which Python has played, and fails unless 99.9 % of the choices are the same.
   It also times them. A call's time is the median of three replays, which leaves out interruptions. */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "link_agent.h"

extern const la_link la_example_link;

enum { REPLAYS = 3, MOST_CHOICES = 200000, ASKED_USERS = 32, ASKED_SLOTS = 1001 };
enum { MOST_CELLS = 57, MOST_USERS = 64 * MOST_CELLS };
static double choice_us[MOST_CHOICES][REPLAYS], slot_us[MOST_CHOICES][REPLAYS], asking_us[ASKED_SLOTS];
static void *states[MOST_USERS], *shared[MOST_CELLS];
static long n_choices, n_equal;
static FILE *file;

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

static double real(void) {
    double value;
    if (fscanf(file, "%lf", &value) != 1) fputs("calls.txt cannot be read to its end\n", stderr), exit(2);
    return value;
}

static int32_t whole(void) { return (int32_t)real(); }

static void replay_report(void *state) {
    la_report report;
    report.slot = whole(), report.sinr_db = real(), report.age_slots = whole();
    report.rank = whole(), report.cqi = whole();
    report.is_overtaken = whole(), report.mean_rank = real(), report.is_stand_in = whole();
    report.subband_prbs = whole();
    for (int subband = 0; subband < LA_MAX_SUBBANDS; subband++) report.subband_cqi[subband] = whole();
    la_on_report(state, &report);
}

static void replay_outcome(void *state) {
    la_outcome outcome;
    outcome.slot = whole(), outcome.sinr_db = real(), outcome.is_ack = whole();
    outcome.rank = whole(), outcome.mcs = whole(), outcome.attempt = whole(), outcome.mcs_table = whole();
    la_on_outcome(state, &outcome);
}

static void replay_grant(void *state, int round) {
    la_grant grant;
    la_choice chosen, sent = {0, 0, 0, 0};
    grant.slot = whole(), grant.power_headroom_db = real(), grant.max_prbs = whole();
    grant.rank = whole(), grant.mcs_table = whole(), grant.is_retransmission = whole();
    grant.slots_since_grant = whole(), grant.free_prbs = whole();
    for (int column = 0; column < LA_MAX_RANK; column++) grant.data_re_per_prb[column] = whole();
    grant.has_deadline = whole(), grant.time_left_ms = real(), grant.queue_bits = real();
    for (int place = 0; place < LA_MAX_NEIGHBOURS; place++) grant.neighbour_db[place] = real();
    for (int place = 0; place < LA_MAX_NEIGHBOURS; place++) grant.neighbour_load[place] = real();
    grant.n_neighbours = whole(), grant.first_prb = whole();
    sent.rank = whole(), sent.mcs = whole();

    const double started_us = now_us();
    la_on_slot(state, &grant);
    const double asked_us = now_us();
    la_choose(state, &grant, &chosen);
    choice_us[n_choices][round] = now_us() - asked_us;
    slot_us[n_choices++][round] = asked_us - started_us;
    n_equal += chosen.rank == sent.rank && chosen.mcs == sent.mcs;
    if (!grant.is_retransmission) la_on_transmit(state, &grant, &sent);
}

/* A line is a letter and a call's fields. E starts an episode, U turns to a user, and I starts it in a cell. */
static void replay(int round) {
    la_grant no_grant;
    void *state = states[0];
    char kind;
    memset(&no_grant, 0, sizeof no_grant), no_grant.slot = LA_UNKNOWN;
    n_choices = n_equal = 0;
    for (rewind(file); n_choices < MOST_CHOICES && fscanf(file, " %c", &kind) == 1;) {
        for (int cell = 0; kind == 'E' && cell < MOST_CELLS; cell++) memset(shared[cell], 0, la_shared_bytes());
        if (kind == 'U') state = states[(uint32_t)whole() % MOST_USERS];
        if (kind == 'R') replay_report(state);
        if (kind == 'O') replay_outcome(state);
        if (kind == 'G') replay_grant(state, round);
        if (kind != 'I') continue;
        if (la_init(state, &la_example_link, NULL, (uint32_t)real())) fputs("la_init refused\n", stderr), exit(2);
        la_share(state, shared[(uint32_t)whole() % MOST_CELLS]);
        la_on_slot(state, &no_grant);
    }
}

static int compare(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

static void print_times(const char *what, double times_us[][REPLAYS]) {
    for (long index = 0; index < n_choices; index++) {
        qsort(times_us[index], REPLAYS, sizeof(double), compare);
        times_us[index][0] = times_us[index][REPLAYS / 2];
    }
    qsort(times_us, (size_t)n_choices, sizeof *times_us, compare);
    printf("%s takes %.2f us, and %.2f us at the 99th percentile\n", what, times_us[n_choices / 2][0],
           times_us[n_choices * 99 / 100][0]);
}

/* A scheduler ranks its users in each slot, before it knows their grants. */
static void print_time_of_asking(void) {
    la_grant grant;
    la_choice choice;
    memset(&grant, 0, sizeof grant);
    for (int user = 1; user < ASKED_USERS; user++) memcpy(states[user], states[0], la_state_bytes());
    for (int slot = 0; slot < ASKED_SLOTS; slot++) {
        const double started_us = now_us();
        for (int user = 0; user < ASKED_USERS; user++) la_choose(states[user], &grant, &choice);
        asking_us[slot] = now_us() - started_us;
    }
    qsort(asking_us, ASKED_SLOTS, sizeof *asking_us, compare);
    printf("asking for %d users takes %.2f us\n", ASKED_USERS, asking_us[ASKED_SLOTS / 2]);
}

int main(int n_arguments, char **arguments) {
    file = fopen(n_arguments > 1 ? arguments[1] : "calls.txt", "r");
    if (!file) return fputs("calls.txt cannot be opened\n", stderr), 2;
    for (int cell = 0; cell < MOST_CELLS; cell++)
        if (!(shared[cell] = malloc(la_shared_bytes() + 1))) return 2;
    for (int user = 0; user < MOST_USERS; user++)
        if (!(states[user] = malloc(la_state_bytes())) || la_init(states[user], &la_example_link, NULL, 0)) return 2;
    for (int round = 0; round < REPLAYS; round++) replay(round);
    fclose(file);
    if (!n_choices) return fputs("calls.txt holds no choice\n", stderr), 2;
    printf("%ld of %ld choices equal Python's; %lu bytes of state; ", n_equal, n_choices,
           (unsigned long)la_state_bytes());
    print_times("a choice", choice_us);
    print_times("la_on_slot", slot_us);
    print_time_of_asking();
    return 1000 * n_equal < 999 * n_choices;
}
