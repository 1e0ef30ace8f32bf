#pragma once

#include "calibration/kernels/portable/team.hpp"

namespace moesim::kernels {

#define MOESIM_FOUR(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define MOESIM_EIGHT(d, i) MOESIM_FOUR(d, i), MOESIM_FOUR(d, i + 4)
#define MOESIM_THIRTY_TWO(d, i) \
  MOESIM_EIGHT(d, i), MOESIM_EIGHT(d, i + 8), MOESIM_EIGHT(d, i + 16), MOESIM_EIGHT(d, i + 24)
#define MOESIM_TO_7 "%0,%1,%2,%3,%4,%5,%6,%7"
#define MOESIM_TO_31                                                                         \
  MOESIM_TO_7                                                                                \
  ",%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%" \
  "30,%31"
#define MOESIM_TO_63                                                                           \
  MOESIM_TO_31                                                                                 \
  ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%" \
  "54,%55,%56,%57,%58,%59,%60,%61,%62,%63"

// d += a b, with neither operand negated or transposed.
#define MOESIM_WGMMA(shape, operands, ...)                                                         \
  if constexpr (kFormat == Format::kBf16) {                                                        \
    asm volatile("wgmma.mma_async.sync.aligned." shape "k16.f32.bf16.bf16 " operands ",1,1,1,0,0;" \
                 : __VA_ARGS__                                                                     \
                 : "l"(a), "l"(b));                                                                \
  } else {                                                                                         \
    asm volatile("wgmma.mma_async.sync.aligned." shape "k32.f32.e4m3.e4m3 " operands ",1,1,1;"     \
                 : __VA_ARGS__                                                                     \
                 : "l"(a), "l"(b));                                                                \
  }

#define MOESIM_MMA(kind)                                                                 \
  asm("mma.sync.aligned." kind ".f32 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};" \
      : MOESIM_FOUR(d, 0)                                                                \
      : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b0), "r"(b1))

// Only sm_90a has the warpgroup instructions, and the host launches them nowhere else.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define MOESIM_ON_HOPPER(...) __VA_ARGS__
#else
#define MOESIM_ON_HOPPER(...) __trap()
#endif

// What ExpertBlock and AttentionWarp ask of a GPU. An offset is into the block's shared memory.
class Instructions {
 public:
  static constexpr int kAlignment = 1024;  // the swizzle repeats after this many bytes

  __device__ explicit Instructions(char* memory) {
    const auto start = static_cast<std::uint32_t>(__cvta_generic_to_shared(memory));
    base_ = (start + kAlignment - 1) / kAlignment * kAlignment;
    shared_ = memory + (base_ - start);
  }

  __device__ int thread() const { return threadIdx.x; }
  __device__ void sync() const { __syncthreads(); }
  __device__ char* shared() const { return shared_; }
  __device__ std::uint32_t address(int offset) const { return base_ + offset; }
  __device__ float exchange(float value, int lanes) const {
    return __shfl_xor_sync(~0U, value, lanes);
  }

  // 16 bytes, or zeros if they are not wanted.
  __device__ void copy(int offset, const char* from, bool wanted) const {
    asm volatile("cp.async.cg.shared.global [%0],[%1],16,%2;" ::"r"(address(offset)),
                 "l"(__cvta_generic_to_global(from)), "r"(wanted ? 16 : 0)
                 : "memory");
  }
  __device__ void commit_copies() const { asm volatile("cp.async.commit_group;" ::: "memory"); }
  template <int kPending>
  __device__ void wait_for_copies() const {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
  }

  __device__ Words<4> load_matrices(int offset) const {
    Words<4> out;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3},[%4];"
                 : "=r"(out.word[0]), "=r"(out.word[1]), "=r"(out.word[2]), "=r"(out.word[3])
                 : "r"(address(offset))
                 : "memory");
    return out;
  }

  template <Format kFormat>
  __device__ __forceinline__ void mma(float* d, const Words<4>& a, std::uint32_t b0,
                                      std::uint32_t b1) const {
    if constexpr (kFormat == Format::kBf16) {
      MOESIM_MMA("m16n8k16.row.col.f32.bf16.bf16");
    } else {
#if __CUDA_ARCH__ >= 900
      MOESIM_MMA("m16n8k32.row.col.f32.e4m3.e4m3");
#else
      __trap();
#endif
    }
  }

  __device__ void publish_copies() const {
    MOESIM_ON_HOPPER(asm volatile("fence.proxy.async.shared::cta;" ::: "memory"));
  }
  __device__ void begin_products() const {
    MOESIM_ON_HOPPER(asm volatile("wgmma.fence.sync.aligned;" ::: "memory"));
  }
  __device__ void commit_products() const {
    MOESIM_ON_HOPPER(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"));
  }
  template <int kPending>
  __device__ void wait_for_products() const {
    MOESIM_ON_HOPPER(asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory"));
  }
  // Keeps the compiler from reading the sums before the wait.
  template <int kCount>
  __device__ __forceinline__ void pin(float (&d)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) asm volatile("" : "+f"(d[i])::"memory");
  }

  template <Format kFormat, int kCount>
  __device__ __forceinline__ void wgmma(float (&d)[kCount], std::uint64_t a,
                                        std::uint64_t b) const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if constexpr (kCount == 8) {
      MOESIM_WGMMA("m64n16", "{" MOESIM_TO_7 "},%8,%9", MOESIM_EIGHT(d, 0))
    } else if constexpr (kCount == 32) {
      MOESIM_WGMMA("m64n64", "{" MOESIM_TO_31 "},%32,%33", MOESIM_THIRTY_TWO(d, 0))
    } else {
      MOESIM_WGMMA("m64n128", "{" MOESIM_TO_63 "},%64,%65", MOESIM_THIRTY_TWO(d, 0),
                   MOESIM_THIRTY_TWO(d, 32))
    }
#endif
  }

 private:
  char* shared_;
  std::uint32_t base_;
};

}  // namespace moesim::kernels
