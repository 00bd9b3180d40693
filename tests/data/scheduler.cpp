// Calls an exported library as a real scheduler does: ahead of the air, several times for a grant, only while a user
// has data, with CQIs for reports, and with outcomes that carry an MCS alone. It prints each user's BLER and mean MCS.
#include <cstddef>
#include <cstdio>
#include <deque>
#include <random>
#include <vector>

#include "link_agent.h"

extern "C" const la_link la_example_link;

namespace {
constexpr int64_t slots_in_cycle = 20480, ahead_slots = 3, answer_slots = 4, n_slots = 60000;

struct Block {
    int64_t heard_slot;
    int32_t mcs;
    bool is_ack;
};

struct User {
    double sinr_db;
    std::vector<std::max_align_t> state;
    std::deque<Block> flying;
    double n_blocks, n_nacks, mcs_sum;
};

// The CQI that a UE reports, which is 3 dB too good.
int32_t cqi_of(const la_link &link, double sinr_db) {
    int32_t cqi = 0;
    while (cqi < 15 && link.cqi_sinr_db[0][cqi + 1] <= sinr_db + 3) cqi++;
    return cqi;
}
} // namespace

int main() {
    la_link link = la_example_link;
    link.slots_in_cycle = slots_in_cycle, link.round_trip_slots = 2 * (ahead_slots + answer_slots);
    link.has_rank[1] = link.has_rank[2] = link.has_rank[3] = 0;
    std::mt19937 random(1);
    std::normal_distribution<double> fading_db(0, 1.5);
    std::vector<User> users;
    for (double sinr_db : {4.0, 11.0, 18.0}) {
        users.push_back(
            {sinr_db, std::vector<std::max_align_t>(la_state_bytes() / sizeof(std::max_align_t) + 1), {}, 0, 0, 0});
        if (la_version() != LA_VERSION || la_init(users.back().state.data(), &link, nullptr, 0)) return 1;
    }
    for (int64_t now = 0; now < n_slots; now++)
        for (User &user : users) {
            const la_grant grant = {(now + ahead_slots) % slots_in_cycle, NAN, LA_UNKNOWN};
            for (; !user.flying.empty() && user.flying.front().heard_slot <= now; user.flying.pop_front()) {
                const Block &block = user.flying.front();
                const la_outcome outcome = {LA_UNKNOWN, NAN, block.is_ack, LA_UNKNOWN, block.mcs, LA_UNKNOWN};
                if (random() % 100) la_on_outcome(user.state.data(), &outcome);
            }
            if (now % link.csi_period_slots == 0) {
                const la_report report = {grant.slot, NAN, LA_UNKNOWN, 1,
                                          cqi_of(link, user.sinr_db + fading_db(random))};
                la_on_report(user.state.data(), &report);
            }
            const bool has_data = now / 700 % 3 != 1, is_downlink_slot = now % 5 != 4;
            if (!has_data || !is_downlink_slot) continue;
            la_choice first, choice;
            la_choose(user.state.data(), &grant, &first);  // to size the grant
            la_choose(user.state.data(), &grant, &choice); // and again once the PRBs are known
            if (choice.mcs != first.mcs) return 2;
            if (random() % 4 == 0) continue;         // no room for the DCI
            if (random() % 10 == 0) choice.mcs /= 2; // a small packet
            la_on_transmit(user.state.data(), &grant, &choice);
            const bool is_ack = user.sinr_db + fading_db(random) > link.formats[0][choice.mcs].half_db[0];
            user.flying.push_back({now + ahead_slots + answer_slots, choice.mcs, is_ack});
            if (now > n_slots / 4) user.n_blocks++, user.n_nacks += !is_ack, user.mcs_sum += choice.mcs;
        }
    for (const User &user : users) std::printf("%f %f\n", user.n_nacks / user.n_blocks, user.mcs_sum / user.n_blocks);
}
