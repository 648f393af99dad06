"""Poisoned memory with watched margins, for CPU kernels. It is written once, as the Python that a repro shows."""

GUARDED = """\
margins = []
def guarded(shape, dtype):  # bytes of 255 read as NaN
    size = math.prod(shape) * tvm.DataType(dtype).itemsize
    block = np.full(size + 8256, 255, 'uint8')
    start = 4096 + -block.ctypes.data % 64
    margins.extend([block[:start], block[start + size:]])
    return tvm.runtime.from_dlpack(block[start:])._create_view(shape, dtype)"""
SOURCE = f"""{GUARDED}
def allocate(storage, offset, shape, dtype, *_):
    return guarded(shape, dtype)"""
ALLOCATOR = "vm.builtin.alloc_tensor"
INTACT = "all((margin == 255).all() for margin in margins)"
