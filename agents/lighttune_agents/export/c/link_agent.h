/* Link adaptation at a gNB, for one user and one direction. C99 or C++.

   The caller allocates each user's state, and tells it of reports, new blocks and outcomes. No call allocates, locks
   or touches anything but its own arguments, so different users may run on different threads.

   Slots are the caller's own counter, and are those in which a block is on the air. The counter may start anywhere.

   A structure only ever grows at its end, and 0 in a later field means "not known". So start each from zeros. */
#ifndef LINK_AGENT_H
#define LINK_AGENT_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LA_VERSION 2
#define LA_MAX_RANK 4
#define LA_MAX_NEIGHBOURS 4
#define LA_MAX_SUBBANDS 19
#define LA_MAX_MCS 29
#define LA_MAX_ATTEMPTS 8
#define LA_UNKNOWN (-1) /* for a whole number; a real one that is not known is NAN */

/* Define LA_BUILD_DLL to build a Windows DLL. */
#if defined(_WIN32) && defined(LA_BUILD_DLL)
#define LA_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define LA_API __attribute__((visibility("default")))
#else
#define LA_API
#endif

/* By these an agent may choose among its settings. The regime follows from the ceiling and the direction alone:
   LA_RELIABILITY below a ceiling of 0.05, else LA_UPLINK or LA_FIELD. */
enum { LA_STEADY, LA_CHANGING, LA_FIELD, LA_FRESH, LA_UPLINK, LA_RELIABILITY, LA_REGIMES };
enum { LA_ALONE, LA_FULL, LA_FTP, LA_XR, LA_PERIODIC, LA_SESSIONS, LA_TRAFFICS };

/* A rank and an MCS on the whole band, in white noise. */
typedef struct {
    double bits, code_rate;
    double threshold_db;                                /* the SINR at a BLER of 0.1 */
    double code_half_db, code_width_db, code_tail_bend; /* of one code block, for la_threshold_db */
    float half_db[LA_MAX_ATTEMPTS];                     /* where half the blocks are undecoded after an attempt */
    float width_db[LA_MAX_ATTEMPTS];                    /* of that waterfall, as the deviation of a normal CDF */
    int32_t n_code_blocks, bits_per_symbol;
} la_format;

/* What is configured. Users may share one, and it must outlive them. */
typedef struct {
    double slot_ms;
    double bler_ceiling;    /* the most that first attempts may fail; 0 for no limit */
    int64_t slots_in_cycle; /* at which the slot counter wraps, as 1024 frames do; 0 for 2^32 */
    int32_t is_uplink, regime, traffic;
    int32_t has_rank[LA_MAX_RANK]; /* by rank - 1 */
    int32_t n_mcs, mcs_table, transform_precoding;
    int32_t n_prb, n_ports, data_re_per_prb;
    int32_t dmrs_symbols; /* 0 if the channel's estimate is not modelled */
    int32_t max_transmissions, csi_period_slots, csi_delay_slots;
    int32_t round_trip_slots; /* the longest wait from a block until its outcome; a guess will do */
    double cqi_sinr_db[LA_MAX_RANK][16];
    la_format formats[LA_MAX_RANK][LA_MAX_MCS]; /* [rank - 1][MCS] */
    int32_t harq_processes, harq_delay_slots;   /* the latter from a block until its answer is sent, as K1 is */
} la_link;

/* What la_build_link needs. Only n_prb must be given; for a 0, each other field has the value in brackets. */
typedef struct {
    double slot_ms;         /* (0.5) */
    double bler_ceiling;    /* (0.12); below 0 for no limit */
    int64_t slots_in_cycle; /* (2^32) */
    int32_t n_prb, is_uplink, transform_precoding, traffic;
    int32_t mcs_table;         /* (1); 1 to 4, as TS 38.214 5.1.3.1 numbers them; the widest that the user has */
    int32_t max_rank, n_ports; /* (1, max_rank) */
    int32_t data_re_per_prb;   /* (132) in a full slot */
    int32_t dmrs_symbols;      /* (2) */
    int32_t max_transmissions; /* (4) */
    int32_t csi_period_slots;  /* (40) */
    int32_t csi_delay_slots;   /* (8) */
    int32_t round_trip_slots;  /* (17) */
} la_carrier;

/* A CSI report or a sounding. One of cqi and sinr_db is enough; with neither, it tells only the rank. */
typedef struct {
    int64_t slot;      /* the first for which it can be used */
    double sinr_db;    /* effective, for each layer at that rank */
    int32_t age_slots; /* of the measurement in that slot, or LA_UNKNOWN */
    int32_t rank, cqi;
    int32_t is_overtaken; /* It is told late, and a newer one follows at once. */
    double mean_rank;     /* of the recent reports */
    int32_t is_stand_in;  /* The UE has sent none yet, and this is what the scheduler assumes. */
    int32_t subband_prbs; /* of each subband but the last; 0 if the report has none */
    int32_t subband_cqi[LA_MAX_SUBBANDS]; /* the wideband CQI plus each one's offset level */
} la_report;

/* What the scheduler knows when it asks for a new block. */
typedef struct {
    int64_t slot;
    double power_headroom_db; /* on the uplink: as reported for the widest grant */
    int32_t max_prbs;         /* and that grant's width, or LA_UNKNOWN */
    int32_t rank;             /* if that is fixed already */
    int32_t mcs_table;        /* if it is another than the link's, as for a fallback DCI */
    int32_t is_retransmission; /* for la_on_slot: one takes this slot, so no new block goes out */
    int32_t slots_since_grant;
    int32_t free_prbs;
    int32_t data_re_per_prb[LA_MAX_RANK]; /* in this kind of slot, by rank - 1 */
    int32_t has_deadline;
    double time_left_ms; /* until that of the oldest packet */
    double queue_bits;
    double neighbour_db[LA_MAX_NEIGHBOURS];   /* other cells' power at the UE over this one's, the strongest first */
    double neighbour_load[LA_MAX_NEIGHBOURS]; /* the share of the band that each has announced, or last used */
    int32_t n_neighbours;
    int32_t first_prb; /* of the free ones */
} la_grant;

