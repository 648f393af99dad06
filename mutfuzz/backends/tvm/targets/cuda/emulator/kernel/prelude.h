// CUDA C++ as far as TVM writes it, for a host compiler. It includes no system header: parsing one would
// cost more than compiling most kernels.
#pragma once

#include "../machine/calls.h"

#define __CUDA_ARCH__ 900
#define __CUDACC_VER_MAJOR__ 13
#define __CUDACC_VER_MINOR__ 0
#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define threadIdx emu_thread_index
#define blockIdx emu_block_index
#define blockDim emu_block_size
#define gridDim emu_grid_size
#define NULL nullptr

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;

// `translate.py` puts these for each access to memory, and at the end of each loop's body.
template <class T>
T emu_get(const T* address, unsigned line) {
  return *(const T*)emu_load(address, sizeof(T), alignof(T), line);
}
float emu_get(const float* address, unsigned line) __asm__("emu_load_float");

// The value is computed before the call, so the lanes of a warp all read before any of them writes.
template <class T, class Value>
void emu_put(T* address, unsigned line, Value value) {
  *(T*)emu_store(address, sizeof(T), alignof(T), line) = value;
}

// `a << emu_shift << n` is a GPU's shift: one by the width or more leaves no bit. A CPU takes `n` modulo the width.
constexpr struct EmuShift {} emu_shift;
template <class T>
struct EmuShifted {
  T value;
  T operator<<(unsigned long n) const { return n < 8 * sizeof(T) ? value << n : 0; }
  T operator>>(unsigned long n) const { return n < 8 * sizeof(T) ? value >> n : value < 0 ? -1 : 0; }
};
template <class T>
auto operator<<(T value, EmuShift) { return EmuShifted<decltype(+value)>{value}; }

#define EMU_LOOP_END(always) \
  if (always || emu_lockstep) emu_converge(__LINE__);

#include "vectors.h"
#include "math.h"
#include "half.h"
#include "sync.h"
