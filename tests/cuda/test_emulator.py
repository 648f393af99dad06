import re

import ml_dtypes
import numpy as np
import pytest
import tvm
from tvm.relax import op

from mutfuzz.backends.tvm.targets.cuda import emulator
from mutfuzz.backends.tvm.targets.cuda.emulator import KernelFault, NotEmulated, UndefinedResult, build
from mutfuzz.backends.tvm.targets.cuda.emulator.program import Program, check_extents
from tests.cuda.kernels import by_hand, normal, through_tvm

LANES = np.arange(32)


@pytest.fixture(autouse=True, scope="module")
def _installed():
    emulator.install()


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def integers(count):
    return np.zeros(count, "int32")


@pytest.mark.parametrize(
    ("function", "expected", "shapes"),
    [
        pytest.param(op.matmul, np.matmul, [(33, 70), (70, 50)], id="tiles in shared memory, with vectors"),
        pytest.param(op.matmul, np.matmul, [(1, 512), (512, 24)], id="matrix and vector"),
        pytest.param(op.nn.softmax, softmax, [(3, 300)], id="shuffles, with lanes that read junk and drop it"),
        pytest.param(lambda x: op.sum(x, 0), lambda x: x.sum(0), [(50, 12)], id="blocks of two dimensions"),
        pytest.param(lambda x: op.cumsum(x, 1), lambda x: x.cumsum(1), [(2, 700)], id="a scan that needs lockstep"),
        pytest.param(op.sort, np.sort, [(2, 300)], id="several launches with a workspace"),
    ],
)
def test_real_kernels_give_what_numpy_gives(function, expected, shapes):
    arrays = [normal(*shape) for shape in shapes]
    np.testing.assert_allclose(through_tvm(function, *arrays), expected(*arrays), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "int64"])
def test_arithmetic_is_exact_in_each_type(dtype):
    x = (normal(5, 9) * 4).astype(dtype)
    actual = through_tvm(lambda x: op.maximum(op.multiply(x, x), op.abs(x)), x)
    np.testing.assert_array_equal(actual.astype("float64"), np.maximum(x * x, abs(x)).astype("float64"))


def test_sizes_may_be_symbolic():
    x = normal(7, 1500)
    shape = (tvm.tirx.Var("rows", "int64"), tvm.tirx.Var("columns", "int64"))
    np.testing.assert_allclose(through_tvm(op.nn.softmax, x, shapes=[shape]), softmax(x), rtol=1e-4)


@pytest.mark.parametrize(("kind", "dtype"), [("half", np.float16), ("nv_bfloat16", ml_dtypes.bfloat16)])
def test_sixteen_bit_types_round_as_numpy_does(kind, dtype):
    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype="uint16").view(dtype).astype("float32")
        ties = every[:-1] / 2 + every[1:] / 2
        x = np.concatenate([every, ties, np.nextafter(ties, np.float32(0)), np.float32([65520, 1e30])])
        x = x[~(abs(x) < np.finfo("float32").tiny)]  # those are flushed
        expected = x.astype(dtype).astype("float32")
    body = f"for (int i = t; i < n; i += 32) {{\n  x[i] = (float)(({kind})x[i]);\n}}"
    np.testing.assert_array_equal(by_hand("float* x, int n", body, x, len(x)), expected)


def test_scalar_arguments_keep_their_values():
    body = "y[0] = a;\ny[1] = c;\ny[2] = d;\ny[3] = e;"
    actual = by_hand(
        "double* y, float a, double c, int d, int64_t e", body, np.zeros(4), 0.5, 0.1, -3, 2**40, threads=1
    )
    assert actual.tolist() == [0.5, 0.1, -3, 2**40]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("__shfl_sync(-1, t, 3, 8)", LANES // 8 * 8 + 3),
        ("__shfl_down_sync(-1, t, 3, 16)", np.where(LANES % 16 < 13, LANES + 3, LANES)),
        ("__shfl_up_sync(-1, t, 3, 16)", np.where(LANES % 16 >= 3, LANES - 3, LANES)),
        ("__shfl_xor_sync(-1, t, 5, 32)", LANES ^ 5),
        ("__ballot_sync(-1, t < 3)", [7] * 32),
        ("__any_sync(-1, t == 9) + 2 * __all_sync(-1, t != 9) + 4 * __all_sync(-1, t < 32)", [5] * 32),
        ("t < 4 ? __activemask() : 0", [15] * 4 + [0] * 28),
    ],
)
def test_shuffles_and_votes(expression, expected):
    assert by_hand("int* y", f"y[t] = {expression};", integers(32)).tolist() == list(expected)


