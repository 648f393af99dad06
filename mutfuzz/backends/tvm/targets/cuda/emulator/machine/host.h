// What the host may ask of the machine. `machine.py` mirrors the structures.
#pragma once

#include <cstddef>
#include <cstdint>

#include "calls.h"

// One for each byte of device memory. Higher values name the launch that made the byte unreliable.
enum EmuState : uint8_t { EMU_DEFINED, EMU_UNWRITTEN };

enum EmuProblem : int32_t {
  EMU_NONE,
  // These end the launch.
  EMU_READ_OUT_OF_BOUNDS,
  EMU_WRITE_OUT_OF_BOUNDS,
  EMU_MISALIGNED,
  EMU_DIVERGENT_BARRIER,
  EMU_SIGNAL,  // the host's processor trapped where a GPU would not
  // These leave bytes that are unreliable, which matters only if they reach the host.
  EMU_ORDER,
  EMU_UNDEFINED_READ,
};

struct EmuReport {
  EmuProblem problem;
  uint32_t line;
  int64_t offset, size, extent;  // of the access and its array, in bytes
  EmuIndex block, thread;
};

struct EmuLaunch {
  void (*kernel)(void** arguments);
  void** arguments;
  EmuIndex grid, block;
  uint64_t dynamic_shared_bytes;
  uint8_t mark;  // the state for bytes that this launch makes unreliable
  bool flushes;  // whether denormal numbers are zero
};

// The bytes of a copy to the host that are not defined.
struct EmuUndefined {
  uint64_t count;
  uint8_t state;      // of the first one
  uint8_t last_mark;  // of the last launch that wrote to the allocation
};

extern "C" {
void* emu_allocate(size_t bytes);  // null if there is no room
void emu_free(void* address);
// A new tensor of `bytes` takes over the allocation that begins at `address`.
void emu_reuse(void* address, size_t bytes);
// Either side may be on the device. False if that side leaves its allocation.
bool emu_copy(void* to, const void* from, size_t bytes, EmuUndefined* undefined);
void emu_launch(const EmuLaunch* launch, EmuReport* report);
}
