// half and bfloat16. An operation is done in float and rounded once, which gives the correctly rounded result.
#pragma once

template <int kFractionBits>
struct EmuNarrow {
  unsigned short bits;

  EmuNarrow() = default;
  template <class T>
  EmuNarrow(T value) : bits(emu_narrow(double(value), kFractionBits)) {}
  operator float() const { return emu_widen(bits, kFractionBits); }

  friend EmuNarrow operator+(EmuNarrow a, EmuNarrow b) { return float(a) + float(b); }
  friend EmuNarrow operator-(EmuNarrow a, EmuNarrow b) { return float(a) - float(b); }
  friend EmuNarrow operator*(EmuNarrow a, EmuNarrow b) { return float(a) * float(b); }
  friend EmuNarrow operator/(EmuNarrow a, EmuNarrow b) { return float(a) / float(b); }
  friend EmuNarrow operator-(EmuNarrow a) { return -float(a); }
  friend bool __hgt(EmuNarrow a, EmuNarrow b) { return a > b; }
  friend bool __hlt(EmuNarrow a, EmuNarrow b) { return a < b; }
  friend bool __hisnan(EmuNarrow a) { return a != a; }

#define EMU_THROUGH_FLOAT(name, function) \
  friend EmuNarrow name(EmuNarrow x) { return function(float(x)); }
  EMU_THROUGH_FLOAT(__habs, fabsf) EMU_THROUGH_FLOAT(hfloor, floorf) EMU_THROUGH_FLOAT(hceil, ceilf)
  EMU_THROUGH_FLOAT(htrunc, truncf) EMU_THROUGH_FLOAT(hrint, rintf) EMU_THROUGH_FLOAT(hsqrt, sqrtf)
  EMU_THROUGH_FLOAT(hrsqrt, rsqrtf) EMU_THROUGH_FLOAT(hexp, expf) EMU_THROUGH_FLOAT(hexp2, exp2f)
  EMU_THROUGH_FLOAT(hexp10, exp10f) EMU_THROUGH_FLOAT(hlog, logf) EMU_THROUGH_FLOAT(hlog2, log2f)
  EMU_THROUGH_FLOAT(hlog10, log10f) EMU_THROUGH_FLOAT(hsin, sinf) EMU_THROUGH_FLOAT(hcos, cosf)
  EMU_THROUGH_FLOAT(htanh, tanhf)
};

template <class T>
struct alignas(4) EmuPair {
  T x, y;

  EmuPair() = default;
  EmuPair(T x, T y) : x(x), y(y) {}
};

using half = EmuNarrow<10>;
using half2 = EmuPair<half>;
using nv_bfloat16 = EmuNarrow<7>;
using nv_bfloat162 = EmuPair<nv_bfloat16>;
using __half = half;
using __half2 = half2;
using __nv_bfloat16 = nv_bfloat16;
using __nv_bfloat162 = nv_bfloat162;

// Macros, so that a kernel without these types does not pay for instantiating them.
#define __float2half(x) half(float(x))
#define __float2half_rn(x) half(float(x))
#define __half2float(x) float(half(x))
#define make_half2(x, y) half2(x, y)
#define __float2bfloat16(x) nv_bfloat16(float(x))
#define __float2bfloat16_rn(x) nv_bfloat16(float(x))
#define __bfloat162float(x) float(nv_bfloat16(x))
