"""numba's compiler, without the work that our kernels gain nothing from. A first run waits for all of it.

numba optimises each function together with all that it calls, and makes machine code for each, so the
innermost loop would be optimised once for every caller above it. Here that is done once, in the kernel.
"""

import hashlib
import sys
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import codegen, compiler

from treerules.util.allocation import bulk_allocation

# These serve closures and arithmetic on whole arrays, which a kernel must therefore do without.
_SKIPPED_PASSES = {"inline_closure_likes", "nopython_rewrites"}


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Only shrink the new code, since it is copied into each caller."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class _KernelLibrary(_Library):
    unrolls = False

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_unrolling = self.unrolls
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _UnrolledLibrary(_KernelLibrary):
    unrolls = True


class _StepLibrary(_Library):
    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        """A kernel links in its own copy of a step, so the step itself needs no machine code."""
        self._finalized = True
        self._get_module_for_linking()  # makes the copy that kernels take
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_final_module()


class KernelCompiler(compiler.Compiler):
    library: type[_Library] = _KernelLibrary

    @bulk_allocation()
    def compile_extra(self, func: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [each for each in pipeline.passes if each[0].name() not in _SKIPPED_PASSES]
        pipeline.finalize()
        return [pipeline]


class StepCompiler(KernelCompiler):
    library = _StepLibrary


class UnrollingCompiler(KernelCompiler):
    library = _UnrolledLibrary


def tune_cache(disk_cache: Any, module: str) -> None:
    """Make the cache of a kernel in that module load quickly, and expire when any of its steps changes."""
    # `load_overload` imports what only compiling needs, which doubles a small job.
    disk_cache.load_overload = disk_cache._load_overload
    # numba watches only the kernel's own file, and an upgrade leaves the old cache in place.
    disk_cache._cache_file._version += _source_digest(module)


@cache
def _source_digest(module: str) -> str:
    """Of a module, and of those in its package whose functions and classes it uses, however indirectly."""
    names, digest = [module], hashlib.sha256()
    for name in names:
        source: Any = sys.modules[name]
        digest.update(source.__loader__.get_data(source.__file__))
        used = {str(getattr(value, "__module__", "")) for value in vars(source).values()}
        names += sorted(other for other in used - {*names} if other.rpartition(".")[0] == source.__package__)
    return digest.hexdigest()
