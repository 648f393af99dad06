// A stack for each thread of a block. A warp shuffle switches stacks 32 times, so `swapcontext`, which makes a
// system call, only serves to set them up.
#pragma once

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cstddef>
#include <new>

namespace emu {

#if defined(__x86_64__) || !defined(__clang__)
using Place = void* [5];
#define EMU_SAVE(place) __builtin_setjmp(place)
#define EMU_JUMP(place) __builtin_longjmp(place, 1)
#else
using Place = jmp_buf;
#define EMU_SAVE(place) _setjmp(place)
#define EMU_JUMP(place) _longjmp(place, 1)
#endif

[[noreturn, gnu::noinline]] inline void jump(Place to) { EMU_JUMP(to); }

// Returns when something jumps to `from`.
[[gnu::noinline]] inline void transfer(Place from, Place to) {
  if (!EMU_SAVE(from)) jump(to);
}

class Fiber {
 public:
  Place start, suspended;

  // After this, a jump to `start` calls `body`, which must end with a jump elsewhere.
  [[gnu::noinline]] void prepare(void (*body)()) {
    if (stack_) return;
    void* memory = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    stack_ = static_cast<char*>(memory);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack_;
    // Stacks that all begin at the same place in a page would compete for a few cache lines.
    context.uc_stack.ss_size = kStackBytes - prepared_++ % 64 * 320;
    context.uc_link = nullptr;
    makecontext(&context, base, 0);
    body_ = body;
    preparing_ = this;
    if (!EMU_SAVE(creator_)) setcontext(&context);
  }

  bool owns(const void* address) const { return address >= stack_ && address < stack_ + kStackBytes; }

 private:
  static void base() {
    if (!EMU_SAVE(preparing_->start)) jump(creator_);
    body_();
  }

  static constexpr size_t kStackBytes = 512 << 10;
  static inline Place creator_;
  static inline Fiber* preparing_;
  static inline size_t prepared_;
  static inline void (*body_)();

  char* stack_ = nullptr;
};

}  // namespace emu
