// Barriers, shuffles, votes and atomics.
#pragma once

#define EMU_LINE unsigned line = __builtin_LINE()

inline void __syncthreads(EMU_LINE) { emu_barrier(line); }
inline void __syncwarp(unsigned mask = ~0u, EMU_LINE) { emu_ballot(mask, true, line); }
inline unsigned __activemask(EMU_LINE) { return emu_ballot(0, true, line); }
inline unsigned __ballot_sync(unsigned mask, int vote, EMU_LINE) { return emu_ballot(mask, vote, line) & mask; }
inline int __any_sync(unsigned mask, int vote, EMU_LINE) { return __ballot_sync(mask, vote, line) != 0; }
inline int __all_sync(unsigned mask, int vote, EMU_LINE) { return __ballot_sync(mask, !vote, line) == 0; }

template <class T>
T emu_from_lane(unsigned mask, T value, unsigned lane, unsigned line) {
  unsigned long long bits = 0;
  static_assert(sizeof value <= sizeof bits);
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emu_shuffle(mask, bits, lane, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// A warp is cut into sections of `width` lanes. A lane whose source is out of reach keeps its own value.
template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32, EMU_LINE) {
  return emu_from_lane(mask, value, (emu_lane() & -width) | (source & (width - 1)), line);
}

template <class T>
T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32, EMU_LINE) {
  const unsigned lane = emu_lane();
  return emu_from_lane(mask, value, lane % width + distance < width ? lane + distance : lane, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32, EMU_LINE) {
  const unsigned lane = emu_lane();
  return emu_from_lane(mask, value, lane % width >= distance ? lane - distance : lane, line);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flipped, int width = 32, EMU_LINE) {
  const unsigned lane = emu_lane(), source = (lane ^ flipped) % 32;
  return emu_from_lane(mask, value, source / width <= lane / width ? source : lane, line);
}

#define EMU_ATOMIC(name, result)                          \
  template <class T, class Operand>                       \
  T name(T* address, Operand operand, EMU_LINE) {         \
    T* place = (T*)emu_atomic(address, sizeof(T), line);  \
    const T old = *place, value = T(operand);             \
    *place = result;                                      \
    return old;                                           \
  }

EMU_ATOMIC(atomicAdd, old + value)
EMU_ATOMIC(atomicSub, old - value)
EMU_ATOMIC(atomicMin, value < old ? value : old)
EMU_ATOMIC(atomicMax, value > old ? value : old)
EMU_ATOMIC(atomicAnd, old & value)
EMU_ATOMIC(atomicOr, old | value)
EMU_ATOMIC(atomicXor, old ^ value)
EMU_ATOMIC(atomicExch, value)

template <class T, class Operand>
T atomicCAS(T* address, Operand expected, Operand value, EMU_LINE) {
  T* place = (T*)emu_atomic(address, sizeof(T), line);
  const T old = *place;
  if (old == T(expected)) *place = T(value);
  return old;
}
