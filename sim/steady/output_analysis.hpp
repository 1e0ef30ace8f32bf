// The textbook statistics of one long simulation: where its warm-up ends, whether it drifts, and
// how far to trust a figure whose observations are correlated.
#pragma once

#include <span>

namespace moesim::detail {

// How many leading values to discard, at most half, by the marginal standard error rule (MSER;
// White, 1997): the cut that leaves the mean of the rest with the least standard error.
std::size_t mser_truncation(std::span<const double> series);

// Of the least-squares line through evenly spaced values, for each step. 0 for fewer than two.
double slope(std::span<const double> series);

inline constexpr int kMostBatches = 8;

// Half the width of a 95% confidence interval around `whole`, a figure of a whole window, from the
// same figure in each of up to kMostBatches batches. Centred on the whole window's figure, batch
// means serve for percentiles too (sectioning; Asmussen and Glynn, 2007, III.5a). With fewer than
// two batches nothing is known, and it is `whole`.
double batch_means_error(double whole, std::span<const double> batches);

}  // namespace moesim::detail
