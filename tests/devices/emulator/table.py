"""Read the table of instructions, and run its rows on a device."""

import re
from pathlib import Path

import numpy as np

from tests.devices.kernels import job
from tilefuzz.devices.device import Module

TABLE = Path(__file__).with_name("instructions.txt").read_text()
SECTIONS = {
    heading: re.findall(r"^[a-z].*", text, re.MULTILINE)
    for heading, text in re.findall(r"^\[(.*)\]$([^\[]*)", TABLE, re.MULTILINE)
}
ROWS = re.findall(r"^[a-z].*", TABLE, re.MULTILINE)
OPCODES = sorted({row.split()[0] for row in ROWS})
VALUE = re.compile(r"(?<![#\w-])(?:[TF]|[0-9a-f]{2,16})\b")


def operands_of(row):
    """The registers of a row, and how many of the first are results."""
    operands = row.split(" ", 1)[1]
    return VALUE.findall(operands), len(VALUE.findall(re.match(r"\{.*?\}|[^,]*", operands)[0]))


def bits_of(row):
    return [int(value == "T") if value in "TF" else int(value, 16) for value in operands_of(row)[0]]


def form_of(row):
    """The row with every register zero, which is the same for all rows that run one instruction."""
    opcode, operands = row.split(" ", 1)
    return f"{opcode} {VALUE.sub(lambda value: 'F' if value[0] in 'TF' else '0' * len(value[0]), operands)}"


BLACKWELL_FORMS = set(map(form_of, SECTIONS["not recorded, sm_100a"]))


def target_of(row):
    return "sm_100a" if form_of(row) in BLACKWELL_FORMS else "sm_90"


def card_runs(capability, row):
    """Code for an `a` target runs on that card alone."""
    return capability == 100 if target_of(row) == "sm_100a" else capability >= 90


def program(row):
    """In this kernel, each thread loads the sources from its own line of A, and stores the results there."""
    opcode, operands = row.split(" ", 1)
    values, results = operands_of(row)
    names = iter(range(len(values)))
    before, after = [], []
    for i, value in enumerate(values):
        kind = "pred" if value in "TF" else f"b{4 * len(value)}"
        before.append(f".reg .{kind} v{i};")
        slot = f"[a+{8 * i}]"
        if i >= results and kind == "pred":
            before.append(f"ld.global.b32 flag, {slot}; setp.ne.b32 v{i}, flag, 0;")
        elif i >= results:
            before.append(f"ld.global.{kind} v{i}, {slot};")
        elif kind == "pred":
            after.append(f"selp.b32 flag, 1, 0, v{i}; st.global.b32 {slot}, flag;")
        else:
            after.append(f"st.global.{kind} {slot}, v{i};")
    return Module(f""".version 9.0\n.target {target_of(row)}\n.address_size 64
        .visible .entry k(.param .u64 A) {{
        .reg .b64 a; .reg .b32 flag; ld.param.u64 a, [A];
        mov.u32 flag, %tid.x; mad.wide.u32 a, flag, {8 * len(values)}, a;
        {" ".join(before)}
        {opcode} {VALUE.sub(lambda _: f"v{next(names)}", operands).replace("#", "")};
        {" ".join(after)}
        ret; }}""")


def answers(device, row, lines):
    """`lines` has a value for each register of the row. The results in each are replaced by the device's."""
    given = np.array(lines, np.uint64)
    given[:, : operands_of(row)[1]] = 0
    run = {"A": given.ravel()}
    (seen,) = device.run(program(row), [job(run, run, threads=len(given))])
    assert [observation.fault for observation in seen] == [None, None]
    assert np.array_equal(seen[0].buffers["A"], seen[1].buffers["A"])
    return seen[0].buffers["A"].reshape(given.shape)
