// The emulated device.
//
// A launch first runs in the fastest order, watching for two things: threads that meet in memory with no barrier
// between them, and reads of bytes that nothing wrote. Both are common in correct kernels, so neither is a fault.
// The launch is instead repeated in other orders, or with other junk in those bytes. What then comes out
// differently is marked as unreliable, and the mark follows the data through later launches.
#include <signal.h>

#include <unordered_map>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "threads.h"

EmuIndex emu_thread_index, emu_block_index, emu_block_size, emu_grid_size;
bool emu_lockstep;

namespace emu {
namespace {

// As floating-point numbers, the usual junk is huge. The other is hugely negative and NaN by turns, because a
// minimum ignores NaN and a product with zero ignores all else.
enum class Junk { kUsual, kOther };

union Immortal {  // tensors may still be freed while the process exits
  Memory memory;
  Immortal() : memory() {}
  ~Immortal() {}
} immortal;
constexpr Memory& memory = immortal.memory;
Block block;

// One execution of the whole grid.
struct Run {
  Order order;
  Junk junk;
  EmuReport conflict, undefined_read;
  uint8_t inherited;  // the mark of unreliable bytes that it read, if any
  unsigned junk_reads;

  uint8_t next_junk() { return junk == Junk::kUsual ? 0x7B : junk_reads++ % 2 ? 0xFF : 0xFB; }
} run;

const EmuLaunch* launch;
std::unordered_map<unsigned, Array*> declared;  // shared and local arrays, by line
std::vector<Array*> read_arrays, written_arrays;

// ---- Accesses

[[gnu::cold]] void* refuse(const void* address, unsigned size, unsigned line, EmuProblem problem) {
  if (block.current->fiber.owns(address)) return const_cast<void*>(address);  // a variable, such as a vector
  const Array* array = memory.find(address);
  const int64_t offset = Memory::offset(address);
  if (within(array, offset, size)) problem = EMU_MISALIGNED;
  block.stop(block.describe(problem, line, offset, size, array ? array->extent : 0));
}

[[gnu::cold]] void note_conflict(const Array& array, int64_t offset, unsigned size, unsigned line) {
  if (!run.conflict.problem) run.conflict = block.describe(EMU_ORDER, line, offset, size, array.extent);
}

[[gnu::cold]] void fill_with_junk(const Array& array, Contents& contents, size_t at, unsigned size, unsigned line) {
  const uint8_t junk = run.next_junk();
  for (size_t i = at; i < at + size; i++) {
    if (contents.state[i] == EMU_DEFINED) continue;
    contents.data[i] = junk;
    if (contents.state[i] != EMU_UNWRITTEN) run.inherited = contents.state[i];
  }
  if (!run.undefined_read.problem)
    run.undefined_read = block.describe(EMU_UNDEFINED_READ, line, at % array.extent, size, array.extent);
}

inline bool all_defined(const uint8_t* state, unsigned size) {
  static constexpr uint8_t defined[4] = {};
  if (size == sizeof defined) return !memcmp(state, defined, sizeof defined);
  return std::all_of(state, state + size, [](uint8_t byte) { return byte == EMU_DEFINED; });
}

[[gnu::cold]] void begin_writing(Array& array, unsigned size, unsigned line) {
  array.element_shift = size >= 4 ? 2 : size / 2;
  array.history.resize((array.extent >> array.element_shift) + 1);
  if (array.scope == EMU_GLOBAL) {
    array.before = array.result = array;
    array.last_mark = launch->mark;
    written_arrays.push_back(&array);
  }
  if (array.was_read) note_conflict(array, 0, size, line);  // by whom is not known
}

[[gnu::cold]] void begin_reading(Array& array) {
  array.was_read = true;
  if (array.scope == EMU_GLOBAL) read_arrays.push_back(&array);
}

// Returns whether all of it was last written by earlier blocks.
inline bool record_read(Array& array, int64_t offset, unsigned size, unsigned line) {
  const Clock& clock = block.clock;
  bool foreign = true;
  const int64_t last = (offset + size - 1) >> array.element_shift;
  for (int64_t i = offset >> array.element_shift; i <= last; i++) {
    History& history = array.history[i];
    foreign &= clock.in_earlier_block(history.written);
    if (clock.concurrent(history.written)) note_conflict(array, offset, size, line);
    if (!clock.concurrent(history.read)) {
      history.read = clock.now;
    } else if (history.read >= clock.epoch) {
      history.read = clock.several();
    }
  }
  return foreign;
}

inline void record_write(Array& array, int64_t offset, unsigned size, unsigned line) {
  const Clock& clock = block.clock;
  const int64_t last = (offset + size - 1) >> array.element_shift;
  for (int64_t i = offset >> array.element_shift; i <= last; i++) {
    History& history = array.history[i];
    if (clock.concurrent(history.written) || clock.concurrent(history.read)) note_conflict(array, offset, size, line);
    history.written = clock.now;
  }
}

inline void* define(Array& array, size_t at, unsigned size) {
  if (size == 4) {
    memset(&array.state[at], EMU_DEFINED, 4);  // a constant size needs no call
  } else {
    memset(&array.state[at], EMU_DEFINED, size);
  }
  return &array.data[at];
}

// ---- Runs

void kernel_body() {
  launch->kernel(launch->arguments);
  block.finish();
}

void begin_block() {
  block.clock.next_block();
  for (auto& [line, array] : declared) {
    if (array->scope == EMU_LOCAL) continue;
    std::fill(array->state.begin(), array->state.end(), EMU_UNWRITTEN);
    std::fill(array->history.begin(), array->history.end(), History{});
  }
}

// Runs the grid on memory as it was before the launch. False after a fault.
bool run_grid(Order order, Junk junk = Junk::kUsual) {
  for (Array* array : written_arrays) {
    static_cast<Contents&>(*array) = array->before;
    std::fill(array->history.begin(), array->history.end(), History{});
  }
  run = {order, junk};
  block.fault = {};
  emu_lockstep = order != Order::kLaneByLane;
  const EmuIndex grid = launch->grid;
  const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
  for (uint64_t i = 0; i < blocks; i++) {
    const uint64_t n = order == Order::kBackward ? blocks - 1 - i : i;
    emu_block_index = {unsigned(n % grid.x), unsigned(n / grid.x % grid.y), unsigned(n / grid.x / grid.y)};
    begin_block();
    if (!block.run(kernel_body, order)) return false;
  }
  return true;
}

// Marks the bytes of the result that the last run left otherwise, and says whether there are any.
bool mark_differences(uint8_t mark, bool spare_atomics) {
  bool any = false;
  for (Array* array : written_arrays) {
    if (spare_atomics && array->has_atomics) continue;  // their rounding may depend on the order
    Contents& result = array->result;
    for (size_t i = 0; i < array->extent; i++) {
      if (result.state[i] != EMU_DEFINED) continue;
      if (array->state[i] != EMU_DEFINED || array->data[i] != result.data[i]) {
        result.state[i] = mark;
        any = true;
      }
    }
  }
  return any;
}

EmuReport run_variations() {
  bool ok = run_grid(Order::kLaneByLane);
  if (run.conflict.problem || !ok) ok = run_grid(Order::kForward);
  if (!ok) return block.fault;
  const Run first = run;
  if (!first.conflict.problem && !first.undefined_read.problem) return {};

  EmuReport report = {};
  for (Array* array : written_arrays) array->result = *array;
  if (first.conflict.problem) {
    for (Order order : {Order::kBackward, Order::kOverlapping}) {
      if (!run_grid(order)) return block.fault;
      if (mark_differences(launch->mark, true)) report = first.conflict;
    }
  }
  if (first.undefined_read.problem && !report.problem) {
    if (!run_grid(first.order, Junk::kOther)) return block.fault;
    const uint8_t mark = first.inherited ? first.inherited : launch->mark;
    if (mark_differences(mark, false) && !first.inherited) report = first.undefined_read;
  }
  for (Array* array : written_arrays) static_cast<Contents&>(*array) = array->result;
  return report;
}

void end_launch() {
  for (Array* array : read_arrays) array->was_read = false;
  for (Array* array : written_arrays) {
    array->history = std::vector<History>();
    array->before = Contents();
    array->result = Contents();
    array->has_atomics = false;
  }
  for (auto& [line, array] : declared) memory.destroy(array);
  read_arrays.clear();
  written_arrays.clear();
  declared.clear();
}

// While it lives, denormal numbers may be zero, as under fast math, and a trap ends the launch, not the process.
class DeviceMode {
 public:
  explicit DeviceMode(bool flushes) {
    struct sigaction action = {};
    action.sa_handler = [](int number) { block.stop(block.describe(EMU_SIGNAL, 0, number)); };
    action.sa_flags = SA_NODEFER;
    sigaction(SIGFPE, &action, &arithmetic_);
    sigaction(SIGSEGV, &action, &segmentation_);
#ifdef __SSE__
    control_ = _mm_getcsr();
    if (flushes) _mm_setcsr(control_ | kFlushToZero | kDenormalsAreZero);
#endif
  }

