// Device memory. An address names its array, so that no index can stray into a neighbour unnoticed, and
// it is no address of the host, so that host code which follows it dies as it would beside a GPU.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "host.h"

namespace emu {

using Bytes = std::vector<uint8_t>;

struct Contents {
  Bytes data, state;
};

// When, and by which thread, an element was last written and read. See `Clock`.
struct History {
  uint64_t written = 0, read = 0;
};

struct Array : Contents {
  EmuScope scope = EMU_GLOBAL;
  size_t number = 0;
  uint64_t extent = 0;  // the bytes that may be accessed; a local array has that many for each thread
  uint8_t last_mark = EMU_DEFINED;

  // The rest is about the present launch. An array that it only reads needs no history.
  bool was_read = false, has_atomics = false;
  int element_shift = 0;
  std::vector<History> history;
  Contents before, result;
};

class Memory {
 public:
  Array* create(EmuScope scope, size_t extent, size_t copies = 1) {
    auto array = std::make_unique<Array>();
    array->scope = scope;
    array->extent = extent;
    array->data.resize(extent * copies);
    array->state.assign(extent * copies, EMU_UNWRITTEN);
    if (unused_.size() > kQuarantine) {
      array->number = unused_.front();
      unused_.pop_front();
    } else {
      array->number = arrays_.size();
      arrays_.emplace_back();
    }
    return (arrays_[array->number] = std::move(array)).get();
  }

  void destroy(Array* array) {
    unused_.push_back(array->number);
    arrays_[array->number].reset();
  }

  static void* address(const Array* array) {
    return reinterpret_cast<void*>(((kFirst + array->number) << kOffsetBits) + kMiddle);
  }

  static bool on_device(const void* address) { return bits(address) >> kOffsetBits >= kFirst; }

  static int64_t offset(const void* address) { return (bits(address) & (2 * kMiddle - 1)) - kMiddle; }

  Array* find(const void* address) const {
    uint64_t number = (bits(address) >> kOffsetBits) - kFirst;
    return number < arrays_.size() ? arrays_[number].get() : nullptr;
  }

 private:
  static uint64_t bits(const void* address) { return reinterpret_cast<uint64_t>(address); }

  static constexpr int kOffsetBits = 40;
  static constexpr uint64_t kMiddle = 1ull << (kOffsetBits - 1);  // negative indices keep the array's number
  static constexpr uint64_t kFirst = 0x408000;
  static constexpr size_t kQuarantine = 1024;  // freed numbers wait, so that a stale address finds nothing

  std::vector<std::unique_ptr<Array>> arrays_;
  std::deque<size_t> unused_;
};

inline bool within(const Array* array, int64_t offset, uint64_t size) {
  return array && offset >= 0 && offset + size <= array->extent;
}

// Time, as far as a GPU guarantees it: an epoch ends at each barrier and with each block.
// A stamp is an epoch and a thread.
struct Clock {
  static constexpr uint64_t kEpoch = 2048;
  uint64_t block_start = 0, epoch = 0, now = 0;

  uint64_t several() const { return epoch + kEpoch - 1; }  // stands for more than one thread
  void next_epoch() { epoch += kEpoch; }
  void next_block() { block_start = epoch += kEpoch; }
  bool in_earlier_block(uint64_t stamp) const { return stamp && stamp < block_start; }
  // Whether nothing orders the access at `stamp` before the present one.
  bool concurrent(uint64_t stamp) const { return stamp >= epoch ? stamp != now : in_earlier_block(stamp); }
};

}  // namespace emu
