#include "hardware/kernel_work.hpp"

#include "core/error.hpp"
#include "hardware/engine_costs.hpp"

namespace moesim::detail {

KernelWork work_of(KernelFamily family) {
  switch (family) {
    case KernelFamily::kGemm:
      return KernelWork::kGemm;
    case KernelFamily::kExperts:
    case KernelFamily::kGroupedExperts:
    case KernelFamily::kFusedExperts:
      return KernelWork::kExperts;
    case KernelFamily::kDecodeGqa:
    case KernelFamily::kDecodeMla:
      return KernelWork::kDecodeAttention;
    case KernelFamily::kPrefillGqa:
    case KernelFamily::kPrefillMla:
    case KernelFamily::kPrefillAbsorbed:
      return KernelWork::kPrefillAttention;
    case KernelFamily::kDsaDecode:
    case KernelFamily::kCsaDecode:
    case KernelFamily::kHcaDecode:
    case KernelFamily::kMsaDecode:
      return KernelWork::kSparseDecode;
    case KernelFamily::kDsaPrefill:
    case KernelFamily::kCsaPrefill:
    case KernelFamily::kHcaPrefill:
    case KernelFamily::kMsaPrefill:
      return KernelWork::kSparsePrefill;
    case KernelFamily::kPagedIndexer:
    case KernelFamily::kGatheredIndexer:
      return KernelWork::kIndexer;
    case KernelFamily::kGdnDecode:
    case KernelFamily::kKdaDecode:
    case KernelFamily::kMambaDecode:
      return KernelWork::kStateDecode;
    case KernelFamily::kGdnPrefill:
    case KernelFamily::kKdaPrefill:
    case KernelFamily::kMambaPrefill:
      return KernelWork::kStatePrefill;
    case KernelFamily::kGdnConvDecode:
    case KernelFamily::kMambaConvDecode:
      return KernelWork::kConvDecode;
    case KernelFamily::kGdnConvPrefill:
    case KernelFamily::kKdaConvPrefill:
    case KernelFamily::kMambaConvPrefill:
      return KernelWork::kConvPrefill;
    case KernelFamily::kHyperPre:
    case KernelFamily::kHyperPost:
      return KernelWork::kHyperConnection;
  }
  invariant_broken("a kernel family does no work");
}

// Weights are widened to meet wider activations, and both to 16 bits where the GPU lacks the units.
FlopRate peak_for(const Gpu& gpu, KernelKey key) {
  const KernelWork work = work_of(key.family);
  const int inputs = activation_bits(key.format);
  if ((work != KernelWork::kGemm && work != KernelWork::kExperts) || inputs == 16) {
    return gpu.peak(Dtype::kBf16);
  }
  const Dtype weights = key.format.dtype;
  if (weights == Dtype::kMxfp4 && gpu.fp4_tflops > 0) {
    return inputs == 4 ? tflops(gpu.fp4_tflops) : gpu.peak(Dtype::kFp8);
  }
  if (weights == Dtype::kInt8 && gpu.int8_tops > 0) return tflops(gpu.int8_tops);
  return gpu.peak(weights == Dtype::kInt4 ? Dtype::kFp8 : weights);
}

double most_peak_share(const Gpu& gpu, KernelKey key) {
  return is_attention(kind_of(key.family)) ? gpu.peak(key.format.dtype) / gpu.peak(Dtype::kBf16)
                                           : 1;
}

}  // namespace moesim::detail
