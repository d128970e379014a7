"""Rewrite the statements of a Triton function as Gluon's.

They are taken from the last to the first, so that a variable is made in the layout that its use wants.
"""

import ast
import copy
import math
import re
from collections.abc import Mapping, Sequence

from tilefuzz.ir.expressions import Shape
from tilefuzz.targets.gluon import amd, layouts, shared
from tilefuzz.targets.gluon.functions import Function
from tilefuzz.targets.gluon.layouts import AUTO, COALESCED, Layout
from tilefuzz.targets.gluon.policies import policy_keyword
from tilefuzz.targets.gluon.shapes import Shapes, assigned_names, called, callee
from tilefuzz.targets.gluon.style import GluonStyle
from tilefuzz.targets.gluon.tensors import Owner, TensorWriter, parsed
from tilefuzz.targets.gluon.variants import Variant

# A copy takes these of a load's keywords. `cp.async` has `.cg` only for 16 bytes, and no `.cv` (PTX ISA).
_COPY_KEYWORDS = ("eviction_policy", "volatile")


def add_layouts(
    defined: Mapping[str, ast.FunctionDef],
    style: GluonStyle,
    functions: Mapping[str, Function],
    owners: Mapping[str, Owner],
) -> None:
    """Give a layout to each tensor in the `defined` functions, which may call `functions`."""
    writer = _StatementWriter(style, Shapes(defined, functions), functions, owners)
    defined["kernel"].body = writer.body(defined["kernel"].body)


def _statement(template: str, *nodes: ast.expr) -> ast.stmt:
    return ast.Expr(parsed(template, *nodes))


def _assignment(name: str, value: ast.expr) -> ast.stmt:
    return ast.Assign([ast.Name(name)], value, lineno=0)


