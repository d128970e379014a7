"""Each spelling changes what is written, and none changes the answer."""

from dataclasses import replace

import pytest

from tests.targets.tilelang import kernels
from tilefuzz.harness.checking.judge import judge_batch
from tilefuzz.ir.outcomes import Verdict
from tilefuzz.oracles.expected import expect
from tilefuzz.targets.tilelang.choices import SPELLINGS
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
TILES vectors=ramps lanes=8 reduce.D=generic memory_order=relaxed
TILES vectors=pairs reduce.D=from-end
TILES vectors=lanes reduce.D=nan
TILES vectors=words front_end=eager carrier.x=bfloat16x8
TILES copy.x=async copy.y=tma copy.w=corner copy.B=tma pads=annotated
TILES copy.x=async sync=mbarrier copy.y=width-2 copy.w=evict-first copy.z=sync layout.e=cyclic
TILES copy.x=async sync=expect copy.y=cluster copy.w=evict-last layout.e=blocked memory_order=acq_rel
TILES copy.x=cyclic scope.x=shared layout.y=swizzled scope.y=shared layout.w=blocked scope.w=shared
PRODUCT gemm.C=async threads=128
PRODUCT gemm.C=groups threads=128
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
# TileLang fails on the first. The others differ from a row above only in a number or a word.
ONLY_WRITTEN = [
    "SCALARS hints=likely parallel=width-4",
    *(f"TILES memory_order={order}" for order in ("consume", "release", "seq_cst")),
]


def parsed(row):
    kernel, *pairs = row.split()
    options = {key: int(value) if value.isdigit() else value for key, value in (p.split("=") for p in pairs)}
    return getattr(kernels, kernel), options


def style_of(options, **more):
    named = {key: value for key, value in options.items() if "." in key}
    return Style(**{key: value for key, value in options.items() if key not in named}, named=named, **more)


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
    without = (
        key for key in spellings_in(options) if write(case, style_of({**options, key: "plain"})).text == text
    )
    assert list(without) == []


@pytest.mark.tilelang
def test_no_spelling_changes_the_answer(target):
    cases = [replace(case, options={"tilelang": options}) for case, options in map(parsed, ROWS)]
    outcomes = dict(zip(ROWS, judge_batch(target, cases, list(map(expect, cases))), strict=True))
    assert {
        row: str(outcome) for row, outcome in outcomes.items() if outcome.verdict is not Verdict.PASS
    } == {}
