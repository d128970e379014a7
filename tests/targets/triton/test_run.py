"""Triton and Gluon programs under `tilefuzz run`, and what torch does there."""

import re

import pytest

from tests.examples import ROOT, documented
from tests.programs import run_in, run_text, write_program
from tests.targets.checks import example, exported
from tilefuzz.ir.parser import parse
from tilefuzz.ir.printer import print_case

pytestmark = pytest.mark.triton

ADD = """
import torch, triton, triton.language as tl

@triton.jit
def add(x, out, step, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i) + step)

x = torch.arange(64.0, device="cuda")
out = torch.zeros_like(x)
"""


@pytest.fixture
def run(python, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    return lambda *parts, **how: run_text(python, tmp_path, *parts, **how)


@pytest.mark.usefixtures("run")
def test_the_example_of_the_docs_prints_what_they_show(python, tmp_path):
    text = documented("run.md", "@triton.jit")
    done = run_in(tmp_path, "--python", python, write_program(tmp_path, text, name="double.py"), status=1)
    shown = re.search(r"^\$ tilefuzz run .*?\n(.*?)^```", (ROOT / "docs/run.md").read_text(), re.M | re.S)[1]
    printed = (done.stdout + done.stderr).replace(f"{tmp_path}/", "")
    assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), printed, re.DOTALL), printed


def test_cuda_tensors_are_cpu_tensors_that_copy_as_they_would_between_devices(run):
    text = """
    from concurrent.futures import ThreadPoolExecutor

    host = torch.ones(64)
    moved = host.cuda()
    before, again = moved.cpu(), moved.to("cuda:0")
    add[(1,)](x, moved, 0.5, 64)
    assert again is moved and moved.is_cuda
    assert moved.device == triton.runtime.driver.active.get_active_torch_device()
    print(moved.device, host[3].item(), before[3].item(), moved[3].item())
    print(torch.cuda.is_available(), torch.cuda.get_device_capability())

    def made():
        random = torch.rand(2, device="cuda", generator=torch.Generator("cuda"))
        with torch.device("cuda"):
            return [random, x.new_ones(2, device=0), torch.ones(2), torch.nn.Linear(2, 2).cuda().weight]

    print({str(tensor.device) for tensor in ThreadPoolExecutor().submit(made).result()})
    """
    assert run(ADD, text, arch="sm_80").stdout == "cpu 1.0 1.0 3.5\nTrue (8, 0)\n{'cpu'}\n"


def test_a_tensor_made_from_one_on_the_card_is_there_too_and_autocast_applies(run):
    text = """
    tensors = out, x.half(), x.to(torch.int32), x.new_ones(2), torch.ones(2).half()
    print([made.cuda() is made for made in tensors])
    with torch.autocast("cuda"):
        print((x[None] @ x[:, None]).dtype, torch.vmap(lambda row: row.cuda() + 1)(x[:2]).tolist())
    """
    assert run(ADD, text).stdout == "[True, True, True, True, False]\ntorch.float16 [1.0, 2.0]\n"


def test_torchscript_and_checkpoints_for_cuda_still_work(run):
    text = """
    @torch.jit.script
    def plus_one(value):
        return value + torch.ones(64)

    torch.save(x, "saved.pt")
    print(plus_one(torch.load("saved.pt", map_location="cuda"))[3].item())
    """
    assert run(ADD, text).stdout == "4.0\n"


def test_a_kernel_runs_in_a_backward_pass(run):
    text = """
    class Shift(torch.autograd.Function):
        @staticmethod
        def forward(_, value):
            return value.clone()

        @staticmethod
        def backward(_, gradient):
            result = torch.empty(64, device="cuda")
            add[(1,)](gradient.contiguous(), result, 2.0, 64)
            return result

    Shift.apply(x.requires_grad_()).sum().backward()
    print(x.grad.unique().tolist())
    """
    assert run(ADD, text).stdout == "[3.0]\n"