def test_lanes_that_skip_part_of_a_loop_wait_for_the_others():
    body = """
        for (int i = 0; i < 2; ++i) {
          y[t] = __popc(__activemask());
          if (t < 5) {
            __syncwarp(31);
          }
        }
    """
    assert by_hand("int* y", body, integers(32)).tolist() == [32] * 32


def test_atomics_are_no_race():
    body = "atomicAdd((&(y[0])), 1);\natomicMax(y + 1, t + b);\natomicCAS(y + 2, 0, 7);"
    assert by_hand("int* y", body, integers(3), blocks=3, threads=64).tolist() == [192, 65, 7]


def test_dynamic_shared_memory_has_the_size_that_the_launch_gives():
    body = "extern __shared__ int s[];\ns[t] = t;\n__syncthreads();\ny[t] = s[(31 - t)];"
    assert by_hand("int* y", body, integers(32), dynamic_shared=128).tolist() == LANES[::-1].tolist()
    with pytest.raises(KernelFault, match="out-of-bounds write"):
        by_hand("int* y", body, integers(32), dynamic_shared=124)


def test_fast_math_has_no_power_of_a_negative_number():
    actual = by_hand("float* x", "x[t] = powf(x[t], 2.0f);", np.float32([3, -3]), threads=2)
    np.testing.assert_allclose(actual, [9, np.nan], rtol=1e-6)


def test_a_warp_reads_before_it_writes_but_two_warps_race():
    body = "if (0 < t) {\n  y[t] = (y[t] + y[(t - 1)]);\n}"
    assert by_hand("int* y", body, integers(32) + 1).tolist() == [1] + [2] * 31
    with pytest.raises(UndefinedResult, match="order of threads"):
        by_hand("int* y", body, integers(64) + 1, threads=64)


@pytest.mark.parametrize(
    ("body", "blocks", "threads"),
    [
        pytest.param("y[0] = b;", 2, 1, id="the last block wins"),
        pytest.param("y[0] = (y[0] + 1);", 2, 1, id="blocks lose an update"),
        pytest.param("y[0] = (y[0] + 1);", 1, 64, id="warps lose an update"),
    ],
)
def test_a_result_that_depends_on_the_order_is_refused(body, blocks, threads):
    with pytest.raises(UndefinedResult, match="order of threads"):
        by_hand("int* y", body, integers(1), blocks=blocks, threads=threads)


def test_a_cell_that_each_thread_writes_first_races_only_if_it_is_loaded():
    body = "cell[0] = t;\ny[t] = cell[0];"
    forwarded = by_hand("int* y, int* __restrict__ cell", body, integers(64), integers(1), threads=64)
    assert forwarded.tolist() == list(range(64))
    with pytest.raises(UndefinedResult, match="order of threads"):
        by_hand("int* y, int* cell", body, integers(64), integers(1), threads=64)


def test_a_shift_by_the_width_or_more_leaves_no_bit():
    body = "y[t] = ((1 << (t + 30)) + (-8 >> (t + 30)));"
    assert by_hand("int* y", body, integers(4), threads=4).tolist() == [2**30 - 1, 2**31 - 1, -1, -1]


def test_denormal_doubles_are_kept_and_denormal_floats_are_not():
    assert by_hand("double* x", "x[t] = (x[t] * 2.0);", np.float64([1e-310]), threads=1) == np.float64(1e-310) * 2
    assert by_hand("float* x", "x[t] = (x[t] * 3.0f);", np.float32([1e-40]), threads=1) == 0


def test_a_barrier_does_not_wait_for_threads_that_have_left():
    body = "y[t] = 0;\nif (t < 40) {\n  __syncthreads();\n  y[t] = 1;\n}"
    assert by_hand("int* y", body, integers(64), threads=64).sum() == 40


def test_the_limit_of_shared_memory_is_the_architectures():
    launch = {"tirx.use_dyn_shared_memory": 100 << 10}
    check_extents(launch, "sm_80")
    with pytest.raises(RuntimeError, match="shared memory"):
        check_extents(launch, "sm_86")