  ~DeviceMode() {
    sigaction(SIGFPE, &arithmetic_, nullptr);
    sigaction(SIGSEGV, &segmentation_, nullptr);
#ifdef __SSE__
    _mm_setcsr(control_);
#endif
  }

 private:
  static constexpr unsigned kFlushToZero = 0x8000, kDenormalsAreZero = 0x40;
  struct sigaction arithmetic_, segmentation_;
  unsigned control_ = 0;
};

// The lanes that `mask` names must be able to come; one that waits for the whole block never will.
const Warp& exchange(unsigned mask, uint64_t offer, unsigned line) {
  block.current->offer = offer;
  const Warp& warp = block.wait_for_warp(line, kExchange);
  if (mask & warp.at_barrier) block.stop(block.describe(EMU_DIVERGENT_BARRIER, line));
  return warp;
}

}  // namespace
}  // namespace emu

using namespace emu;

// ---- Calls from kernels

[[gnu::noinline]] void* emu_load(const void* address, unsigned size, unsigned alignment, unsigned line) {
  Array* array = memory.find(address);
  int64_t at = Memory::offset(address);
  if (!within(array, at, size) || at & (alignment - 1)) return refuse(address, size, line, EMU_READ_OUT_OF_BOUNDS);
  Contents* contents = array;
  if (array->scope == EMU_LOCAL) {
    at += block.current->number * array->extent;
  } else {
    if (emu_lockstep) block.wait_for_warp(line, kLoad);
    if (array->history.empty()) {
      if (!array->was_read) begin_reading(*array);
    } else if (record_read(*array, at, size, line) && run.order == Order::kOverlapping) {
      contents = &array->before;
    }
  }
  if (!all_defined(&contents->state[at], size)) fill_with_junk(*array, *contents, at, size, line);
  return &contents->data[at];
}

