"""A kernel as the program of one GPU thread, in LLVM's language.

Numba compiles the kernel as it does for the CPU. The entry written here gives each thread its own
row of every per-run array, so the kernel sees a batch of one run.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from qtrail.core.arrays import Array
from qtrail.core.compile import dispatcher

ENTRY = "each_thread"
_WIDEST_LOAD = 16

_TEMPLATE = """
define ptx_kernel void @{entry}(i64 %threads, i64 %last, ptr noalias %raised, {pointers}) {{
  %result = alloca ptr
  %exception = alloca ptr
  {allocate}
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %width = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %place = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %before = mul i32 %block, %width
  %short = add i32 %before, %place
  %thread = zext i32 %short to i64
  %needed = icmp ult i64 %thread, %threads
  br i1 %needed, label %work, label %done
work:
  {fetch}
  %status = call i32 @"{kernel}"(ptr %result, ptr %exception, {passed}, i64 %last)
  {store}
  %failed = icmp sgt i32 %status, 0
  br i1 %failed, label %report, label %done
report:
  store i8 1, ptr %raised
  br label %done
done:
  ret void
}}
declare i32 @"{kernel}"(ptr, ptr, {types}, i64)
"""


class ThreadProgram(NamedTuple):
    """`entry` takes the threads, the kernel's last argument, a flag for errors, and the arrays."""

    kernel: bytes  # As bitcode.
    entry: str


def arrays_in(arguments: tuple[Any, ...]) -> list[Array]:
    """The arrays among a kernel's arguments, in the order in which the entry takes them."""
    return [leaf for leaf in _leaves(arguments) if isinstance(leaf, np.ndarray)]


def thread_program(
    kernel: Callable[..., None], arguments: tuple[Any, ...], per_run: Sequence[Array]
) -> ThreadProgram:
    """For a kernel that takes `arguments` and then one integer, which each launch chooses.

    The integers in `arguments` and the shape of one run's arrays become constants.
    """
    import numba

    own = [any(leaf is each for each in per_run) for leaf in _leaves(arguments)]
    arguments = _as_on_card(arguments, iter(own))
    compiled = dispatcher(kernel)
    signature = tuple(map(numba.typeof, (*arguments, 0)))
    compiled.compile(signature)
    result = compiled.overloads[signature]

    pointers, allocate, fetch, store, passed = [], [], [], [], []
    for at, leaf in enumerate(_leaves(arguments)):
        if isinstance(leaf, int):
            passed.append(f"i64 {leaf}")
            continue
        data, align = f"%all{at}", _WIDEST_LOAD
        if own[at]:
            size, data, align = leaf.nbytes, f"%row{at}", math.gcd(leaf.nbytes, _WIDEST_LOAD)
            fetch.append(f"{data} = getelementptr [{size} x i8], ptr %all{at}, i64 %thread")
            if leaf.ndim == 1:  # A private copy of a run's record lives in registers.
                row, data = (f"ptr align {align} %{name}{at}" for name in ("row", "own"))
                allocate.append(f"%own{at} = alloca [{size} x i8], align {_WIDEST_LOAD}")
                copy = f"call void @llvm.memcpy.p0.p0.i64({{}}, {{}}, i64 {size}, i1 false)"
                fetch.append(copy.format(data, row))
                store.append(copy.format(row, data))
                data = f"%own{at}"
        pointers.append(f"ptr noalias align {align} %all{at}")
        # How Numba passes an array: two owners, the count, the item's size, data, shape, strides.
        passed += ["ptr null", "ptr null", f"i64 {leaf.size}", f"i64 {leaf.itemsize}"]
        passed += [f"ptr {data}", *(f"i64 {number}" for number in (*leaf.shape, *leaf.strides))]
    entry = _TEMPLATE.format(
        entry=ENTRY,
        kernel=result.fndesc.mangled_name,
        pointers=", ".join(pointers),
        allocate="\n  ".join(allocate),
        fetch="\n  ".join(fetch),
        store="\n  ".join(store),
        passed=", ".join(passed),
        types=", ".join(each.split()[0] for each in passed),
    )
    # Unlike `inspect_llvm`, this works for a kernel from the disk cache too.
    return ThreadProgram(result.library._get_module_for_linking().as_bitcode(), entry)


def _as_on_card(value: Any, own: Iterator[bool]) -> Any:
    """Arguments as one thread sees them: plain integers, and contiguous arrays of one run."""
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_as_on_card(item, own) for item in value])
    rows = slice(1 if next(own) else None)
    is_array = isinstance(value, np.ndarray)
    return np.ascontiguousarray(value[rows]) if is_array else operator.index(value)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value
