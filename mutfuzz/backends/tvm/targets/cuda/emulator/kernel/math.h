// CUDA's mathematical functions under `--use_fast_math`, which TVM always passes.
#pragma once

#define INFINITY __builtin_inff()
#define CUDART_INF_F __builtin_inff()
#define CUDART_INF __builtin_inf()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_NAN __builtin_nan("")

#define EMU_UNARY(name)                  \
  extern "C" double name(double) noexcept; \
  extern "C" float name##f(float) noexcept;
#define EMU_BINARY(name)                           \
  extern "C" double name(double, double) noexcept; \
  extern "C" float name##f(float, float) noexcept;

EMU_UNARY(fabs) EMU_UNARY(floor) EMU_UNARY(ceil) EMU_UNARY(trunc) EMU_UNARY(round) EMU_UNARY(rint) EMU_UNARY(nearbyint)
EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(exp10) EMU_UNARY(expm1) EMU_UNARY(sqrt) EMU_UNARY(erf) EMU_UNARY(erfc)
EMU_UNARY(log) EMU_UNARY(log2) EMU_UNARY(log10) EMU_UNARY(log1p)
EMU_UNARY(sin) EMU_UNARY(cos) EMU_UNARY(tan) EMU_UNARY(asin) EMU_UNARY(acos) EMU_UNARY(atan)
EMU_UNARY(sinh) EMU_UNARY(cosh) EMU_UNARY(tanh) EMU_UNARY(asinh) EMU_UNARY(acosh) EMU_UNARY(atanh)
EMU_BINARY(pow) EMU_BINARY(fmod) EMU_BINARY(atan2) EMU_BINARY(hypot) EMU_BINARY(copysign) EMU_BINARY(nextafter)
EMU_BINARY(fmin) EMU_BINARY(fmax)
extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;

inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }

// Fast math builds these from the base-2 functions. So their error grows with the argument, and a power of a
// negative number is NaN, whatever the exponent.
inline float __expf(float x) { return exp2f(x * 1.44269504f); }
inline float __exp10f(float x) { return exp2f(x * 3.32192809f); }
inline float __logf(float x) { return log2f(x) * 0.693147181f; }
inline float __log10f(float x) { return log2f(x) * 0.301029996f; }
inline float __powf(float x, float y) { return exp2f(y * log2f(x)); }
#define expf __expf
#define exp10f __exp10f
#define logf __logf
#define log10f __log10f
#define powf __powf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf

// NaN loses against any number.
#define EMU_MIN_MAX(Result, A, B)                                                           \
  inline Result min(A a, B b) { return (Result)a < (Result)b || b != b ? (Result)a : (Result)b; } \
  inline Result max(A a, B b) { return (Result)a > (Result)b || b != b ? (Result)a : (Result)b; }
#define EMU_MIN_MAX_PAIRS(Lesser, Greater) \
  EMU_MIN_MAX(Lesser, Lesser, Lesser)      \
  EMU_MIN_MAX(Greater, Greater, Greater)   \
  EMU_MIN_MAX(Greater, Lesser, Greater)    \
  EMU_MIN_MAX(Greater, Greater, Lesser)

EMU_MIN_MAX_PAIRS(int, unsigned)
EMU_MIN_MAX_PAIRS(long, unsigned long)
EMU_MIN_MAX_PAIRS(long long, unsigned long long)
EMU_MIN_MAX_PAIRS(float, double)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
