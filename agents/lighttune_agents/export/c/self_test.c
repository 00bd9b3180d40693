/* Replays the calls in calls.txt, which Python has played, and fails unless 99.9 % of the choices are the same.
   It also times each choice. A choice's time is the median of three replays, which leaves out interruptions. */
#define _POSIX_C_SOURCE 199309L
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "link_agent.h"

extern const la_link la_example_link;

enum { REPLAYS = 3, MOST_CHOICES = 200000 };
static double choice_us[MOST_CHOICES][REPLAYS];

static double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

static int compare(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

typedef struct {
    long n_choices, n_equal;
} count;

static int replay_grant(FILE *file, void *state, int round, count *counted) {
    la_grant grant;
    la_choice chosen, sent = {0, 0, 0};
    int is_sent;
    if (counted->n_choices == MOST_CHOICES ||
        fscanf(file, "%" SCNd64 "%lf%" SCNd32 "%" SCNd32 "%" SCNd32 "%d", &grant.slot, &grant.power_headroom_db,
               &grant.max_prbs, &sent.rank, &sent.mcs, &is_sent) != 6)
        return 0;
    const double started_us = now_us();
    la_choose(state, &grant, &chosen);
    choice_us[counted->n_choices++][round] = now_us() - started_us;
    counted->n_equal += chosen.rank == sent.rank && chosen.mcs == sent.mcs;
    if (is_sent) la_on_transmit(state, &grant, &sent);
    return 1;
}

/* Each line is a letter and a call's fields. Return 0 at the end. */
static int replay_line(FILE *file, void *state, int round, count *counted) {
    la_report report;
    la_outcome outcome;
    uint32_t seed;
    char kind;
    if (fscanf(file, " %c", &kind) != 1) return 0;
    if (kind == 'I') return fscanf(file, "%" SCNu32, &seed) == 1 && !la_init(state, &la_example_link, NULL, seed);
    if (kind == 'R' && fscanf(file, "%" SCNd64 "%lf%" SCNd32 "%" SCNd32 "%" SCNd32, &report.slot, &report.sinr_db,
                              &report.age_slots, &report.rank, &report.cqi) == 5)
        return la_on_report(state, &report), 1;
    if (kind == 'O' && fscanf(file, "%" SCNd64 "%lf%" SCNd32 "%" SCNd32 "%" SCNd32 "%" SCNd32, &outcome.slot,
                              &outcome.sinr_db, &outcome.is_ack, &outcome.rank, &outcome.mcs, &outcome.attempt) == 6)
        return la_on_outcome(state, &outcome), 1;
    return kind == 'G' && replay_grant(file, state, round, counted);
}

int main(int n_arguments, char **arguments) {
    FILE *file = fopen(n_arguments > 1 ? arguments[1] : "calls.txt", "r");
    void *state = malloc(la_state_bytes());
    count counted = {0, 0};
    for (int round = 0; file && state && round < REPLAYS; round++) {
        rewind(file);
        counted.n_choices = counted.n_equal = 0;
        while (replay_line(file, state, round, &counted)) continue;
    }
    free(state);
    if (!file || !feof(file) || !counted.n_choices) return fputs("calls.txt cannot be read to its end\n", stderr), 2;
    fclose(file);
    for (long index = 0; index < counted.n_choices; index++) {
        qsort(choice_us[index], REPLAYS, sizeof(double), compare);
        choice_us[index][0] = choice_us[index][REPLAYS / 2];
    }
    qsort(choice_us, (size_t)counted.n_choices, sizeof *choice_us, compare);
    printf("%ld of %ld choices equal Python's; %lu bytes of state; a choice takes %.2f us, and %.2f us at the 99th "
           "percentile\n",
           counted.n_equal, counted.n_choices, (unsigned long)la_state_bytes(), choice_us[counted.n_choices / 2][0],
           choice_us[counted.n_choices * 99 / 100][0]);
    return 1000 * counted.n_equal < 999 * counted.n_choices;
}
