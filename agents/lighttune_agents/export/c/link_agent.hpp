// link_agent.h for a C++17 scheduler that knows its HARQ processes: one object for each user and direction.
// It allocates only when it is made. A call before `start` has succeeded does nothing.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <vector>

#include "link_agent.h"

namespace link_agent {

class User {
public:
    // The link must outlive the user. Return whether the agent can play it.
    bool start(const la_link &link, uint32_t seed = 0) {
        memory.assign(la_state_bytes() / sizeof(std::max_align_t) + 1, {});
        processes = {};
        if (la_init(memory.data(), &link, nullptr, seed) != 0) memory.clear();
        return is_started();
    }

    bool is_started() const { return !memory.empty(); }

    // Give LA_UNKNOWN for the CQI and NAN for the SINR where a sounding tells only the rank.
    void on_report(int64_t slot, int32_t rank, int32_t cqi, double sinr_db = static_cast<double>(NAN)) {
        la_report report = {};
        report.slot = slot, report.sinr_db = sinr_db, report.age_slots = LA_UNKNOWN;
        report.rank = rank, report.cqi = cqi;
        if (is_started()) la_on_report(memory.data(), &report);
    }

    // Return the MCS at a rank, or nothing while the user is out of reach. A table of 0 is the link's.
    std::optional<int32_t> mcs(int32_t rank, int32_t mcs_table = 0) const {
        const std::optional<la_choice> choice = choose(grant_of(LA_UNKNOWN, rank, mcs_table));
        return choice ? std::optional<int32_t>(choice->mcs) : std::nullopt;
    }

    // For a scheduler that also tells the queue, or lets the agent choose the rank.
    std::optional<la_choice> choose(const la_grant &grant) const {
        la_choice choice = {};
        if (is_started()) la_choose(memory.data(), &grant, &choice);
        return is_started() && !choice.do_not_send ? std::optional<la_choice>(choice) : std::nullopt;
    }

    void on_new_block(size_t harq_process, int64_t slot, int32_t rank, int32_t mcs, int32_t mcs_table = 0) {
        if (!is_started() || harq_process >= processes.size()) return;
        const la_grant grant = grant_of(slot, rank, mcs_table);
        const la_choice sent = {0, rank, mcs, 0};
        la_on_transmit(memory.data(), &grant, &sent);
        processes[harq_process] = {{slot, 0, 0, rank, mcs, 1, mcs_table}, true};
    }

    void on_retransmission(size_t harq_process, int64_t slot) {
        if (harq_process >= processes.size() || !processes[harq_process].outcome.attempt) return;
        processes[harq_process].outcome.slot = slot;
        processes[harq_process].outcome.attempt++;
        processes[harq_process].is_awaited = true;
    }

    // An ACK/NACK, or a CRC with its SINR. Leave a DTX out: it says nothing of the MCS.
    void on_outcome(size_t harq_process, bool is_ack, double sinr_db = static_cast<double>(NAN)) {
        if (harq_process >= processes.size() || !processes[harq_process].is_awaited) return;
        Process &process = processes[harq_process];
        process.outcome.is_ack = is_ack;
        process.outcome.sinr_db = sinr_db;
        process.is_awaited = false;
        la_on_outcome(memory.data(), &process.outcome);
    }

private:
    struct Process {
        la_outcome outcome; // of its latest transmission
        bool is_awaited;
    };

    static la_grant grant_of(int64_t slot, int32_t rank, int32_t mcs_table) {
        la_grant grant = {};
        grant.slot = slot;
        grant.rank = rank;
        grant.mcs_table = mcs_table;
        return grant;
    }

    std::vector<std::max_align_t> memory;
    std::array<Process, 32> processes = {};
};

} // namespace link_agent