typedef struct {
    double predicted_bler; /* or NAN */
    int32_t rank, mcs;
    int32_t do_not_send; /* The latest CQI is 0. The rank and the MCS are valid all the same. */
} la_choice;

/* An ACK/NACK or a CRC. All but is_ack and mcs may be unknown. */
typedef struct {
    int64_t slot;   /* of that transmission */
    double sinr_db; /* measured on it */
    int32_t is_ack, rank, mcs;
    int32_t attempt;   /* from 1 */
    int32_t mcs_table; /* if it is another than the link's */
} la_outcome;

/* The range that `lighttune tune` searches. It leaves out a parameter whose low and high are equal. */
typedef struct {
    const char *name;
    double low, high;
    int32_t is_log;
} la_parameter;

/* Return the SINR at which a format's first attempt has a BLER. It takes some microseconds, so call it in la_init. */
static inline double la_threshold_db(const la_format *format, double bler) {
    const double of_one = -expm1(log1p(-bler) / format->n_code_blocks);
    double quantile = 0;
    for (int round = 0; round < 12; round++) { /* Newton's method on the logarithm of the normal tail */
        const double tail = erfc(quantile / sqrt(2.0)) / 2,
                     density = 0.3989422804014327 * exp(-quantile * quantile / 2);
        quantile += fmin(log(tail / of_one) * tail / density, 2.0);
    }
    const double beyond = fmax(quantile - 1, 0.0);
    return format->code_half_db + format->code_width_db * (quantile + format->code_tail_bend * beyond * beyond);
}

/* To link two agents into one program, compile each with its own prefix, as in -DLA_PREFIX=dl_. The caller includes
   this header once for each, with that LA_PREFIX defined, and calls dl_la_init and so on. */
#define LA_PASTE(prefix, name) prefix##name
#define LA_PREFIXED(prefix, name) LA_PASTE(prefix, name)

#ifdef __cplusplus
}
#endif

#endif

#ifdef LA_PREFIX
#define la_version LA_PREFIXED(LA_PREFIX, la_version)
#define la_state_bytes LA_PREFIXED(LA_PREFIX, la_state_bytes)
#define la_parameters LA_PREFIXED(LA_PREFIX, la_parameters)
#define la_init LA_PREFIXED(LA_PREFIX, la_init)
#define la_on_report LA_PREFIXED(LA_PREFIX, la_on_report)
#define la_on_outcome LA_PREFIXED(LA_PREFIX, la_on_outcome)
#define la_on_slot LA_PREFIXED(LA_PREFIX, la_on_slot)
#define la_choose LA_PREFIXED(LA_PREFIX, la_choose)
#define la_on_transmit LA_PREFIXED(LA_PREFIX, la_on_transmit)
#define la_bler_of LA_PREFIXED(LA_PREFIX, la_bler_of)
#define la_shared_bytes LA_PREFIXED(LA_PREFIX, la_shared_bytes)
#define la_share LA_PREFIXED(LA_PREFIX, la_share)
#define la_build_link LA_PREFIXED(LA_PREFIX, la_build_link)
#define la_example_link LA_PREFIXED(LA_PREFIX, la_example_link)
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Return LA_VERSION. */
LA_API int32_t la_version(void);

/* Return the size of one user's state, which must be aligned as malloc's memory is. */
LA_API size_t la_state_bytes(void);

/* Start a user. `parameters` is NULL, or has a value for each of la_parameters, NAN where the agent is to choose.
   Return 0, or another number if the link or a parameter is out of range; the state is then not to be used. */
LA_API int32_t la_init(void *state, const la_link *link, const double *parameters, uint32_t seed);

LA_API void la_on_report(void *state, const la_report *report);

LA_API void la_on_outcome(void *state, const la_outcome *outcome);

/* Choose the rank and the MCS. It changes nothing, and may be called any number of times for a grant. */
LA_API void la_choose(const void *state, const la_grant *grant, la_choice *choice);

/* A new block goes out, with whichever rank and MCS the scheduler has settled on. Not for retransmissions. */
LA_API void la_on_transmit(void *state, const la_grant *grant, const la_choice *sent);

/* ---- A library need not have the calls below, and a scheduler need not make them. ---- */

/* Return the parameters; the last one's name is NULL. */
LA_API const la_parameter *la_parameters(void);

/* Bring a user up to a grant's slot. Until it is first called, the agent does so after each event. From then on it
   waits for this call, which saves work: make it before each choice that counts. */
LA_API void la_on_slot(void *state, const la_grant *grant);

/* Return the chance that a new block fails, or NAN if the agent cannot tell. It changes nothing. */
LA_API double la_bler_of(const void *state, const la_grant *grant, int32_t rank, int32_t mcs);

/* Let a user share what it learns with its cell's others. `shared` is la_shared_bytes() of aligned memory for each
   cell, zeros at first. The users that share it must be called from one thread. */
LA_API size_t la_shared_bytes(void);
LA_API void la_share(void *state, void *shared);

/* In link.c. Describe a carrier. Return 0, or another number if a field is out of range. */
LA_API int32_t la_build_link(la_link *link, const la_carrier *carrier);

#ifdef __cplusplus
}
#endif
