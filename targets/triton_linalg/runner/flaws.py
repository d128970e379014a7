"""Tell a broken result of a Triton-to-linalg tool from one that MLIR lacks the means to lower.

Exported scripts hold this text.
"""

import re
import subprocess

ENTRY = "func.func @kernel("
# A call of NVIDIA's libdevice is none of the tool's business.
LEFTOVER = re.compile(
    r'(?m)^ *(?:%.*? = )?"?(?:builtin\.)?(tt\.(?!extern_elementwise)\w+|unrealized_conversion_cast)\b'
)


def complaint_of(program: str, text: str) -> str:
    """Say why a program that is run with no passes rejects this module, if it does."""
    done = subprocess.run([program], input=text, capture_output=True, errors="replace", check=False)
    said = re.search(r"error: (.*)", done.stderr)
    return (said[1] if said else f"exit status {done.returncode}") if done.returncode else ""


def flaw_of(linalg: str, tool: str, upstream: str, mlir_opt: str) -> str:
    """Say what is wrong with the tool's result, if anything. `upstream` is that result as MLIR gets it."""
    if leftover := LEFTOVER.search(linalg):
        return f"the result still has {leftover[1]}"
    if ENTRY not in linalg:
        return "the result has no kernel"
    complaint = complaint_of(mlir_opt, upstream)
    if re.match(r"'[\w.]+' op ", complaint):
        return f"MLIR's verifier rejects the result: {complaint}"
    # This MLIR may lack the tool's dialects, and a tool may print another syntax than it reads.
    # Nor need a tool load for reading each dialect that its passes make.
    is_foreign = re.search(r"^Dialect `\w+' not found|with unregistered dialect", complaint)
    if complaint and not is_foreign and complaint_of(tool, linalg) and complaint_of(tool, upstream):
        return f"neither MLIR nor the tool can read the result: {complaint}"
    return ""
