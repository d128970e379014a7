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
typedef double f64;

// Small floats are held as their bits. Arithmetic on them goes through f32, so nothing can fuse it.
typedef u16 f16;
typedef u16 bf16;
typedef u8 e4m3;
typedef u8 e5m2;

// An element of four bits has a byte to itself, whose high half is 0.
typedef u8 i4;
typedef u8 u4;
typedef u8 e2m1;

#define INLINE static __device__ __forceinline__

// One wide access. The attribute lets it overlie an array of T.
template <typename T, int N> struct __attribute__((may_alias)) __align__(sizeof(T) * N) Vector { T lane[N]; };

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
#define STICKY(T, toward_zero) \
  INLINE f32 sticky_##T(T x) { \
    f32 cut = toward_zero(x); \
    return __uint_as_float(__float_as_uint(cut) | ((T)cut != x)); \
  }
STICKY(i64, __ll2float_rz)
STICKY(u64, __ull2float_rz)
STICKY(f64, __double2float_rz)

INLINE f32 sigmoidf(f32 x) { return 1 / (1 + expf(-x)); }
INLINE f64 sigmoid(f64 x) { return 1 / (1 + exp(-x)); }

INLINE f32 from_f16(f16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
INLINE f16 to_f16(f32 x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
INLINE f32 from_bf16(bf16 x) { return __uint_as_float((u32)x << 16); }
INLINE f32 from_e5m2(e5m2 x) { return from_f16(x << 8); }

INLINE u8 low_half(i64 x) { return x & 15; }
INLINE i32 from_i4(i4 x) { return (x ^ 8) - 8; }
// Read as an f16, the fields of an e2m1 give its value over 2^14.
INLINE f32 from_e2m1(e2m1 x) { return from_f16((x & 8) << 12 | (x & 7) << 9) * 16384.0f; }
// Counts the midpoints below the magnitude. A tie goes to the even code.
INLINE e2m1 to_e2m1(f32 x) {
  f32 m = fabsf(x);
  u32 code = (m > 0.25f) + (m >= 0.75f) + (m > 1.25f) + (m >= 1.75f) + (m > 2.5f) + (m >= 3.5f) + (m > 5.0f);
  return (__float_as_uint(x) >> 28 & 8) | code;
}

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
INTEGER_ATOMICS(u32, u32)
INTEGER_ATOMICS(u64, u64)
INLINE f64 atomic_add_f64(f64* at, f64 x) { return atomicAdd(at, x); }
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
SWAPPING(min, f64, u64, __longlong_as_double, __double_as_longlong(fmin(__longlong_as_double(seen), x)))
SWAPPING(max, f64, u64, __longlong_as_double, __double_as_longlong(fmax(__longlong_as_double(seen), x)))
SWAPPING(exchange, f64, u64, __longlong_as_double, __double_as_longlong(x))
