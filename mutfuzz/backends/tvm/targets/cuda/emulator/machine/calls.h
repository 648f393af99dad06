// What a translated kernel may ask of the machine. `line` is always a line of the CUDA source.
#pragma once

struct EmuIndex {
  unsigned x, y, z;
};

enum EmuScope { EMU_GLOBAL, EMU_SHARED, EMU_DYNAMIC_SHARED, EMU_LOCAL };

extern "C" {
extern EmuIndex emu_thread_index, emu_block_index, emu_block_size, emu_grid_size;
extern bool emu_lockstep;

// Each checks an access to a device address, and returns where its bytes really are.
void* emu_load(const void* address, unsigned size, unsigned alignment, unsigned line);
void* emu_store(const void* address, unsigned size, unsigned alignment, unsigned line);
void* emu_atomic(const void* address, unsigned size, unsigned line);
float emu_load_float(const float* address, unsigned line);  // most of what kernels do

// The device address of the array that `line` declares.
void* emu_array(EmuScope scope, unsigned long bytes, unsigned line);

void emu_barrier(unsigned line);
void emu_converge(unsigned line);
unsigned long long emu_shuffle(unsigned mask, unsigned long long value, unsigned source_lane, unsigned line);
unsigned emu_ballot(unsigned mask, bool vote, unsigned line);
unsigned emu_lane();

// Conversions for 16-bit floating-point types with that many bits of fraction. They round to nearest even.
unsigned short emu_narrow(double value, int fraction_bits);
float emu_widen(unsigned short bits, int fraction_bits);
}
