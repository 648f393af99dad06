// Calls the functions of a library of TVM's for another process, and hands their calls of TVM's runtime back to it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>
enum { TENSOR = 7, TEXT = 8, RETURN = 0, CALL = 1, RAISE = 2, FAULT = 99, PAGE = 1 << 16 };
typedef struct {
  char* data; int32_t device, index, rank; uint8_t code, bits; uint16_t lanes; int64_t *shape, *strides, offset;
} Tensor;
typedef struct { int32_t type, unused; union { int64_t bits; Tensor* tensor; char* text; }; } Value;
static void take(void* to, size_t size) { if (fread(to, 1, size, stdin) != size) exit(0); }
static int64_t number(void) { int64_t n; take(&n, 8); return n; }
static void* block(void) { int64_t size = number(); char* bytes = calloc(size + 1, 1); take(bytes, size); return bytes; }
static void say(int64_t n) { fwrite(&n, 8, 1, stdout); }
static void give(const void* from, int64_t size) { say(size); fwrite(from, 1, size, stdout); }
static int64_t size_of(Tensor* t) {
  int64_t size = (t->bits + 7) / 8;
  for (int axis = 0; axis < t->rank; axis++) size *= t->shape[axis];
  return size;
}
static void give_values(Value* values, int count) {
  say(count);
  for (Value* v = values; v < values + count; v++) {
    Tensor* t = v->tensor;
    say(v->type), say(v->bits);
    if (v->type == TEXT) give(v->text, strlen(v->text));
    if (v->type == TENSOR) say(t->code), say(t->bits), give(t->shape, 8 * t->rank), give(t->data, size_of(t));
  }
  fflush(stdout);
}
void TVMFFIErrorSetRaisedFromCStrParts(const char* kind, const char** parts, int count) {
  say(RAISE), say(count);
  for (int i = 0; i < count; i++) give(parts[i], strlen(parts[i]));
  exit(0);
}
void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* text) { TVMFFIErrorSetRaisedFromCStrParts(kind, &text, 1); }
void* TVMBackendAllocWorkspace(int device, int index, uint64_t size) { return aligned_alloc(64, (size | 63) + 1); }
int TVMBackendFreeWorkspace(int device, int index, void* data) { free(data); return 0; }
int TVMBackendParallelLaunch(int (*task)(int, void*, void*), void* data) { return task(0, (int64_t[]){0, 1}, data); }
int TVMFFIEnvModLookupFromImports(void* module, char* name, void** function) { *function = name; return 0; }
int TVMFFIHandleInitOnce(void** handle, int (*find)(void**)) { return *handle ? 0 : find(handle); }
int TVMFFIFunctionCall(const char* name, Value* values, int count, Value* result) {
  say(CALL), give(name, strlen(name)), give_values(values, count);
  for (Value* v = values; v < values + count; v++) if (v->type == TENSOR) take(v->tensor->data, size_of(v->tensor));
  result->type = number(), result->bits = number();
  return 0;
}
static void fault(int number) { _Exit(FAULT); }  // qemu's own deaths do not come here
#define OFFER(function) { void** slot = dlsym(library, "__" #function); if (slot) *slot = function; }
static void* library;
static void take_library(void) {  // none is sent if it is the last one again
  static int file = -1;
  int64_t size = number();
  if (!size) return;
  if (library) dlclose(library), close(file);
  char *bytes = malloc(size), path[32];
  take(bytes, size), write(file = memfd_create("library", 0), bytes, size), free(bytes);
  sprintf(path, "/proc/self/fd/%d", file);
  library = dlopen(path, RTLD_NOW);
}
int main(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  signal(SIGSEGV, fault);
  for (;;) {
    take_library();
    int (*function)(void*, Value*, int, Value*) = dlsym(library, block());
    if (!function) TVMFFIErrorSetRaisedFromCStr("", "the device lacks a symbol that the library needs");
    OFFER(TVMFFIFunctionCall) OFFER(TVMFFIEnvModLookupFromImports) OFFER(TVMFFIHandleInitOnce)
    OFFER(TVMBackendParallelLaunch) OFFER(TVMBackendAllocWorkspace) OFFER(TVMBackendFreeWorkspace)
    OFFER(TVMFFIErrorSetRaisedFromCStr) OFFER(TVMFFIErrorSetRaisedFromCStrParts)
    int64_t count = number(), room = number();
    char *memory = mmap(0, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = memory;
    Value values[count + 1];
    Tensor tensors[count + 1];
    memset(values, 0, sizeof values);
    for (int i = 0; i < count; i++) {
      values[i].type = number(), values[i].bits = number();
      if (values[i].type != TENSOR) continue;
      int64_t first = values[i].bits;  // the position of the first argument with the same memory
      Tensor* t = values[i].tensor = &tensors[i];
      *t = (Tensor){.device = 1, .lanes = 1};
      t->code = number(), t->bits = number(), t->rank = number(), t->shape = block(), t->strides = block();
      int64_t size = (size_of(t) + 63) / 64 * 64, pages = (size + PAGE - 1) / PAGE * PAGE;
      mprotect(end, pages, PROT_READ | PROT_WRITE);  // the page after a tensor stays closed
      t->data = first < i ? tensors[first].data : end + pages - size, end += pages + PAGE;
      memset(t->data, 255, size), take(t->data, size_of(t));
    }
    function(0, values, count, &values[count]);
    for (int i = 0; i < count; i++)  // the bytes between a tensor and the closed page
      for (int64_t at = values[i].type == TENSOR ? size_of(&tensors[i]) : 0; at % 64; at++)
        if ((uint8_t)tensors[i].data[at] != 255) fault(0);
    say(RETURN), give_values(values, count + 1);
    munmap(memory, room);
  }
}
