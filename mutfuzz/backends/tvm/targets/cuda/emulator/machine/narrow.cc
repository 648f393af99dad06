// Conversions for half and bfloat16: a sign, an exponent, and `fraction_bits` of fraction in 16 bits.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "calls.h"

namespace {

constexpr unsigned kSign = 0x8000, kMagnitude = 0x7FFF;

int bias_of(int fraction_bits) { return (1 << (14 - fraction_bits)) - 1; }

unsigned infinity_of(int fraction_bits) { return kMagnitude >> fraction_bits << fraction_bits; }

double power_of_two(int exponent) {
  const uint64_t bits = uint64_t(exponent + 1023) << 52;
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace

unsigned short emu_narrow(double value, int fraction_bits) {
  if (std::isnan(value)) return kMagnitude;
  const unsigned sign = std::signbit(value) ? kSign : 0, infinity = infinity_of(fraction_bits);
  const int bias = bias_of(fraction_bits);
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const int exponent = std::max(int(bits >> 52 & 0x7FF) - 1023, 1 - bias);
  if (exponent > bias) return sign | infinity;
  // The leading one is part of `units`, so a carry out of the fraction raises the exponent by itself.
  const unsigned units = std::lrint(std::fabs(value) * power_of_two(fraction_bits - exponent));
  return sign | (((exponent + bias - 1) << fraction_bits) + units);
}

float emu_widen(unsigned short bits, int fraction_bits) {
  const unsigned magnitude = bits & kMagnitude, infinity = infinity_of(fraction_bits);
  if (magnitude > infinity) return NAN;
  const int field = std::max(1u, magnitude >> fraction_bits);
  const unsigned units = magnitude - ((field - 1) << fraction_bits);
  const float value =
      magnitude == infinity ? INFINITY : units * power_of_two(field - bias_of(fraction_bits) - fraction_bits);
  return bits & kSign ? -value : value;
}
