"""numba's compiler without the work that it would do twice, or that plain loops do not need.

The overridden steps are private to numba. If it renames one, compiling takes longer and nothing
else changes.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import cgutils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_NEEDLESS_PASSES = {"inline_closure_likes", "inline_inlinables", "inline_overloads"}


class _OptimisedOnce(JITCodeLibrary):
    """Code that is optimised as a whole, without a round for each function first."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout


class _Unoptimised(_OptimisedOnce):
    """Code that is left for its callers to optimise and assemble."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LoopCompiler(Compiler):
    """A `pipeline_class` for functions of numbers and loops, with no closures."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        if state.library is None:
            state.library = _OptimisedOnce(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        pipelines: list[Any] = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [p for p in pipeline.passes if p[0].name() not in _NEEDLESS_PASSES]
        return pipelines


def compile_into_callers(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(**options)` for a function that only compiled code calls.

    njit would optimise and assemble it alone, and then again as a part of each caller.
    """

    @cache
    def lowered(arguments: tuple[types.Type, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(Flags(), options)
        flags.no_compile = flags.no_cpython_wrapper = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__name__)
        return LoopCompiler(typing, target, library, arguments, None, flags, {}).compile_extra(
            function
        )

    @intrinsic
    def call(_: Any, *arguments: types.Type) -> Any:
        callee = lowered(arguments)

        def emit(context: Any, builder: Any, _: Any, packed: Any) -> Any:
            context.add_linking_libs([callee.library])
            values = cgutils.unpack_tuple(builder, packed[0])
            return context.call_internal(builder, callee.fndesc, callee.signature, values)

        return callee.signature.return_type(types.StarArgTuple.from_types(arguments)), emit

    return call
