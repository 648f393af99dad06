// Runs the threads of one block, warp by warp.
//
// A lane runs until it has to wait for others. Of a warp's waiting lanes, those at the earliest place in the
// source go on together. Loops wait at their last line, so for structured code this is the order of a warp
// that reconverges as early as it can.
#pragma once

#include "fibers.h"
#include "memory.h"

namespace emu {

constexpr unsigned kWarpSize = 32, kMostThreads = 1024;

enum class Order {
  kLaneByLane,  // fast, and equal to the others unless two threads meet in memory
  kForward,     // from here on, the lanes of a warp take each access together
  kBackward,
  kOverlapping,  // warps take turns, and blocks do not see each other's stores
};

// What happens within a line, in order.
enum Phase { kLoad, kExchange, kStore, kLineEnd, kPhases };

struct Thread {
  enum { kNew, kReady, kAtWarp, kAtBarrier, kDone } state;
  unsigned number, place;
  EmuIndex index;
  uint64_t offer;
  Fiber fiber;
};

struct Warp {
  unsigned together, at_barrier;  // masks of lanes, as of the last time that some went on
  uint64_t offers[kWarpSize];
};

class Block {
 public:
  Thread* current = nullptr;
  Clock clock;
  EmuReport fault;

  // `body` runs the kernel, then calls `finish`. False after a fault.
  bool run(void (*body)(), Order order) {
    const EmuIndex size = emu_block_size;
    backward_ = order == Order::kBackward;
    count_ = 0;
    for (unsigned z = 0; z < size.z; z++)
      for (unsigned y = 0; y < size.y; y++)
        for (unsigned x = 0; x < size.x; x++) {
          Thread& thread = threads_[count_];
          thread.state = Thread::kNew;
          thread.number = count_++;
          thread.index = {x, y, z};
          thread.fiber.prepare(body);
        }
    const unsigned warps = (count_ + kWarpSize - 1) / kWarpSize;
    do {
      for (bool busy = true; busy;) {
        busy = false;
        for (unsigned i = 0; i < warps; i++) {
          const unsigned warp = backward_ ? warps - 1 - i : i;
          if (order == Order::kOverlapping) {
            busy |= step(warp);
          } else {
            while (step(warp)) continue;
          }
          if (fault.problem) return false;
        }
      }
    } while (pass_barrier());
    return !fault.problem;
  }

  const Warp& wait_for_warp(unsigned line, Phase phase) {
    current->state = Thread::kAtWarp;
    current->place = line * kPhases + phase;
    pass_on();
    return warps_[current->number / kWarpSize];
  }

  void wait_for_block(unsigned line) {
    current->state = Thread::kAtBarrier;
    current->place = line;
    pass_on();
  }

  void finish() {
    current->state = Thread::kDone;
    pass_on();
  }

  EmuReport describe(EmuProblem problem, unsigned line, int64_t offset = 0, int64_t size = 0, int64_t extent = 0) {
    return {problem, line, offset, size, extent, emu_block_index, current->index};
  }

  [[noreturn]] void stop(const EmuReport& report) {
    fault = report;
    jump(scheduler_);
  }

 private:
  // Runs the lanes that can, then chooses the next ones. False if there are none.
  bool step(unsigned number) {
    Thread* lanes = threads_ + number * kWarpSize;
    const unsigned count = std::min(kWarpSize, count_ - number * kWarpSize);
    next_ = queue_end_ = queue_;
    for (unsigned i = 0; i < count; i++) {
      Thread& lane = lanes[backward_ ? count - 1 - i : i];
      if (lane.state == Thread::kNew || lane.state == Thread::kReady) *queue_end_++ = &lane;
    }
    if (next_ != queue_end_) transfer(scheduler_, next_lane());
    if (fault.problem) return false;
    unsigned earliest = ~0u;
    for (unsigned i = 0; i < count; i++) {
      if (lanes[i].state == Thread::kAtWarp) earliest = std::min(earliest, lanes[i].place);
    }
    if (earliest == ~0u) return false;
    Warp& warp = warps_[number];
    warp.together = warp.at_barrier = 0;
    for (unsigned i = 0; i < count; i++) {
      if (lanes[i].state == Thread::kAtBarrier) warp.at_barrier |= 1u << i;
      if (lanes[i].state == Thread::kAtWarp && lanes[i].place == earliest) {
        lanes[i].state = Thread::kReady;
        warp.together |= 1u << i;
        warp.offers[i] = lanes[i].offer;
      }
    }
    return true;
  }

  Place& next_lane() {
    current = *next_++;
    emu_thread_index = current->index;
    clock.now = clock.epoch + current->number;
    return current->state == Thread::kNew ? current->fiber.start : current->fiber.suspended;
  }

  // Straight from lane to lane: their call stacks are alike, so the processor predicts the returns.
  void pass_on() {
    Place& here = current->fiber.suspended;
    transfer(here, next_ == queue_end_ ? scheduler_ : next_lane());
  }

  // Every thread now waits at a barrier or is done. From Volta on, a barrier does not wait for those that are done.
  bool pass_barrier() {
    Thread* const end = threads_ + count_;
    const Thread* first = std::find_if(threads_, end, [](Thread& t) { return t.state == Thread::kAtBarrier; });
    if (first == end) return false;
    for (current = threads_; current < end; current++) {
      if (current->state == Thread::kDone) continue;
      if (current->place != first->place) {
        fault = describe(EMU_DIVERGENT_BARRIER, first->place);
        return false;
      }
      current->state = Thread::kReady;
    }
    clock.next_epoch();
    return true;
  }

  Thread threads_[kMostThreads];
  Warp warps_[kMostThreads / kWarpSize];
  unsigned count_ = 0;
  bool backward_ = false;
  Place scheduler_;
  Thread *queue_[kWarpSize], **next_, **queue_end_;  // the lanes of this step
};

}  // namespace emu
