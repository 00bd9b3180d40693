/* ---- Arithmetic that all agents share ---- */
#include <math.h>
#include <string.h>

#ifdef __GNUC__
#define SHARED __attribute__((unused)) static inline
#else
#define SHARED static inline
#endif

SHARED double limited(double value, double low, double high) { return value < low ? low : value > high ? high : value; }

/* Written so that a NaN fails. */
SHARED int is_within(double value, double low, double high) { return value >= low && value <= high; }

SHARED double lesser(double one, double other) { return one < other ? one : other; }
SHARED double greater(double one, double other) { return one > other ? one : other; }
SHARED double squared(double value) { return value * value; }

/* Shannon's capacity, on which reports of different rank compare, and its inverse. */
SHARED double capacity_bits(int rank, double sinr_db) { return rank * log2(1 + pow(10, sinr_db / 10)); }
SHARED double sinr_db_at(int rank, double bits) { return 10 * log10(exp2(limited(bits / rank, 1e-3, 30)) - 1); }
