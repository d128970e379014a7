"""Gluon, which enters Triton's CUDA backend after the passes that choose layouts."""

from dataclasses import replace
from typing import ClassVar

from tilefuzz.ir.case import Case, OptionValue
from tilefuzz.targets.gluon.options import OPTIONS, gluon_options, suits_clusters
from tilefuzz.targets.gluon.script import write
from tilefuzz.targets.gluon.style import LACKING_IDIOMS, GluonStyle, Machine
from tilefuzz.targets.target import option_key
from tilefuzz.targets.triton.cures import Change
from tilefuzz.targets.triton.options import Drawn
from tilefuzz.targets.triton.target import TritonTarget
from tilefuzz.targets.triton.writer import Script

# The options that each of Gluon's own cures takes from a case.
CURED_OPTIONS = {
    "multibuffer": ("multibuffer",),
    "copies": ("async_copy", "workers"),
    **{key: (key,) for key in ("cache_policy", "packed", "inline_asm")},
    "shared": ("shared", "async_copy"),
    "product": ("product",),
    "layouts": ("layout", "variant"),
}
_CDNA = {"gfx942": 3, "gfx950": 4}


class GluonTarget(TritonTarget):
    name = "gluon"
    # Gluon is experimental, and renames things from release to release.
    compiler = replace(TritonTarget.compiler, oldest="3.9", install='pip install ".[gluon]"')
    drawn_options: ClassVar[Drawn] = OPTIONS
    cures = (*CURED_OPTIONS, *TritonTarget.cures)

    @classmethod
    def options_for(cls, case: Case) -> Drawn:
        return gluon_options(case)

    def launch_options(self, case: Case) -> dict[str, OptionValue]:
        options = super().launch_options(case)
        if not suits_clusters(case.kernel):
            options.pop("num_ctas", None)
        return options

    def style(self, case: Case) -> GluonStyle:
        backend, ctas = self.backend(case), int(self.launch_options(case).get("num_ctas", 1))
        lanes, cdna = backend.gpu_target[-1], _CDNA.get(backend.arch, 0)
        machine = Machine(self.warps(case), lanes, backend.capability, cdna, ctas)
        own, lacking = case.options.get(self.name, {}), LACKING_IDIOMS | backend.lacking_idioms
        if ctas > 1:
            # A histogram counts within one block.
            lacking |= {("histogram", True)}
        return self.styled(case, GluonStyle(by_name=own, lacking=lacking, machine=machine))

    def script(self, case: Case) -> Script:
        return write(case, self.style(case))

    def change_for(self, case: Case, cure: str) -> Change:
        if cure not in CURED_OPTIONS:
            return super().change_for(case, cure)
        own = case.options.get(self.name, {})
        kept = {key: value for key, value in own.items() if option_key(key) not in CURED_OPTIONS[cure]}
        return Change(kept | {"product": "fma"} if cure == "product" else kept)
