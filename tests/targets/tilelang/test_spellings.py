"""Each spelling changes what is written, and none changes the answer."""

import re
from dataclasses import replace

import pytest
from packaging.version import Version

from tests.targets.tilelang import kernels
from tests.targets.tilelang.scripts import written
from tilefuzz.harness.checking.judge import judge_batch
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.outside.errors import UnsupportedError
from tilefuzz.targets.tilelang.choices import CLUSTER_BARRIERS, SPELLINGS
from tilefuzz.targets.tilelang.style import Style
from tilefuzz.targets.tilelang.writer import write

# A kernel, and the options with which it is written. Each row has several, since each takes a compilation.
ROWS = """
SCALARS operators=functions types=objects launch=persistent hints=assume layout.S=padded unroll=explicit
SCALARS operators=nodes statements=builders launch=scheduler hints=assert shapes=dynamic math=ieee
SCALARS operators=idioms types=aliases launch=subclass tensors=arguments layout.S=transposed unroll=factor
SCALARS operators=lets statements=python launch=rows tensors=addresses temporaries=static math=imported
SCALARS statements=blocks types=dtype launch=columns tensors=addresses layout.S=xor math=nodes
SCALARS statements=capitals launch=bindings front_end=eager accesses=negative hints=cache thread=bindings
SCALARS launch=cluster shapes=symbols temporaries=views hints=occupancy math=fused
SCALARS launch=threads shapes=strided accesses=words temporaries=proxies hints=mapped math=extern
SCALARS launch=loops shapes=dynamic-strides accesses=atomic memory_order=acquire carrier.S=int8x16
SCALARS launch=attributes tensors=buffers temporaries=declared hints=assert parallel=width-1
BLOCKS launch=paired-rows
BLOCKS launch=paired-columns
CONTROL variables=registers calls=methods statements=builders tensors=pointers sync=named
CONTROL variables=registers statements=capitals tensors=handles sync=storage hints=dependent
VARIABLE variables=fragments operators=idioms sync=count parallel=width-2
VARIABLE variables=registers thread=leader sync=and parallel=cyclic
WORKSPACE temporaries=global thread=elect sync=or accesses=readonly parallel=blocked
WORKSPACE thread=leader operators=functions threads=64
WORKSPACE thread=return threads=64
WORKSPACE temporaries=tir thread=groups sync=mbarrier parallel=async threads=128
LOCAL thread=lanes sync=expect temporaries=tir threads=64
LOCAL thread=warps sync=expect statements=python
WORKSPACE sync=split threads=96 tensors=handles types=dtype statements=builders
LOCAL thread=return sync=warp
WARPS warps=masks sync=left
WARPS warps=tir operators=nodes
WARPS warps=match hints=registers
FUNCTIONS math=fast operators=functions
FUNCTIONS math=ieee
TILES vectors=ramps lanes=8 reduce.D=generic
TILES vectors=pairs reduce.D=from-end
TILES vectors=lanes reduce.D=nan
TILES vectors=async lanes=8
BATCHES reduce.R=batch transpose.t=batched
ATOMICS vectors=ramps casts=implicit accesses=copies
WORKSPACE sync=phases
SUMS variables=initialized serial=vectorized
TILES vectors=words front_end=eager carrier.x=bfloat16x8
TILES copy.x=async copy.y=tma copy.w=corner copy.B=tma pads=annotated
TILES copy.x=async-noinc copy.y=width-2 copy.w=evict-first copy.z=sync layout.e=cyclic
TILES copy.x=async-arrive copy.y=cluster copy.w=evict-last layout.e=blocked memory_order=acq_rel
TILES copy.x=cyclic scope.x=shared layout.y=swizzled scope.y=shared layout.w=blocked scope.w=shared
PRODUCT gemm.C=async threads=128
SHORT_PRODUCT gemm.C=groups threads=128
PRODUCT gemm.C=emitter threads=64
SHORT_PRODUCT gemm.C=ptx
SHORT_PRODUCT gemm.C=ptx threads=96
SHORT_PRODUCT gemm.C=ptx threads=128
SHORT_PRODUCT gemm.C=ptx threads=256 operands.C=left
BYTE_PRODUCT gemm.C=ptx
PIPELINE pipeline=staged specialize=off
PIPELINE pipeline=reordered specialize=off
PIPELINE pipeline=annotated specialize=off
PIPELINE pipeline=depths specialize=scheduled threads=128
PIPELINE pipeline=roles threads=64
""".strip().splitlines()
ONLY_WRITTEN = [
    # The emulator has no clusters.
    *(f"WORKSPACE sync={kind} capability=100" for kind in CLUSTER_BARRIERS),
    # TileLang fails on `T.likely`. The others differ from a row above only in a number or a word.
    "SCALARS hints=likely parallel=width-4",
    *(f"TILES memory_order={order}" for order in ("relaxed", "consume", "release", "seq_cst")),
]


def parsed(row):
    kernel, *pairs = row.split()
    options = {key: int(value) if value.isdigit() else value for key, value in (p.split("=") for p in pairs)}
    return getattr(kernels, kernel), options


def style_of(options):
    named = {key: value for key, value in options.items() if "." in key}
    return Style(**{key: value for key, value in options.items() if key not in named}, named=named)


def spellings_in(options):
    return [key for key in options if key.partition(".")[0] in SPELLINGS]


