#include "workloads/traces/agent_sessions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "core/random.hpp"

namespace moesim::detail {
namespace {

const Json& entry_of(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

double amount_of(const Json& object, const char* key) {
  const Json& value = entry_of(object, key);
  return value.is_number() ? std::clamp(value.get<double>(), 0.0, 1e15) : 0;
}

bool is_agent(const Json& entry) { return entry_of(entry, "requests").is_array(); }

// Unless the file calls its ids global, they mean nothing in another file. Assumed: agents whose
// tool definitions have the same length have the same ones, and likewise the system prompt after
// them. Those blocks get ids that all files share, and the rest get ids of this file alone.
class AgentBlockIds {
 public:
  AgentBlockIds(const Json& document, const std::string& file_name)
      : local_(entry_of(document, "hash_id_scope") != "global"),
        block_tokens_(std::max(1.0, amount_of(document, "block_size"))),
        own_(Seed(0).stream(file_name)() >> kSpareBits) {
    find_common(document);
  }

  Json renamed(const Json& ids) const {
    if (!local_ || !ids.is_array()) return ids;
    Json all = Json::array();
    for (const Json& id : ids) {
      if (!id.is_number_unsigned()) {
        all.push_back(id.is_structured() ? id : Json(Seed(own_).stream(id.dump())()));
        continue;
      }
      const auto common = common_.find(id.get<std::uint64_t>());
      all.push_back(common != common_.end() ? common->second : own_ + id.get<std::uint64_t>());
    }
    return all;
  }

  std::int64_t leading_common(const Json& ids) const {
    return std::distance(ids.begin(), std::ranges::find_if_not(ids, [&](const Json& id) {
                           return id.is_number_unsigned() &&
                                  common_.contains(id.get<std::uint64_t>());
                         }));
  }

 private:
  static constexpr int kSpareBits = 12;  // so that ids can count up from a hash

  void find_common(const Json& agent) {
    const Json& entries = agent["requests"];
    const auto first = std::ranges::find_if_not(entries, is_agent);
    if (first != entries.end()) share_opening(agent, entry_of(*first, "hash_ids"));
    for (const Json& entry : entries) {
      if (is_agent(entry)) find_common(entry);
    }
  }

  void share_opening(const Json& agent, const Json& ids) {
    const double tools = amount_of(agent, "tool_tokens");
    const double both = tools + amount_of(agent, "system_tokens");
    const auto blocks_in = [&](double tokens) {
      return static_cast<std::size_t>(tokens / block_tokens_);
    };
    const std::uint64_t of_tools = hash_pair(0, static_cast<std::uint64_t>(tools));
    const std::uint64_t of_both = hash_pair(of_tools, static_cast<std::uint64_t>(both));
    for (std::size_t i = 0; ids.is_array() && i < std::min(ids.size(), blocks_in(both)); ++i) {
      if (!ids[i].is_number_unsigned()) return;
      if (common_.contains(ids[i].get<std::uint64_t>())) continue;
      const std::uint64_t common = ((i < blocks_in(tools) ? of_tools : of_both) >> kSpareBits) + i;
      if (!taken_.insert(common).second) return;  // the file itself says that the two differ
      common_.emplace(ids[i].get<std::uint64_t>(), common);
    }
  }

  bool local_;
  double block_tokens_;
  std::uint64_t own_;
  std::unordered_map<std::uint64_t, std::uint64_t> common_;
  std::set<std::uint64_t> taken_;
};

// An agent, and when its latest request ended in the recording. It has no name before its first.
struct RecordedAgent {
  std::string name;
  double end_s = 0;
};

class AgentRows {
 public:
  AgentRows(const Json& document, const std::string& file_name)
      : ids_(document, file_name),
        block_size_(entry_of(document, "block_size")),
        file_(Seed(0).stream(file_name)()) {
    add_agent(document, {});
  }

  Json take() { return std::move(rows_); }

 private:
  RecordedAgent add_agent(const Json& agent, const RecordedAgent& parent) {
    const std::string name = fmt::format("{:x}-{}", file_, agents_++);
    const Json& entries = agent["requests"];
    // Some files count a sub-agent's times from its own start, and others from the session's.
    const double start_s = amount_of(agent, "t");
    const double zero_s = !entries.empty() && amount_of(entries[0], "t") < start_s ? start_s : 0;
    RecordedAgent self;
    std::vector<RecordedAgent> running;
    for (const Json& entry : entries) {
      if (is_agent(entry)) {
        const RecordedAgent child = add_agent(entry, self.name.empty() ? parent : self);
        if (!child.name.empty()) running.push_back(child);
        continue;
      }
      const double time_s = zero_s + amount_of(entry, "t");
      rows_.push_back(row_of(entry, name, time_s));
      if (amount_of(entry, "in") == 0 || amount_of(entry, "out") == 0) continue;  // it failed
      if (!self.name.empty()) {
        follow(entry, time_s, self, running);
      } else if (!parent.name.empty()) {
        wait(time_s - parent.end_s, {parent.name});
      }
      self = {name, time_s + amount_of(entry, "api_time")};
    }
    return self;
  }

  Json row_of(const Json& turn, const std::string& agent, double time_s) const {
    const Json& ids = entry_of(turn, "hash_ids");
    return {{"session_id", agent},
            {"time_s", time_s},
            {"delay", nullptr},
            {"waits_for", nullptr},
            {"input_tokens", entry_of(turn, "in")},
            {"output_tokens", entry_of(turn, "out")},
            {"hash_ids", ids_.renamed(ids)},
            {"block_size", block_size_},
            {"common_blocks", ids_.leading_common(ids)}};
  }

  // A think time leaves out the time of the reply before. A turn also waits for the sub-agents that
  // had ended when it was recorded, and then only for as long as it did after the last of them.
  void follow(const Json& turn, double time_s, const RecordedAgent& self,
              std::vector<RecordedAgent>& running) {
    constexpr double kRoundingS = 1;  // of the recorded times
    std::vector<std::string> joined;
    double free_s = self.end_s;
    std::erase_if(running, [&](const RecordedAgent& child) {
      if (child.end_s > time_s + kRoundingS) return false;
      joined.push_back(child.name);
      free_s = std::max(free_s, child.end_s);
      return true;
    });
    const bool stated = joined.empty() && entry_of(turn, "think_time").is_number();
    wait(stated ? amount_of(turn, "think_time") : time_s - free_s, joined);
  }

  void wait(double delay_s, const std::vector<std::string>& agents) {
    Json& row = rows_.back();
    row["time_s"] = nullptr;
    row["delay"] = 1e3 * std::max(0.0, delay_s);
    row["waits_for"] = agents;
  }

  AgentBlockIds ids_;
  Json block_size_;
  std::uint64_t file_;
  int agents_ = 0;
  Json rows_ = Json::array();
};

}  // namespace

bool is_agent_session(const Json& document) {
  return is_agent(document) && std::ranges::any_of(document["requests"], [](const Json& entry) {
           return entry_of(entry, "in").is_number() || is_agent_session(entry);
         });
}

Json requests_of_agent_session(const Json& document, const std::string& file_name) {
  return AgentRows(document, file_name).take();
}

}  // namespace moesim::detail
