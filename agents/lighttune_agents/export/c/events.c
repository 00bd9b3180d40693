/* ---- What an algorithm is told. calls.c has checked every value, and its slots never wrap. ---- */
typedef struct {
    int64_t slot, measured_slot;
    double sinr_db;
    int rank, cqi;
} report_event;

typedef struct {
    int64_t slot;
    double headroom_db;
    int max_prbs;
} grant_event;

typedef struct {
    int64_t slot;
    double sinr_db; /* NAN if none was measured */
    int is_ack, rank, mcs, attempt;
} outcome_event;
