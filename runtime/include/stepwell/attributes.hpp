#pragma once

#define SW_API __attribute__((visibility("default")))

// SW_INLINE marks per-element logic that both devices compile. SW_ANY_CALLER goes before such a
// template if host code may hand it a function that only the host can run.
#if defined(__CUDA_ARCH__)
#define SW_INLINE __host__ __device__ __forceinline__
#elif defined(__CUDACC__)
#define SW_INLINE __host__ __device__ inline  // Forcing it would stop GCC's `flatten` short.
#else
#define SW_INLINE inline
#endif
#ifdef __CUDACC__
#define SW_ANY_CALLER _Pragma("nv_exec_check_disable")
#else
#define SW_ANY_CALLER
#endif

// Before a loop whose iterations are independent: it is unrolled into registers on the GPU, and
// vectorised on the CPU.
#ifdef __CUDA_ARCH__
#define SW_LANES _Pragma("unroll")
#define SW_UNROLL _Pragma("unroll")
#define SW_KEEP_LOOP _Pragma("unroll 1")
#else
#define SW_LANES _Pragma("omp simd")
#define SW_UNROLL
#define SW_KEEP_LOOP
#endif
