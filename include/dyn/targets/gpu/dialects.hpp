// The spellings that let one generated source be both CUDA C++ and OpenCL C.
//
// Neither may contract a product and a sum: OpenCL is told so here, and NVRTC by the option --fmad=false.
#pragma once

#include <string_view>

namespace dyn::detail::gpu {

inline constexpr std::string_view cuda_dialect = R"(
typedef unsigned char u8; typedef unsigned short u16;
typedef int i32; typedef long long i64; typedef unsigned u32; typedef unsigned long long u64;
typedef float f32; typedef double f64;
#define KERNEL extern "C" __global__ void __launch_bounds__(256)
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define TABLE __device__ const
#define ALIGNED(bytes) __align__(bytes)
#define UNROLL _Pragma("unroll")
#define THREAD ((i32)threadIdx.x)
#define GROUP ((ix)blockIdx.x)
#define BARRIER() __syncthreads()
#define ATOMIC_MIN atomicMin
#define WARP_SIZE 32
#define SHUFFLE_DOWN(x, lanes) __shfl_down_sync(0xffffffffu, x, lanes)
#define SHUFFLE_FIRST(x) __shfl_sync(0xffffffffu, x, 0)
template <class To, class From> FUNCTION To same_bits(From x) { To y; memcpy(&y, &x, sizeof y); return y; }
#define as_i32 same_bits<i32>
#define as_i64 same_bits<i64>
#define as_u32 same_bits<u32>
#define as_u64 same_bits<u64>
#define as_f32 same_bits<f32>
#define as_f64 same_bits<f64>
FUNCTION f32 widen_half(u16 h) { f32 x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h)); return x; }
FUNCTION u16 narrow_half(f32 x) { u16 h; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x)); return h; }
)";

/// The driver defines UNROLL before this. It is empty where the device is a CPU, since unrolling only slows
/// the compiler there.
inline constexpr std::string_view opencl_dialect = R"(
#pragma OPENCL FP_CONTRACT OFF
typedef uchar u8; typedef ushort u16;
typedef int i32; typedef long i64; typedef uint u32; typedef ulong u64;
typedef float f32;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(256, 1, 1))) void
#define FUNCTION static inline
#define GLOBAL __global
#define SHARED __local
#define TABLE __constant
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define THREAD ((i32)get_local_id(0))
#define GROUP ((ix)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define ATOMIC_MIN atomic_min
#define WARP_SIZE 0
#define as_i32 as_int
#define as_i64 as_long
#define as_u32 as_uint
#define as_u64 as_ulong
#define as_f32 as_float
#define as_f64 as_double
FUNCTION f32 widen_half(u16 h) { return vload_half(0, (const half*)&h); }
FUNCTION u16 narrow_half(f32 x) { u16 h; vstore_half_rte(x, 0, (half*)&h); return h; }
)";

/// What follows either dialect. `widen_T` turns a stored element into the type that it is computed in, and
/// `narrow_T` is the way back. Elements of 8 and 16 bits are stored as unsigned integers.
inline constexpr std::string_view common_definitions = R"(
#define ITEM (GROUP * 256 + THREAD)
#define widen_bool(x) (-(i32)((x) != 0))
#define narrow_bool(x) ((u8)((x) != 0))
#define widen_uint8(x) ((i32)(x))
#define narrow_uint8(x) ((u8)(x))
#define widen_int8(x) (((i32)(x) ^ 0x80) - 0x80)
#define narrow_int8(x) ((u8)(x))
#define widen_int16(x) (((i32)(x) ^ 0x8000) - 0x8000)
#define narrow_int16(x) ((u16)(x))
#define widen_uint16(x) ((i32)(x))
#define narrow_uint16(x) ((u16)(x))
#define widen_bfloat16(x) as_f32((u32)(x) << 16)
FUNCTION u16 narrow_bfloat16(f32 x) {
  const u32 bits = as_u32(x);
  return (u16)(x != x ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);
}
#define widen_int32(x) (x)
#define narrow_int32(x) ((i32)(x))
#define widen_int64(x) (x)
#define narrow_int64(x) ((i64)(x))
#define widen_float32(x) (x)
#define narrow_float32(x) ((f32)(x))
#define widen_float64(x) (x)
#define narrow_float64(x) ((f64)(x))
#define INFINITE as_f32(0x7f800000u)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

// Combines `total` over the LANES threads that share a row, in a fixed order, and gives each the result. Those
// threads are LANE_STEP apart, and `lane` is this one's number among them. The whole group must take part.
#define FOLD_SHARED(total, combine, room, least) \
  room[THREAD] = total; \
  BARRIER(); \
  for (i32 step = LANES / 2; step >= least; step /= 2) { \
    if (lane < step) room[THREAD] = combine(room[THREAD], room[THREAD + step * LANE_STEP]); \
    BARRIER(); \
  }
#if WARP_SIZE
#define FOLD_WARP(total, combine, room) \
  if (LANES > WARP_SIZE) { \
    FOLD_SHARED(total, combine, room, WARP_SIZE) \
    total = room[THREAD - lane + lane % WARP_SIZE]; \
    BARRIER(); \
  } \
  for (i32 step = WARP_SIZE / 2; step >= 1; step /= 2) total = combine(total, SHUFFLE_DOWN(total, step)); \
  total = SHUFFLE_FIRST(total);
#else
#define FOLD_WARP(total, combine, room)
#endif
#define FOLD(total, combine, room) \
  if (WARP_SIZE && LANE_STEP == 1 && LANES >= 32) { \
    FOLD_WARP(total, combine, room) \
  } else if (LANES > 1) { \
    FOLD_SHARED(total, combine, room, 1) \
    total = room[THREAD - lane * LANE_STEP]; \
    BARRIER(); \
  }
)";

}  // namespace dyn::detail::gpu
