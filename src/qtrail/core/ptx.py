"""A thread's program as PTX, which NVIDIA's driver turns into machine code for its own card."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from qtrail.core.errors import QtrailError
from qtrail.core.extras import require_extra
from qtrail.core.threads import ENTRY, ThreadProgram

OLDEST_ARCHITECTURE = 70  # Volta, of 2017. Every later card runs its PTX.
_TRIPLE = "nvptx64-nvidia-cuda"
# What a CPU takes from its C library. Its optimiser may have put several calls into a vector.
_MATHS = re.compile(r"(?:llvm\.)?(sqrt|exp|exp2|log|sin|cos)(?:\.(?:v(\d+))?f64)?")


@lru_cache(32)
def to_ptx(program: ThreadProgram) -> str:
    from llvmlite import binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(
        cpu=f"sm_{OLDEST_ARCHITECTURE}", opt=3
    )
    context = llvm.create_context()  # Numba may be compiling in the shared one.

    def retargeted(module: Any) -> Any:
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        return module

    kernel = llvm.parse_bitcode(program.kernel, context)
    if "vscale" in str(kernel):
        raise QtrailError(
            "Numba compiled the loop with Arm's scalable vectors, which no GPU has. "
            "Set NUMBA_CPU_NAME=generic."
        )
    module = retargeted(llvm.parse_assembly(program.entry, context))
    module.link_in(retargeted(kernel))
    if maths := _library_calls(module):
        module.link_in(retargeted(llvm.parse_assembly(maths, context)))
        module.link_in(retargeted(llvm.parse_bitcode(_libdevice(), context)))
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name != ENTRY and not symbol.is_declaration:
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return str(machine.emit_assembly(module))


def _library_calls(module: Any) -> str:
    """Point the module's maths at functions that call libdevice's, and return their source."""
    source, used = [], set()
    for function in module.functions:
        if found := _MATHS.fullmatch(function.name):
            used.add(found[1])
            function.name = f"libdevice.{function.name}"
            source.append(_one_at_a_time(function.name, f"@__nv_{found[1]}", int(found[2] or 0)))
    return "\n".join([*source, *(f"declare double @__nv_{name}(double)" for name in sorted(used))])


def _one_at_a_time(name: str, scalar: str, width: int) -> str:
    kind = f"<{width} x double>" if width else "double"
    body = [] if width else [f"%filled0 = call double {scalar}(double %given)"]
    for at in range(width):
        earlier = f"%filled{at}" if at else "poison"
        body += [
            f"%in{at} = extractelement {kind} %given, i32 {at}",
            f"%out{at} = call double {scalar}(double %in{at})",
            f"%filled{at + 1} = insertelement {kind} {earlier}, double %out{at}, i32 {at}",
        ]
    lines = f"define {kind} @{name}({kind} %given) {{", *body, f"ret {kind} %filled{width}", "}"
    return "\n".join(lines)


def _libdevice() -> bytes:
    finder = require_extra("cuda.pathfinder", "gpu", "Compiling for a GPU")
    try:
        return Path(finder.find_bitcode_lib("device")).read_bytes()
    except finder.BitcodeLibNotFoundError:
        raise QtrailError(
            "Compiling for a GPU needs NVIDIA's maths library, libdevice. In a clone of qtrail: "
            'pip install ".[gpu]"'
        ) from None
