"""Compiling a kernel and all that it calls as one program.

Numba optimises every function and makes machine code of it, then does both again inside each of
its callers, at every remove. Here a callee is only translated, and the kernel that Python calls
is optimised once with all of its callees linked in.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, config, registry

_PYTHON_WRAPPER = "_ZN7cpython"  # how the name of one begins


class _Library(codegen.JITCodeLibrary):
    """Code that is left for linking, unless Python can call it."""

    is_callee = True
    _shared_module: Any

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith(_PYTHON_WRAPPER):  # it is long, and runs once a call
                self.is_callee = False
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only tidy them, as they are optimised after linking."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes = llvm.create_new_function_pass_manager()
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.add_dead_code_elimination_pass()
                passes.add_refprune_pass()
                passes.run(function, self._codegen._pass_builder())

    def _get_module_for_linking(self) -> Any:
        """A callee has no other use, so needs no copy."""
        if self.is_callee and self._shared_module is None:
            self._shared_module = self._final_module
            for function in self._final_module.functions:
                if not function.is_declaration and function.linkage == llvm.Linkage.external:
                    function.linkage = "linkonce_odr"
        return super()._get_module_for_linking()

    def _optimize_final_module(self) -> None:
        """Numba's two rounds, without unrolling loops, which makes much code and no speed."""
        if self.is_callee:
            return
        passes, builder = self._codegen._module_pass_manager(opt=0, cost="cheap")
        passes.run(self._final_module, builder)
        tuning = llvm.create_pipeline_tuning_options(int(config.OPT))
        tuning.loop_vectorization = bool(config.LOOP_VECTORIZE)
        tuning.slp_vectorization, tuning.loop_unrolling = bool(config.SLP_VECTORIZE), False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self.is_callee:
            self._finalize_dynamic_globals()
            self._finalized = True
        else:
            super()._finalize_final_module()

    @property
    def codegen(self) -> Any:
        # A callee has no address at which Numba could note its Python environment.
        return SimpleNamespace(set_env=lambda *_: None) if self.is_callee else self._codegen


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = _Library(generator, function.__qualname__)
        self.state.library.is_callee = False
        self.state.library.enable_object_caching()
        # Callees get our kind of library too. Numba's lock is held, so no other code is compiled.
        usual, generator._library_class = generator._library_class, _Library
        try:
            return super().compile_extra(function)
        finally:
            generator._library_class = usual


class Kernel(registry.CPUDispatcher):
    """A compiled function. Other kernels call a twin of it that has no wrapper for Python."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        options = {**options, "nopython": True, "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options, pipeline_class=_Compiler)
        self._callee: Any = None

    def get_call_template(self, args: Any, keywords: Any) -> Any:
        if self._callee is None:
            options = {**self.targetoptions, "no_cpython_wrapper": True}
            self._callee = registry.CPUDispatcher(self.py_func, targetoptions=options)
        return self._callee.get_call_template(args, keywords)

    def get_overload(self, signature: Any) -> Any:
        return self._callee.get_overload(signature)