def test_a_race_that_changes_nothing_is_no_fault():
    assert by_hand("int* y", "y[0] = 5;", integers(1), blocks=2, threads=64).tolist() == [5]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("y[t] = y[(t - 1)];", "out-of-bounds read"),
        ("y[((int64_t)t << 45)] = 1;", "out-of-bounds write"),
        ("float own[2];\nown[2] = 1;", "out-of-bounds write"),
        ("float2 v = *(float2*)(y + 1);", "misaligned access"),
        ("if (t < 32) {\n  __syncthreads();\n} else {\n  __syncthreads();\n}", "divergent barrier"),
        ("if (t < 3) {\n  y[t] = __shfl_sync(-1, t, 0, 32);\n}\n__syncthreads();", "divergent barrier"),
    ],
)
def test_what_cuda_forbids_is_a_fault_and_the_device_works_afterwards(body, fault):
    with pytest.raises(KernelFault, match=fault):
        by_hand("float* y", body, normal(64), threads=64)
    assert by_hand("int* y", "__syncthreads();\ny[t] = t;", integers(64), threads=64).tolist() == list(range(64))


@pytest.mark.parametrize("combine", ["(own[0] + 1.0f)", "max(own[0], 1.0f)", "min(own[0], 1.0f)", "(own[0] * 0.0f)"])
def test_junk_shows_through_any_reduction(combine):
    with pytest.raises(UndefinedResult, match="memory that nothing wrote"):
        by_hand("float* y", f"float own[1];\nif (t == 99) {{\n  own[0] = 0;\n}}\ny[t] = {combine};", normal(32))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('asm volatile("trap;");', "inline PTX"),
        ("nvcuda::wmma::fill_fragment(y, 0);", "tensor cores"),
        ("y[t] = __brev(t);", "__brev"),
        ("y[t] = (7 / y[t]);", "integer division by zero"),
        ("int* p = y;\n*p = 1;", "this way of accessing memory"),
    ],
)
def test_what_the_emulator_lacks_is_no_fault_of_the_kernel(body, reason):
    with pytest.raises(NotEmulated, match=reason):
        by_hand("int* y", body, integers(32))


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(emulator.EmulatorUnavailable, match="no no-such-compiler"):
        build.compiler()


# Faults injected into the kernels that TVM generates.


def without_nth(statement, n):
    def edit(source):
        found = list(re.finditer(statement, source))[n]
        return source[: found.start()] + source[found.end() :]

    return edit


@pytest.mark.parametrize("n", [0, 1])
def test_a_dropped_barrier_is_caught(n):
    with pytest.raises(UndefinedResult, match="order of threads"):
        through_tvm(op.matmul, normal(33, 70), normal(70, 50), edit=without_nth(r"__syncthreads\(\);", n))


def test_an_index_off_by_one_is_caught_within_the_allocators_rounding():
    def edit(source):
        return re.sub(r"(compute\w*)\[", r"\1[1 + ", source)

    with pytest.raises(KernelFault, match=r"out-of-bounds write\nin kernel \w+, .* thread \(9, 0, 0\), .* 40 of 40"):
        through_tvm(op.exp, normal(10), edit=edit)


def test_a_missing_initialization_is_caught_through_a_later_kernel():
    def mean_then_softmax(x):
        return op.nn.softmax(op.mean(x, 1))

    with pytest.raises(UndefinedResult, match=r"memory that nothing wrote\nin kernel mean"):
        through_tvm(mean_then_softmax, normal(4, 49), edit=without_nth(r"\w+_rf_local\w*\[0\] = 0\S+;", 0))


def test_a_short_grid_is_caught_even_if_the_memory_held_the_answer(monkeypatch):
    launch = Program.launch

    def one_block_fewer(self, name, tags, *values):
        values = list(values)
        values[tags.index("blockIdx.x") - len(tags)] -= 1
        launch(self, name, tags, *values)

    x = normal(3000)
    np.testing.assert_allclose(through_tvm(op.exp, x), np.exp(x), rtol=1e-5)
    monkeypatch.setattr(Program, "launch", one_block_fewer)
    with pytest.raises(UndefinedResult, match=r"never written: \d+ of 12000 bytes\nin kernel"):
        through_tvm(op.exp, x)
