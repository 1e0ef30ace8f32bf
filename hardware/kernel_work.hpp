// What the families of kernels and the collectives have in common, for borrowing and for fitting.
#pragma once

#include "hardware/fits.hpp"

namespace moesim::detail {

// Families that do the same work share a formula, and can stand in for each other.
enum class KernelWork {
  kGemm,
  kExperts,
  kDecodeAttention,
  kPrefillAttention,
  kSparseDecode,
  kSparsePrefill,
  kIndexer,
  kStateDecode,
  kStatePrefill,
  kConvDecode,
  kConvPrefill,
  kHyperConnection
};

KernelWork work_of(KernelFamily family);

// DeepGEMM's kernels, and the like.
constexpr bool serves_every_engine(KernelFamily family) {
  return family == KernelFamily::kGroupedExperts || family == KernelFamily::kFusedExperts ||
         family == KernelFamily::kPagedIndexer || family == KernelFamily::kGatheredIndexer;
}

// The dense rate of the units that a kernel's `peak_share` refers to.
FlopRate peak_for(const Gpu& gpu, KernelKey key);
// Above 1 for attention in FP8, whose share is of the 16-bit peak.
double most_peak_share(const Gpu& gpu, KernelKey key);

// A dispatch or a combine of tokens.
constexpr bool is_exchange(Collective operation) {
  return operation >= Collective::kNormalDispatch;
}

constexpr bool is_dispatch(Collective operation) {
  return operation == Collective::kNormalDispatch || operation == Collective::kLowLatencyDispatch ||
         operation == Collective::kOneSidedDispatch || operation == Collective::kTwoSidedDispatch ||
         operation == Collective::kMoriDispatch;
}

// A token goes once to each NVLink domain and once to each rank, however many experts it has there.
constexpr bool is_relayed(Collective operation) {
  return is_exchange(operation) && operation != Collective::kLowLatencyDispatch &&
         operation != Collective::kLowLatencyCombine;
}

}  // namespace moesim::detail
