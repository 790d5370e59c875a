"""Solving one policy's equations, a component at a time, to the precision of each value."""

import math

import numpy as np

from qtrail.core.arrays import Floats, Ints, offsets_of, ragged_ranges
from qtrail.core.compile import kernel, subroutine
from qtrail.solvers.equations import Equations, magnitude, right_side
from qtrail.solvers.graph import Components

_MOST_DENSE = 256  # Larger components are iterated.
_SETTLED = 1e-15
_MOST_SWEEPS = 4000
_TERMS_PER_CALL = 20_000_000  # Keeps Ctrl-C quick.


def solve_linear(system: Equations, components: Components) -> Floats:
    """The values of the components' states. Every component must leak or lead to another."""
    values = np.zeros(len(system.reward))
    sizes = np.diff(components.offsets)
    side = min(int(sizes.max(initial=1)), _MOST_DENSE)
    matrix, position = np.empty((side, side + 2)), np.full(len(values), -1, np.int64)
    done = 0
    while (done := _solve_small(system, components, done, values, matrix, position)) < len(sizes):
        members = components.members[components.offsets[done] : components.offsets[done + 1]]
        values[members] = _solve_large(_restrict(system, members, values, position))
        done += 1
    return values


@kernel
def _solve_small(
    system: Equations,
    components: Components,
    first: int,
    values: Floats,
    matrix: Floats,
    position: Ints,
) -> int:
    """Solve components from `first` on, and return the first that is too large for `matrix`."""
    for index in range(first, len(components.offsets) - 1):
        members = components.members[components.offsets[index] : components.offsets[index + 1]]
        if len(members) == 1:
            values[members[0]] = right_side(system, members[0], values)
        elif len(members) <= len(matrix):
            _eliminate(system, members, values, matrix, position)
        else:
            return index
    return len(components.offsets) - 1


@subroutine
def _eliminate(
    system: Equations, members: Ints, values: Floats, matrix: Floats, position: Ints
) -> None:
    """Gaussian elimination that never subtracts (Grassmann, Taksar and Heyman).

    It stays exact even when an episode takes 10^20 steps to end.
    """
    size = len(members)
    leak, reward = size, size + 1  # The two last columns.
    for row in range(size):
        position[members[row]] = row
    for row in range(size):
        state = members[row]
        for column in range(size):
            matrix[row, column] = 0.0
        matrix[row, leak] = system.leak[state]
        matrix[row, reward] = right_side(system, state, values)  # The members are still 0.
        for term in range(system.offsets[state], system.offsets[state + 1]):
            column = position[system.successor[term]]
            matrix[row, leak if column < 0 else column] += system.weight[term]
    for pivot in range(size):
        outflow = 0.0
        for column in range(pivot + 1, reward):
            outflow += matrix[pivot, column]
        for column in range(pivot + 1, reward + 1):
            matrix[pivot, column] /= outflow
        for row in range(pivot + 1, size):
            share = matrix[row, pivot]
            if share != 0:
                for column in range(pivot + 1, reward + 1):
                    matrix[row, column] += share * matrix[pivot, column]
    for row in range(size - 1, -1, -1):
        value = matrix[row, reward]
        for column in range(row + 1, size):
            if matrix[row, column] != 0:
                value += matrix[row, column] * values[members[column]]
        values[members[row]] = value
        position[members[row]] = -1


def _restrict(system: Equations, members: Ints, values: Floats, position: Ints) -> Equations:
    """The members' equations alone, renumbered, with the known values folded into the rewards."""
    size = len(members)
    counts = system.offsets[members + 1] - system.offsets[members]
    terms = ragged_ranges(system.offsets[members], counts)
    row, successor = np.repeat(np.arange(size), counts), system.successor[terms]
    weight = system.weight[terms]
    position[members] = np.arange(size)
    column = position[successor]
    position[members] = -1
    inside = column >= 0
    with np.errstate(invalid="ignore"):
        reward = system.reward[members] + np.bincount(row, weight * values[successor], size)
    return Equations(
        offsets_of(np.bincount(row[inside], minlength=size)),
        column[inside].astype(np.uint32),
        weight[inside],
        reward,
        system.leak[members] + np.bincount(row, weight * ~inside, size),
    )


def _solve_large(system: Equations) -> Floats:
    values = np.zeros(len(system.reward))
    if (endless := system.reward[~np.isfinite(system.reward)]).size:
        return values + (endless[0] if (endless == endless[0]).all() else math.nan)
    sweeps = min(_TERMS_PER_CALL // len(system.weight) + 1, _MOST_SWEEPS)
    for _ in range(_MOST_SWEEPS // sweeps):
        if _sweep(system, values, sweeps):
            return values
    return _solve_slowly_mixing(system, values)


@kernel
def _sweep(system: Equations, values: Floats, sweeps: int) -> bool:
    """Gauss-Seidel, until every value has settled relative to its own size."""
    for _ in range(sweeps):
        settled = True
        for state in range(len(values)):
            value = right_side(system, state, values)
            if settled:
                settled = abs(value - values[state]) <= _SETTLED * magnitude(system, state, values)
            values[state] = value
        if settled:
            return True
    return False


def _solve_slowly_mixing(system: Equations, guess: Floats) -> Floats:
    """For gamma at or near 1. Krylov steps suit tangled models, where factors would fill in."""
    from scipy.sparse import csc_array, csr_array, eye_array
    from scipy.sparse.linalg import bicgstab, splu

    size = len(guess)
    weights = csr_array((system.weight, system.successor, system.offsets), shape=(size, size))
    matrix = csc_array(eye_array(size) - weights)
    with np.errstate(all="ignore"):
        values: Floats = bicgstab(matrix, system.reward, x0=guess, rtol=1e-15, maxiter=200)[0]
        error = np.abs(matrix @ values - system.reward)
        if (error <= 1e-13 * (np.abs(system.reward) + weights @ np.abs(values))).all():
            return values
    # Pivoting on the diagonal keeps the smallest values accurate.
    factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    solved: Floats = factors.solve(system.reward)
    return solved
