// The machine as TVM sees it: a device API, and a module whose functions launch kernels.
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/extra/module.h>
#include <tvm/ffi/function.h>
#include <tvm/ffi/reflection/registry.h>
#include <tvm/runtime/device_api.h>

#include "host.h"

namespace {

namespace ffi = tvm::ffi;
namespace runtime = tvm::runtime;

class EmulatedDevice final : public runtime::DeviceAPI {
 public:
  void SetDevice(DLDevice) final {}

  void StreamSync(DLDevice, TVMStreamHandle) final {}

  bool SupportsDevicePointerArithmeticsOnHost() final { return true; }

  void GetAttr(DLDevice device, runtime::DeviceAttrKind kind, ffi::Any* result) final {
    if (kind == runtime::kExist) *result = int{device.device_id == 0};
    if (kind == runtime::kDeviceName) *result = ffi::String("mutfuzz's emulator");
    if (kind == runtime::kComputeVersion) *result = ffi::String("9.0");
    if (kind == runtime::kMaxThreadsPerBlock) *result = 1024;
    if (kind == runtime::kMaxSharedMemoryPerBlock) *result = 48 << 10;
    if (kind == runtime::kWarpSize) *result = 32;
  }

  void* AllocDataSpace(DLDevice, size_t bytes, size_t, DLDataType) final {
    void* address = emu_allocate(bytes);
    if (!address) TVM_FFI_THROW(RuntimeError) << "CUDA: out of memory";
    return address;
  }

  void FreeDataSpace(DLDevice, void* address) final { emu_free(address); }

 protected:
  void CopyDataFromTo(const void* from, size_t from_offset, void* to, size_t to_offset, size_t bytes, DLDevice source,
                      DLDevice, DLDataType, TVMStreamHandle) final {
    if (source.device_type == kDLCPU && !to_offset) emu_reuse(to, bytes);  // constants, too, come from the pool
    EmuUndefined undefined;
    if (!emu_copy(static_cast<char*>(to) + to_offset, static_cast<const char*>(from) + from_offset, bytes, &undefined))
      TVM_FFI_THROW(KernelFault) << "out-of-bounds copy of " << bytes << " bytes";
    if (undefined.count) {
      ffi::Function::GetGlobalRequired("mutfuzz.emulator.undefined")(
          int64_t(undefined.count), int64_t(bytes), int{undefined.state}, int{undefined.last_mark});
    }
  }
};

// `source` is the module that TVM makes where it cannot run kernels. It still serves for reading and saving.
class EmulatedKernels final : public ffi::ModuleObj {
 public:
  EmulatedKernels(ffi::Module source, ffi::Map<ffi::String, ffi::Function> kernels)
      : source_(source), kernels_(kernels) {}

  const char* kind() const final { return "cuda"; }

  int GetPropertyMask() const final { return ffi::Module::kBinarySerializable | ffi::Module::kRunnable; }

  ffi::Optional<ffi::Function> GetFunction(const ffi::String& name) final {
    if (!kernels_.count(name)) return std::nullopt;
    return kernels_.at(name);
  }

  ffi::Bytes SaveToBytes() const final { return source_->SaveToBytes(); }

  ffi::String InspectSource(const ffi::String& format) const final { return source_->InspectSource(format); }

 private:
  ffi::Module source_;
  ffi::Map<ffi::String, ffi::Function> kernels_;
};

}  // namespace

TVM_FFI_STATIC_INIT_BLOCK() {
  ffi::reflection::GlobalDef()
      .def("mutfuzz.emulator.device_api",
           []() -> void* {
             static runtime::DeviceAPI* device = new EmulatedDevice;
             return device;
           })
      .def("mutfuzz.emulator.reuse", [](DLTensor* tensor) { emu_reuse(tensor->data, ffi::GetDataSize(*tensor)); })
      .def("mutfuzz.emulator.module", [](ffi::Module source, ffi::Map<ffi::String, ffi::Function> kernels) {
        return ffi::Module(ffi::make_object<EmulatedKernels>(source, kernels));
      });
}