def test_the_rows_have_every_spelling():
    rows = [parsed(row)[1] for row in (*ROWS, *ONLY_WRITTEN)]
    tried = {(key.partition(".")[0], value) for options in rows for key, value in options.items()}
    wanted = {(key, value) for key, values in SPELLINGS.items() for value in values[1:] if key != "carrier"}
    assert wanted - tried == set()


@pytest.mark.parametrize("row", [*ROWS, *ONLY_WRITTEN])
def test_each_spelling_changes_the_text(row):
    case, options = parsed(row)
    text = write(case, style_of(options)).text
    compile(text, row, "exec")
    plainer = {key: write(case, style_of({**options, key: "plain"})).text for key in spellings_in(options)}
    assert [key for key, other in plainer.items() if other == text] == []


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("TILES copy.x=async", "T.async_copy("),
        ("SCALARS launch=attributes front_end=eager", "with T.Kernel("),
        ("SCALARS launch=loops", 'T.launch_thread("threadIdx.x", 32)'),
        ("BATCHES reducer=legacy operators=lets math=ieee", "r[e] = r[e] + "),
        ("TILES copy.x=tma", "T.tma_copy(A[16:32, 0:64], x, barrier=mb)"),
        ("TILES copy.B=tma", "T.tma_store_wait("),
        ("TILES vectors=async lanes=8", "T.ptx_cp_async("),
        ("TILES front_end=eager", "T.copy(r, D[0:16])"),
        ("PIPELINE pipeline=staged", "order=[0, 1], stage=[0, 2]"),
        ("PIPELINE pipeline=reordered", "order=[1, 0], stage=[0, 2]"),
        ("PIPELINE pipeline=roles threads=64", 'T.WSRole("producer", warps_lo=4, warps_hi=5)'),
        ("SCALARS launch=persistent", "for m, r in T.Persistent([3, 2], "),
        ("BLOCKS launch=paired-rows", "T.ClusterKernel(6, 3, cluster_dims=2"),
        ("SCALARS launch=paired-rows", "with T.Kernel(3, 2"),
        ("BATCHES reducer=epoch reduce=batch", "T.finalize_reducer(r, r_1, batch=2)"),
        ("SHORT_PRODUCT gemm.C=ptx threads=64", "T.ptx_mma("),
        ("SHORT_PRODUCT gemm.C=ptx threads=128", "T.ptx_wgmma_ss("),
        ("SHORT_PRODUCT gemm.C=ptx capability=100", "threads=128"),
        ("ATOMICS vectors=ramps", "T.atomic_addx4(A[i * 4:i * 4 + 4], V[i * 4:i * 4 + 4], return_prev=True)"),
        ("BATCHES transpose.t=batched", "T.transpose("),
        ("SUMS variables=initialized", 'T.alloc_var("float64", init=16777217.0)'),
        ("SUMS serial=vectorized", "for k in T.vectorized(4):"),
        # Its trips depend on each other through different elements.
        ("SUMS serial=vectorized", "for j in T.serial(8):"),
    ],
)
def test_a_spelling_is_written_with_its_own_words(row, words):
    case, options = parsed(row)
    assert words in write(case, style_of(options)).text


def test_a_vector_that_is_not_aligned_is_left_to_tilelang():
    def copied(start):
        return written(f"for i in vectorized(4):\n    B[i + {start}] = A[i]", vectors="ramps")

    assert "B[T.ramp(" in copied(4)
    assert "T.vectorized(4)" in copied(1)


def test_a_class_holds_no_name_that_python_would_rename():
    text = write(kernels.CONTROL, Style(calls="methods", accesses="readonly")).text
    assert "T.__ldg(" in text
    assert "class " not in text


def names_in(case, style):
    return frozenset(re.findall(r"T\.(\w+)", write(case, style).text))


def test_only_the_spelling_whose_name_a_release_lacks_is_taken_back():
    style = Style(hints="cache", launch="persistent")
    language = names_in(kernels.SCALARS, style) - {"prefetch_l2"}
    text = write(kernels.SCALARS, replace(style, language=language)).text
    assert text == write(kernels.SCALARS, Style(launch="persistent")).text


def test_a_spelling_is_taken_back_before_the_release_in_which_it_works():
    style = Style(launch="scheduler", shapes="dynamic")
    assert "PersistentTileScheduler" in names_in(kernels.SCALARS, replace(style, release=(0, 1, 15)))
    early = write(kernels.SCALARS, replace(style, release=(0, 1, 12))).text
    assert early == write(kernels.SCALARS, Style(shapes="dynamic")).text


def test_a_function_that_a_release_lacks_is_unsupported():
    language = names_in(kernels.FUNCTIONS, Style()) - {"atan"}
    with pytest.raises(UnsupportedError, match=r"has no `T\.atan`"):
        write(kernels.FUNCTIONS, Style(language=language))


def test_other_back_ends_get_no_spelling_of_cuda():
    style = Style(back_end="hip", capability=0, accesses="words", shapes="dynamic")
    assert write(kernels.SCALARS, style).text == write(kernels.SCALARS, replace(style, accesses="plain")).text


@pytest.mark.tilelang
def test_no_spelling_changes_the_answer(target):
    if Version(target.version).release < (0, 1, 16):
        pytest.skip("older releases get several of these wrong")
    cases = [replace(case, options={"tilelang": options}) for case, options in map(parsed, ROWS)]
    outcomes = zip(ROWS, judge_batch(target, cases, list(map(expect, cases))), strict=True)
    assert {row: str(outcome) for row, outcome in outcomes if outcome.verdict is not Verdict.PASS} == {}
