// draw_top_k_scalar with a token in each lane. Highway compiles this file once for each
// instruction set, and picks one at run time.
#include <algorithm>
#include <array>

#include "models/routing/draw.hpp"

// Vectors of unknown size cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "models/routing/draw_vector.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace moesim::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr std::size_t kMaxLanes = 16;
using Tag = hn::CappedTag<std::uint32_t, kMaxLanes>;
using Words = hn::Vec<Tag>;

constexpr int kMaxSlots = 16;

struct LaneKeys {
  Words own, run, favourite, table;
};

HWY_INLINE Words all(std::uint32_t value) { return hn::Set(Tag{}, value); }

// Signed, which every instruction set has; the values are below 2^31.
HWY_INLINE auto less(Words a, Words b) {
  const hn::RebindToSigned<Tag> tag;
  return hn::RebindMask(Tag{}, hn::Lt(hn::BitCast(tag, a), hn::BitCast(tag, b)));
}

HWY_INLINE Words mix(Words x) {
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<16>(x)), all(kMixFirst));
  x = hn::Mul(hn::Xor(x, hn::ShiftRight<15>(x)), all(kMixSecond));
  return hn::Xor(x, hn::ShiftRight<16>(x));
}

HWY_INLINE Words draw(const DrawRules& rules, const LaneKeys& keys, std::uint32_t index) {
  const Tag tag;
  const Words salt = all(rules.salt + index * kDrawStride);
  const Words shared = mix(hn::Add(keys.run, salt));
  const Words fate = hn::IfThenElse(less(hn::And(shared, all(1023)), all(rules.reuse)), shared,
                                    mix(hn::Add(keys.own, salt)));
  const Words which = hn::ShiftRight<10>(hn::Mul(hn::ShiftRight<22>(fate), all(rules.favourites)));
  const Words favourite = hn::Add(hn::Add(keys.favourite, all(rules.salt)), which);
  const auto sticks = less(hn::And(hn::ShiftRight<10>(fate), all(4095)), all(rules.stickiness));
  const Words bits = mix(hn::IfThenElse(sticks, favourite, fate));
  const Words column = hn::ShiftRightSame(bits, 32 - rules.table_bits);
  const Words entry = hn::GatherIndex(
      tag, rules.tables, hn::BitCast(hn::RebindToSigned<Tag>{}, hn::Add(keys.table, column)));
  return hn::IfThenElse(less(hn::And(bits, all(0xFFFF)), hn::ShiftRight<16>(entry)), column,
                        hn::And(entry, all(0xFFFF)));
}

// `best` is a shift register: an accepted expert enters at 0, so the first choice ends at k - 1.
template <int kSlots>
HWY_INLINE void fill_lanes(const DrawRules& rules, const LaneKeys& keys, int k, ExpertId* choices,
                           std::size_t stride) {
  const Tag tag;
  Words best[kSlots];
  for (Words& slot : best) slot = all(kNoExpert);
  Words missing = all(k);
  Words open_groups = all(0);
  Words closed = all(rules.groups_per_token);  // groups that may still be opened
  Words expert = draw(rules, keys, 0);
  for (int index = 1; index <= rules.max_draws; ++index) {
    const Words next = draw(rules, keys, index);  // its latency hides behind the rest
    const Words group =
        hn::Shl(all(1), hn::ShiftRight<kGroupShift>(hn::Mul(expert, all(rules.group_reciprocal))));
    const auto opens = hn::AndNot(hn::TestBit(open_groups, group), less(all(0), closed));
    open_groups = hn::Or(open_groups, hn::IfThenElseZero(opens, group));
    closed = hn::Add(closed, hn::VecFromMask(tag, opens));
    auto takes = hn::And(hn::TestBit(open_groups, group), less(all(0), missing));
#pragma GCC unroll 16
    for (int slot = 0; slot < kSlots - 1; ++slot)
      takes = hn::AndNot(hn::Eq(best[slot], expert), takes);
#pragma GCC unroll 16
    for (int slot = kSlots - 1; slot > 0; --slot) {
      best[slot] = hn::IfThenElse(takes, best[slot - 1], best[slot]);
    }
    best[0] = hn::IfThenElse(takes, expert, best[0]);
    missing = hn::Add(missing, hn::VecFromMask(tag, takes));
    if (hn::AllFalse(tag, less(all(0), missing))) break;
    expert = next;
  }
  best[0] = hn::IfThenElse(less(all(0), missing), all(kNoExpert), best[0]);
  const hn::Rebind<ExpertId, Tag> narrow;
#pragma GCC unroll 16
  for (int slot = 0; slot < kSlots; ++slot) {
    if (slot >= k) break;
    hn::StoreU(hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<Tag>{}, best[slot])), narrow,
               choices + (k - 1 - slot) * stride);
  }
}

// A batch that is shorter than a vector repeats its first token.
HWY_INLINE Words load_lanes(const std::vector<std::uint32_t>& column, std::size_t first) {
  if (column.size() >= hn::Lanes(Tag{})) return hn::LoadU(Tag{}, column.data() + first);
  std::array<std::uint32_t, kMaxLanes> padded;
  padded.fill(column[0]);
  std::copy(column.begin(), column.end(), padded.begin());
  return hn::LoadU(Tag{}, padded.data());
}

template <int kSlots>
void fill_batch(const DrawRules& rules, const TokenBatch& tokens, int k, ExpertId* choices) {
  const std::size_t lanes = hn::Lanes(Tag{});
  const std::size_t count = tokens.size();
  const bool whole = count >= lanes;
  std::array<ExpertId, kSlots * kMaxLanes> padded;
  for (std::size_t next = 0; next < count; next += lanes) {
    // The last vector overlaps the one before it, which only routes some tokens twice.
    const std::size_t first = whole ? std::min(next, count - lanes) : 0;
    const LaneKeys keys{load_lanes(tokens.own, first), load_lanes(tokens.run, first),
                        load_lanes(tokens.favourite, first), load_lanes(tokens.table, first)};
    fill_lanes<kSlots>(rules, keys, k, whole ? choices + first : padded.data(),
                       whole ? count : lanes);
  }
  for (int slot = 0; slot < k && !whole; ++slot) {
    std::copy_n(padded.data() + slot * lanes, count, choices + slot * count);
  }
}

void top_k(const DrawRules& rules, const TokenBatch& tokens, int k, ExpertId* choices) {
  constexpr std::size_t kFewestTokens = 3;  // that repay a whole vector
  if (k > kMaxSlots || tokens.size() < kFewestTokens) {
    draw_top_k_scalar(rules, tokens, k, choices);
  } else if (k > 8) {
    fill_batch<kMaxSlots>(rules, tokens, k, choices);
  } else if (k > 4) {
    fill_batch<8>(rules, tokens, k, choices);
  } else {
    fill_batch<4>(rules, tokens, k, choices);
  }
}

}  // namespace moesim::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace moesim {

HWY_EXPORT(top_k);

void draw_top_k_vector(const DrawRules& rules, const TokenBatch& tokens, int k, ExpertId* choices) {
  HWY_DYNAMIC_DISPATCH(top_k)(rules, tokens, k, choices);
}

}  // namespace moesim
#endif