// A matrix product reads each element many times. All but the first few have nothing new to record.
float emu_load_float(const float* address, unsigned line) {
  const Array* array = memory.find(address);
  const uint64_t at = Memory::offset(address);
  if (array && !emu_lockstep && at < (array->extent & -4ull) && at % 4 == 0) {
    const bool is_recorded = array->history.empty()
                                 ? array->was_read
                                 : array->element_shift == 2 && array->history[at / 4].read == block.clock.several();
    if (is_recorded && all_defined(&array->state[at], 4)) return *reinterpret_cast<const float*>(&array->data[at]);
  }
  return *static_cast<float*>(emu_load(address, sizeof(float), alignof(float), line));
}

void* emu_store(const void* address, unsigned size, unsigned alignment, unsigned line) {
  Array* array = memory.find(address);
  const int64_t at = Memory::offset(address);
  if (!within(array, at, size) || at & (alignment - 1)) return refuse(address, size, line, EMU_WRITE_OUT_OF_BOUNDS);
  if (array->scope == EMU_LOCAL) return define(*array, at + block.current->number * array->extent, size);
  if (emu_lockstep) block.wait_for_warp(line, kStore);
  if (array->history.empty()) begin_writing(*array, size, line);
  record_write(*array, at, size, line);
  return define(*array, at, size);
}

