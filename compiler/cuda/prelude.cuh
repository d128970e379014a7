// What the built-in compiler's kernels need. No name here ends in an underscore, as all of a case's do.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;

// Small floats are held as their bits. Arithmetic on them goes through f32, so nothing can fuse it.
typedef u16 f16;
typedef u16 bf16;
typedef u8 e4m3;
typedef u8 e5m2;

#define INLINE static __device__ __forceinline__

// One wide access.
template <typename T, int N> struct __align__(sizeof(T) * N) Vector { T lane[N]; };

// Given a whole Vector whose first lane alone is constant, NVRTC stores undefined lanes and then overwrites
// them one by one. From these it makes one wide store.
template <typename T> INLINE void store(Vector<T, 2>& to, T a, T b) { to.lane[0] = a; to.lane[1] = b; }
template <typename T> INLINE void store(Vector<T, 4>& to, T a, T b, T c, T d) {
  to.lane[0] = a; to.lane[1] = b; to.lane[2] = c; to.lane[3] = d;
}

// Signed arithmetic that wraps. Where overflow is ruled out, kernels use the plain operators.
INLINE i32 add(i32 a, i32 b) { return (u32)a + (u32)b; }
INLINE i64 add(i64 a, i64 b) { return (u64)a + (u64)b; }
INLINE i32 sub(i32 a, i32 b) { return (u32)a - (u32)b; }
INLINE i64 sub(i64 a, i64 b) { return (u64)a - (u64)b; }
INLINE i32 mul(i32 a, i32 b) { return (u32)a * (u32)b; }
INLINE i64 mul(i64 a, i64 b) { return (u64)a * (u64)b; }
INLINE i32 shl(i32 a, i32 b) { return (u32)a << b; }
INLINE i64 shl(i64 a, i64 b) { return (u64)a << b; }

template <typename T> INLINE T floormod(T a, T b) {
  T r = a % b;
  return (r != 0) & ((r ^ b) < 0) ? r + b : r;
}
template <typename T> INLINE T floordiv(T a, T b) { return a / b - ((a % b != 0) & ((a ^ b) < 0)); }

// Rounds to odd, so that rounding again to a smaller float gives what rounding once would.
INLINE f32 sticky_f32(i64 x) {
  f32 cut = __ll2float_rz(x);
  return __uint_as_float(__float_as_uint(cut) | (__float2ll_rz(cut) != x));
}

INLINE f32 from_f16(f16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
INLINE f16 to_f16(f32 x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
INLINE f32 from_bf16(bf16 x) { return __uint_as_float((u32)x << 16); }
INLINE f32 from_e5m2(e5m2 x) { return from_f16(x << 8); }

#if __CUDA_ARCH__ >= 800
INLINE bf16 to_bf16(f32 x) { bf16 y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#else
INLINE bf16 to_bf16(f32 x) {
  u32 bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#endif

#if __CUDA_ARCH__ >= 890
INLINE f32 from_e4m3(e4m3 x) {
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((u16)x));
  return from_f16(pair);
}
INLINE e4m3 to_e4m3(f32 x) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return pair;
}
INLINE e5m2 to_e5m2(f32 x) {
  u16 pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return pair;
}
#else
// Read as an f16, the fields of an e4m3 give its value over 2^8, subnormals included.
INLINE f32 from_e4m3(e4m3 x) {
  return (x & 0x7f) == 0x7f ? __uint_as_float(0x7fffffff) : from_f16((x & 0x80) << 8 | (x & 0x7f) << 7) * 256.0f;
}
template <int MANTISSA, int BIAS> INLINE u8 to_fp8(f32 x, f32 largest) {
  const int DROPPED = 23 - MANTISSA;
  f32 magnitude = fminf(fabsf(x), largest);
  u32 bits = __float_as_uint(magnitude);
  u32 normal = ((bits + (1 << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1)) >> DROPPED) - ((127 - BIAS) << MANTISSA);
  u32 subnormal = __float2uint_rn(magnitude * (1 << (BIAS - 1 + MANTISSA)));
  return x != x ? 0x7f : (__float_as_uint(x) >> 24 & 0x80) | (bits >> 23 > 127 - BIAS ? normal : subnormal);
}
INLINE e4m3 to_e4m3(f32 x) { return to_fp8<3, 7>(x, 448.0f); }
INLINE e5m2 to_e5m2(f32 x) { return to_fp8<2, 15>(x, 57344.0f); }
#endif

// Each atomic gives the old value. CUDA has some of them for unsigned types alone.
#define INTEGER_ATOMIC(op, function, T, AS) \
  INLINE T atomic_##op##_##T(T* at, T x) { return function((AS*)at, (AS)x); }
#define INTEGER_ATOMICS(T, U) \
  INTEGER_ATOMIC(add, atomicAdd, T, U) \
  INTEGER_ATOMIC(min, atomicMin, T, T) \
  INTEGER_ATOMIC(max, atomicMax, T, T) \
  INTEGER_ATOMIC(and, atomicAnd, T, U) \
  INTEGER_ATOMIC(or, atomicOr, T, U) \
  INTEGER_ATOMIC(xor, atomicXor, T, U) \
  INTEGER_ATOMIC(exchange, atomicExch, T, U) \
  INLINE T atomic_cas_##T(T* at, T expected, T x) { return atomicCAS((U*)at, (U)expected, (U)x); }
INTEGER_ATOMICS(i32, u32)
INTEGER_ATOMICS(i64, u64)
INLINE f32 atomic_add_f32(f32* at, f32 x) { return atomicAdd(at, x); }
INLINE f32 atomic_exchange_f32(f32* at, f32 x) { return atomicExch(at, x); }

// The others swap in the new bits until no other thread has come between. The first try only reads.
#define SWAPPING(op, T, BITS, to_value, new_bits) \
  INLINE T atomic_##op##_##T(T* at, T x) { \
    BITS seen, old = atomicCAS((BITS*)at, (BITS)0, (BITS)0); \
    do { seen = old; old = atomicCAS((BITS*)at, seen, new_bits); } while (old != seen); \
    return to_value(old); \
  }
#define SMALL_FLOAT_ATOMICS(T) \
  SWAPPING(add, T, u16, T, to_##T(from_##T(seen) + from_##T(x))) \
  SWAPPING(min, T, u16, T, to_##T(fminf(from_##T(seen), from_##T(x)))) \
  SWAPPING(max, T, u16, T, to_##T(fmaxf(from_##T(seen), from_##T(x)))) \
  SWAPPING(exchange, T, u16, T, x)
SMALL_FLOAT_ATOMICS(f16)
SMALL_FLOAT_ATOMICS(bf16)
SWAPPING(min, f32, u32, __uint_as_float, __float_as_uint(fminf(__uint_as_float(seen), x)))
SWAPPING(max, f32, u32, __uint_as_float, __float_as_uint(fmaxf(__uint_as_float(seen), x)))
