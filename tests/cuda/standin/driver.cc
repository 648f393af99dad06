// A stand-in for NVIDIA's driver, for LD_PRELOAD. It answers the calls that TVM and PyTorch make, runs kernels on
// the emulator's machine, and refuses what CUDA's documentation says the driver refuses:
//
//   any call in a forked child of a process that had initialized CUDA;
//   an image that is no cubin, or is for another architecture;
//   a launch beyond the limits;
//   everything after an illegal address or an ECC error.
//
// STANDIN_MACHINE is the emulator's library, STANDIN_LOG a file that gets a line for each event, and STANDIN_FAULT
// a file that may hold `busy`, `ecc` or `address`.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

#include "host.h"

namespace {

constexpr int kMajor = 9, kMinor = 0;
constexpr char kMarker[] = "STANDIN_KERNELS=";  // `hook.py` puts it into each cubin

// The runtime and the driver give these errors the same numbers.
struct Error {
  int code;
  const char *runtime_name, *driver_name, *text;
};
constexpr Error kErrors[] = {
    {0, "cudaSuccess", "CUDA_SUCCESS", "no error"},
    {1, "cudaErrorInvalidValue", "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {2, "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {3, "cudaErrorInitializationError", "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {46, "cudaErrorDevicesUnavailable", "CUDA_ERROR_DEVICE_UNAVAILABLE", "CUDA-capable device(s) is/are busy or unavailable"},
    {100, "cudaErrorNoDevice", "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {101, "cudaErrorInvalidDevice", "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {200, "cudaErrorInvalidKernelImage", "CUDA_ERROR_INVALID_IMAGE", "device kernel image is invalid"},
    {209, "cudaErrorNoKernelImageForDevice", "CUDA_ERROR_NO_BINARY_FOR_GPU", "no kernel image is available for execution on the device"},
    {214, "cudaErrorECCUncorrectable", "CUDA_ERROR_ECC_UNCORRECTABLE", "uncorrectable ECC error encountered"},
    {500, "cudaErrorSymbolNotFound", "CUDA_ERROR_NOT_FOUND", "named symbol not found"},
    {700, "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"},
};

const Error& error_of(int code) {
  for (const Error& error : kErrors)
    if (error.code == code) return error;
  return kErrors[1];
}

pid_t initialized_by;
int sticky;

void note(const char* event) {
  if (const char* path = getenv("STANDIN_LOG")) std::ofstream(path, std::ios::app) << event << "\n";
}

bool has_fault(const char* name) {
  std::string word;
  if (const char* path = getenv("STANDIN_FAULT")) std::ifstream(path) >> word;
  return word == name;
}

int initialize() {
  if (!initialized_by) {
    initialized_by = getpid();
    note("initialized");
  }
  if (initialized_by != getpid()) {
    note("refused after a fork");
    return cudaErrorInitializationError;
  }
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  return visible && *visible != '0' ? cudaErrorNoDevice : cudaSuccess;
}

// For calls that need a context.
int enter() {
  if (int error = initialize()) return error;
  return has_fault("busy") ? cudaErrorDevicesUnavailable : sticky;
}

void* machine() { return dlopen(getenv("STANDIN_MACHINE"), RTLD_NOW | RTLD_GLOBAL); }

#define MACHINE(name) reinterpret_cast<decltype(&name)>(dlsym(machine(), #name))
#define RUNTIME(check) \
  if (int error = check) return cudaError_t(error)
#define DRIVER(check) \
  if (int error = check) return CUresult(error)

}  // namespace

extern "C" {

const char* cudaGetErrorName(cudaError_t error) { return error_of(error).runtime_name; }
const char* cudaGetErrorString(cudaError_t error) { return error_of(error).text; }
cudaError_t cudaGetLastError() { return cudaError_t(sticky); }
cudaError_t cudaPeekAtLastError() { return cudaError_t(sticky); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaError_t(enter()); }
cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidDevice : cudaError_t(enter()); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  RUNTIME(initialize());
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaError_t(initialize());
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  RUNTIME(initialize());
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: *value = kMajor; break;
    case cudaDevAttrComputeCapabilityMinor: *value = kMinor; break;
    case cudaDevAttrMaxThreadsPerBlock: *value = 1024; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = 48 << 10; break;
    case cudaDevAttrWarpSize: *value = 32; break;
    default: return cudaErrorInvalidValue;
  }
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  *available = *total = size_t{8} << 30;
  return cudaError_t(enter());
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  RUNTIME(enter());
  *address = MACHINE(emu_allocate)(bytes);
  return *address ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* address) {
  RUNTIME(enter());
  MACHINE(emu_free)(address);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  RUNTIME(enter());
  EmuUndefined unnoticed;
  return MACHINE(emu_copy)(to, from, bytes, &unnoticed) ? cudaSuccess : cudaErrorInvalidValue;
}

CUresult cuInit(unsigned) { return CUresult(initialize()); }
// NVRTC starts the driver, to share its cache through an interface that is not documented.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  *table = nullptr;
  return CUDA_ERROR_NOT_FOUND;
}
CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}
CUresult cuModuleUnload(CUmodule) { return CUresult(enter()); }
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUresult(enter()); }
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  *name = error_of(error).driver_name;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error_of(error).text;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  DRIVER(initialize());
  snprintf(name, length, "Stand-in Laptop GPU");
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  DRIVER(enter());
  const auto* header = static_cast<const Elf64_Ehdr*>(image);
  if (memcmp(header->e_ident, ELFMAG, SELFMAG) || header->e_machine != EM_CUDA) return CUDA_ERROR_INVALID_IMAGE;
  const int architecture = header->e_flags >> 8 & 0xFF;  // as CUDA 13 writes it
  if (architecture / 10 != kMajor || architecture % 10 > kMinor) return CUDA_ERROR_NO_BINARY_FOR_GPU;
  const void* marker = memmem(image, header->e_shoff, kMarker, strlen(kMarker));
  if (!marker) return CUDA_ERROR_INVALID_IMAGE;
  machine();
  *module = static_cast<CUmodule>(dlopen(static_cast<const char*>(marker) + strlen(kMarker), RTLD_NOW));
  return *module ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  DRIVER(enter());
  *function = static_cast<CUfunction>(dlsym(module, (std::string("emu_entry_") + name).c_str()));
  return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

// As on a GPU, a kernel's own error shows only in a later call.
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void**) {
  DRIVER(enter());
  const EmuIndex grid = {config->gridDimX, config->gridDimY, config->gridDimZ};
  const EmuIndex block = {config->blockDimX, config->blockDimY, config->blockDimZ};
  if (uint64_t{block.x} * block.y * block.z > 1024 || block.z > 64 || grid.y > 65535 || grid.z > 65535)
    return CUDA_ERROR_INVALID_VALUE;
  note("launched");
  const EmuLaunch launch = {reinterpret_cast<void (*)(void**)>(function), arguments, grid, block, config->sharedMemBytes, 2};
  EmuReport report;
  MACHINE(emu_launch)(&launch, &report);
  if (report.problem != EMU_NONE && report.problem < EMU_ORDER) sticky = cudaErrorIllegalAddress;
  if (has_fault("address")) sticky = cudaErrorIllegalAddress;
  if (has_fault("ecc")) sticky = cudaErrorECCUncorrectable;
  return CUDA_SUCCESS;
}

}  // extern "C"