def test_arguments_may_be_tuples_views_and_tables_of_pointers(run):
    text = """
    @triton.jit
    def gather(table, pair, flag, big):
        source = tl.load(table + 1).to(tl.pointer_type(tl.float32))
        if flag:
            tl.store(pair[0], tl.load(source + 2) * pair[1] + (big >> 40))

    table = torch.tensor([0, x[10:].data_ptr()], device="cuda")
    gather[(1,)](table, (out[5:], -0.5), True, 3 << 40)
    print(out[4:7].tolist())
    """
    assert run(ADD, text).stdout == "[0.0, -3.0, 0.0]\n"


def test_autotuning_and_benchmarks_run_each_configuration_once_and_cache_no_times(run, tmp_path):
    text = """
    configs = [triton.Config({"BLOCK": 64}, num_warps=warps) for warps in (1, 2, 4)]
    triton.autotune(configs, key=[], cache_results=True)(add)[(1,)](x, out, 1.0)
    print(len(triton.testing.do_bench(lambda: add[(1,)](x, out, 1.0, 64), quantiles=[0.5, 0.9])))
    print(triton.testing.do_bench_cudagraph(lambda: add[(1,)](x, out, 1.0, 64)) > 0)
    """
    done = run(ADD, text)
    assert (done.stdout, done.summary) == ("2\nTrue\n", "6 launches: 6 pass")
    assert list(tmp_path.glob("cache/*/add.ptx"))
    assert not list(tmp_path.glob("cache/*/*autotune*"))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
def test_a_product_takes_descriptors_from_the_host_and_the_device(run, arch):
    text = """
    import torch, triton, triton.language as tl
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def product(a, b, c):
        total = tl.zeros((64, 32), tl.float32)
        for k in range(0, 96, 32):
            total = tl.dot(a.load([0, k]), b.load([k, 0]), total)
        tl.make_tensor_descriptor(c, [64, 32], [32, 1], [64, 32]).store([0, 0], total)

    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
    a, b = (torch.randint(-4, 5, shape, device="cuda").half() for shape in ((64, 80), (80, 32)))
    c = torch.empty(64, 32, device="cuda")
    product[(1,)](TensorDescriptor.from_tensor(a, [64, 32]), TensorDescriptor.from_tensor(b, [32, 32]), c)
    print(torch.equal(c, a.float() @ b.float()))
    """
    assert run(text, arch=arch).stdout == "True\n"


def test_a_gluon_kernel_runs(run):
    text = """
    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl

    @gluon.jit
    def reverse(x, out):
        i = gl.arange(0, 64, gl.BlockedLayout([2], [32], [1], [0]))
        gl.store(out + 63 - i, gl.load(x + i))

    reverse[(1,)](x, out, num_warps=1)
    print(torch.equal(out, x.flip(0)))
    """
    assert run(ADD, text).stdout == "True\n"


def test_a_kernel_prints_in_order_with_its_program_and_a_failed_assertion_is_a_crash(run):
    text = """
    @triton.jit(debug=True)
    def talk(n):
        tl.device_print("n", n)
        tl.device_assert(n < 5, "too many")

    print("before")
    talk[(1,)](3, num_warps=1)
    print("after")
    talk[(1,)](7, num_warps=1)
    """
    done = run(ADD, text, status=1)
    assert done.stdout.startswith("before\n" + "pid (0, 0, 0) idx () n: 3\n" * 32 + "after\n")
    assert re.search("tilefuzz: crash in talk: .*too many", done.stderr)


def test_a_cluster_is_unsupported(run):
    assert "does not support clusters" in run(ADD, "add[(1,)](x, out, 1.0, 64, num_ctas=2)", status=3).stderr


def test_an_exported_script_fails_while_the_bug_exists_and_passes_without_it(triton, run):
    case = example("negative-remainder-wrap")
    assert "AssertionError" in run(exported(triton, case)["repro_bug.py"], status=1).stderr
    right = parse(print_case(case).replace('"start": -64', '"start": 64'))
    done = run(exported(triton, case, shown=right)["repro_bug.py"])
    assert done.summary.endswith(" pass")
