/* Replays what Python did, and fails unless 99.9 % of the answers are the same.
   cc -std=c99 -O2 lighttune.c lighttune_test.c -lm -o lighttune_test && ./lighttune_test */
#include <stdio.h>
#include <time.h>

#include "lighttune.h"

enum { RESET, LEARN, DECIDE };
static const struct {
#if LIGHTTUNE_SETTINGS
    int kind;
    int32_t number;  /* a seed, a period, or the reported rank */
    float values[4]; /* a BLER, or the SINRs in dB */
    int32_t rank, cqi;
#else
    float features[LIGHTTUNE_FEATURES];
    int predicted, label;
#endif
} vectors[] = {/* the vectors */};

int main(void) {
    static lighttune_state state;
    long n_answers = 0, n_equal = 0;
    const clock_t started = clock();
    lighttune_reset(&state, 0);
    for (size_t index = 0; index < sizeof vectors / sizeof *vectors; index++) {
#if LIGHTTUNE_SETTINGS
        if (vectors[index].kind == RESET) {
            lighttune_reset(&state, (uint32_t)vectors[index].number);
        } else if (vectors[index].kind == LEARN) {
            lighttune_learn(&state, vectors[index].number, vectors[index].values[0]);
        } else {
            const lighttune_choice choice = lighttune_decide(&state, vectors[index].number, vectors[index].values);
            n_equal += choice.rank == vectors[index].rank && choice.cqi == vectors[index].cqi;
            n_answers++;
        }
#else
        float chances[LIGHTTUNE_CLASSES];
        n_equal += lighttune_predict(&state, vectors[index].features, chances) == vectors[index].predicted;
        n_answers++;
        if (vectors[index].label >= 0) lighttune_update(&state, vectors[index].features, vectors[index].label);
#endif
    }
    const double microseconds = 1e6 * (double)(clock() - started) / CLOCKS_PER_SEC / (double)n_answers;
    printf("%ld of %ld answers equal Python's; %lu bytes of state; %.1f us an answer, updates included\n", n_equal,
           n_answers, (unsigned long)sizeof state, microseconds);
    return 1000 * n_equal < 999 * n_answers;
}