class _StatementWriter(TensorWriter):
    def body(self, body: Sequence[ast.stmt]) -> list[ast.stmt]:
        rewritten = [self._rewritten(stmt) for stmt in reversed(body)]
        return [stmt for group in reversed(rewritten) for stmt in group]

    def _rewritten(self, stmt: ast.stmt) -> list[ast.stmt]:
        self.owner = Owner()
        if function := callee(stmt, self.shapes.defined):
            function.body = self.body(function.body)
            return [stmt]
        match stmt:
            case ast.Assign([ast.Tuple()], value):
                # The two results of `broadcast` meet in one operation, so one layout is wanted of both.
                layout = self.layout_of(assigned_names(stmt)[0], self.shapes[value])
                return [ast.Assign(stmt.targets, self.expr(value, layout), lineno=0)]
            case ast.Assign([ast.Name(name)], value):
                self.owner = self.owners.get(name, Owner())
                if self.shapes[value] and self.is_shared(name):
                    return self._kept_in_shared(name, value, is_new=stmt in self.shapes.declarations)
                shape = self.shapes[value]
                return [
                    _assignment(name, self._computed(value, self.layout_of(name, shape) if shape else None))
                ]
            case ast.Expr(ast.Call(_, [pointer, *_]) as access):
                self.owner = self.owners.get(self._base(pointer), Owner())
                return [ast.Expr(self._computed(access, None))]
            case ast.For():
                return [self._loop(stmt)]
            case ast.If() | ast.While():
                new = copy.copy(stmt)
                new.orelse, new.body, new.test = (
                    self.body(stmt.orelse),
                    self.body(stmt.body),
                    self.expr(stmt.test),
                )
                return [new]
        return [stmt]

    def _base(self, pointers: ast.expr) -> str:
        """Name the buffer that some pointers are made from. Those that a loop carries name none."""
        names = re.findall(r"\w+", ast.unparse(pointers))
        return next((name for name in names if self.owners.get(name, Owner()).is_buffer), "")

    def _computed(self, value: ast.expr, layout: Layout | None) -> ast.expr:
        """Rewrite a statement's whole expression. Its owner may leave the layouts in it to the compiler."""
        shape, kind = self.shapes[value], self.style.of("layout", self.owner.name)
        if not shape:
            return self._spelled(self.expr(value), value)
        # The pass `infer-coalesced-encodings` says that it takes no clusters.
        if kind == "coalesced" and called(value) in ("load", "store") and self.style.machine.ctas == 1:
            access = self._with_policy(self.expr(value, COALESCED))
            return parsed(f"gl.convert_layout({{}}, {layout})", access) if layout else access
        if kind == "auto" and layout:
            return parsed(f"gl.set_auto_layout({{}}, {layout})", self.expr(value, AUTO))
        if not layout and self.has_own_layout(self.owner):
            layout = self.drawn(self.owner, shape)
        return self._spelled(self.expr(value, layout), value)

    def _kept_in_shared(self, name: str, value: ast.expr, is_new: bool) -> list[ast.stmt]:
        """Assign to a variable that lies in shared memory. The compiler places the barriers for that."""
        shape = self.shapes[value]
        layout = self.layout_of(name, shape) if self.has_own_layout(self.owner) else self.natural(value)
        declaration = [_assignment(name, parsed(self._storage(shape)))] if is_new else []
        if self.owner.is_copied and isinstance(value, ast.Call) and called(value) == "load":
            if self.style.machine.has_copies:
                return [*declaration, *self._copy(name, value, layout)]
            if math.prod(self.shapes[value.args[0]]) == math.prod(shape) >= self.style.machine.lanes:
                return self._direct_load(name, value)
        return [*declaration, _statement(f"{name}.store({{}})", self._computed(value, layout))]

    def _storage(self, shape: Shape) -> str:
        owner, kind = self.owner, str(self.style.of("shared", self.owner.name))
        assert owner.dtype
        variant = self.style.variant_of(owner.name, "shared")
        return shared.storage(kind if kind in shared.KINDS else "swizzled", shape, owner.dtype, variant)

    def _copy(self, name: str, load: ast.Call, layout: Layout) -> list[ast.stmt]:
        """Load as in the tutorial `03-async-copy.py`. A copy does not say what its disabled lanes hold."""
        shape = self.shapes[load]
        given = {"pointer": load.args[0]} | {str(each.arg): each.value for each in load.keywords}
        own = {key: self.operand(node, shape, layout) for key, node in given.items()}
        caching = "".join(f", {key}={ast.unparse(own[key])}" for key in _COPY_KEYWORDS if key in own)
        policy = caching or policy_keyword(self.style, self.owner.name, "copy")
        pointer, masks = own["pointer"], [own["mask"]] if "mask" in own else []
        if self.shapes[load.args[0]] != shape and not masks:
            pointer = parsed(f"{{}}.broadcast_to({shape})", pointer)
        copied = [
            _statement(
                f"ampere.async_copy.async_load({name}, {{}}{', mask={}' * len(masks)}{policy})",
                pointer,
                *masks,
            ),
            *ast.parse(self._wait(name)).body,
        ]
        if "other" in own:
            filled = f"{name}.store(gl.where({{}}, {name}.load({layout}), {{}}))"
            copied.append(_statement(filled, own["mask"], own["other"]))
        return copied

    def _direct_load(self, name: str, load: ast.Call) -> list[ast.stmt]:
        """Copy on CDNA 4, where a warp has to write one run of words (language/amd/cdna4/async_copy.py)."""
        shape, plain, module = self.shapes[load], Variant(0), "gl.amd.cdna4.async_copy"
        assert self.owner.dtype
        layout = layouts.blocked(shape, self.style.machine, plain)
        pointers = self.operand(load.args[0], shape, layout)
        masking = "".join(
            f", {each.arg}={ast.unparse(self.operand(each.value, shape, layout))}"
            for each in load.keywords
            if each.arg in ("mask", "other")
        )
        if base := self._base_for_offsets(load):
            start = f"buffer_load_to_shared({name}, {base}, {amd.offsets(pointers, base)}{masking})"
        else:
            start = f"global_load_to_shared({name}, {ast.unparse(pointers)}{masking})"
        lines = [f"{name} = {shared.storage('swizzled', shape, self.owner.dtype, plain)}"]
        lines += [f"{module}.{step}" for step in (start, "commit_group()", "wait_group(0)")]
        return ast.parse("\n".join(lines)).body

    def _wait(self, name: str) -> str:
        """Wait for a copy's group, or on an mbarrier as Gluon's own `test_async_copy_mbarrier` does."""
        if self.style.variant_of(self.owner.name, "wait").pick((True, True, False)):
            return "ampere.async_copy.commit_group(); ampere.async_copy.wait_group(0)"
        steps = ["mbarrier.init({}, count=1)", "async_copy.mbarrier_arrive({})", "mbarrier.arrive({})"]
        # Without `deps`, a tile that nothing reads shares its memory with the mbarrier.
        steps += [f"mbarrier.wait({{}}, 0, deps=[{name}])", "mbarrier.invalidate({})"]
        lines = ["{} = ampere.mbarrier.allocate_mbarrier()", *(f"ampere.{step}" for step in steps)]
        return "\n".join(line.format(f"{name}_arrived") for line in lines)

    def _spelled(self, access: ast.expr, value: ast.expr) -> ast.expr:
        """Give an access the cache policy or the instructions that its buffer asks for. It was `value`."""
        kind = called(access)
        is_access = kind in ("load", "store") or kind.startswith("atomic_")
        if not (is_access and isinstance(access, ast.Call) and isinstance(value, ast.Call)):
            return access
        if (base := self._base_for_offsets(value)) and (dtype := self.owners[base].dtype):
            text = amd.buffer_access(access, base, dtype, self.style.machine.cdna)
            return ast.parse(text, mode="eval").body if text else access
        return self._with_policy(access) if kind in ("load", "store") else access

    def _base_for_offsets(self, access: ast.Call) -> str:
        """Name the pointer of a buffer that wants `buffer_ops`, if the access has an offset for each lane."""
        base, shape = self._base(access.args[0]), self.shapes[access]
        is_wanted = self.style.machine.cdna and base and self.style.of("buffer_ops", self.owners[base].name)
        return base if is_wanted and shape and shape == self.shapes[access.args[0]] else ""

    def _with_policy(self, access: ast.expr) -> ast.expr:
        """Give a load or a store its buffer's cache policy, unless it says how to cache in another way."""
        assert isinstance(access, ast.Call)
        if any(each.arg not in ("mask", "other") for each in access.keywords):
            return access
        policy = policy_keyword(self.style, self.owner.name, "load" if called(access) == "load" else "store")
        return ast.parse(f"{ast.unparse(access).removesuffix(')')}{policy})", mode="eval").body

    def _loop(self, loop: ast.For) -> ast.stmt:
        """Gluon has no `tl.range`, and none of the passes that its keywords speak to."""
        assert isinstance(loop.iter, ast.Call)
        new, function = copy.copy(loop), ast.Name("range") if called(loop.iter) == "range" else loop.iter.func
        new.iter, new.body = ast.Call(function, [*map(self.expr, loop.iter.args)], []), self.body(loop.body)
        if self.style.machine.cdna and called(loop.iter) != "static_range":
            name = self.owners.get(ast.unparse(loop.target), Owner()).name
            schedule = str(self.style.of("schedule", name))
            new.body = amd.scheduled(new.body, schedule, self.style.variant_of(name, "schedule"))
        return new