void* emu_atomic(const void* address, unsigned size, unsigned line) {
  Array* array = memory.find(address);
  const int64_t at = Memory::offset(address);
  if (!within(array, at, size) || at % size) return refuse(address, size, line, EMU_WRITE_OUT_OF_BOUNDS);
  if (emu_lockstep) block.wait_for_warp(line, kStore);
  if (array->history.empty()) begin_writing(*array, size, line);
  array->has_atomics = true;
  if (!all_defined(&array->state[at], size)) fill_with_junk(*array, *array, at, size, line);
  return define(*array, at, size);
}

void* emu_array(EmuScope scope, unsigned long bytes, unsigned line) {
  const bool is_dynamic = scope == EMU_DYNAMIC_SHARED;  // all such declarations name the same memory
  Array*& array = declared[is_dynamic ? 0 : line];
  if (!array) {
    const size_t threads = emu_block_size.x * emu_block_size.y * emu_block_size.z;
    array = memory.create(scope, is_dynamic ? launch->dynamic_shared_bytes : bytes, scope == EMU_LOCAL ? threads : 1);
  }
  if (scope == EMU_LOCAL) memset(array->state.data() + block.current->number * bytes, EMU_UNWRITTEN, bytes);
  return Memory::address(array);
}

void emu_barrier(unsigned line) { block.wait_for_block(line); }

void emu_converge(unsigned line) { block.wait_for_warp(line, kLineEnd); }

unsigned emu_lane() { return block.current->number % kWarpSize; }

unsigned long long emu_shuffle(unsigned mask, unsigned long long value, unsigned source_lane, unsigned line) {
  const Warp& warp = exchange(mask, value, line);
  if ((warp.together & mask) >> source_lane & 1) return warp.offers[source_lane];
  if (!run.undefined_read.problem) run.undefined_read = block.describe(EMU_UNDEFINED_READ, line);
  return run.next_junk() * 0x0101010101010101ull;  // what a lane that takes no part gives is undefined
}

unsigned emu_ballot(unsigned mask, bool vote, unsigned line) {
  const Warp& warp = exchange(mask, vote, line);
  unsigned votes = 0;
  for (unsigned lane = 0; lane < kWarpSize; lane++) {
    if (warp.together >> lane & 1 && warp.offers[lane]) votes |= 1u << lane;
  }
  return votes;
}

// ---- Calls from the host

void* emu_allocate(size_t bytes) {
  try {
    return Memory::address(memory.create(EMU_GLOBAL, bytes));
  } catch (const std::exception&) {  // bad_alloc, or length_error for an absurd size
    return nullptr;
  }
}

void emu_free(void* address) {
  if (Array* array = memory.find(address)) memory.destroy(array);
}

void emu_reuse(void* address, size_t bytes) {
  Array* array = memory.find(address);
  if (!array) return;
  const int64_t offset = Memory::offset(address);
  if (offset) {  // one of several tensors in the allocation
    array->extent = array->data.size();
    return;
  }
  array->extent = std::min(bytes, array->data.size());
  array->last_mark = EMU_DEFINED;
  std::fill_n(array->state.begin(), array->extent, EMU_UNWRITTEN);
}

bool emu_copy(void* to, const void* from, size_t bytes, EmuUndefined* undefined) {
  *undefined = {};
  if (!bytes) return true;
  const uint8_t* state = nullptr;
  if (Memory::on_device(from)) {
    const Array* source = memory.find(from);
    const int64_t at = Memory::offset(from);
    if (!within(source, at, bytes)) return false;
    from = &source->data[at];
    state = &source->state[at];
    undefined->last_mark = source->last_mark;
  }
  if (Memory::on_device(to)) {
    Array* target = memory.find(to);
    const int64_t at = Memory::offset(to);
    if (!within(target, at, bytes)) return false;
    to = &target->data[at];
    if (state) {
      memmove(&target->state[at], state, bytes);
    } else {
      memset(&target->state[at], EMU_DEFINED, bytes);
    }
  } else if (state) {
    for (size_t i = bytes; i--;) {
      if (state[i] == EMU_DEFINED) continue;
      undefined->count++;
      undefined->state = state[i];
    }
  }
  memmove(to, from, bytes);
  return true;
}

void emu_launch(const EmuLaunch* what, EmuReport* report) {
  launch = what;
  emu_grid_size = what->grid;
  emu_block_size = what->block;
  DeviceMode mode(what->flushes);
  *report = run_variations();
  end_launch();
}
