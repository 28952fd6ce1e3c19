"""The scorecard's loops over rows.

A term is one rule of the card, and a test is one of its conditions, as a mask of a column's bins.
Each row has a vector: its gradient, curvature, count and skew, then its coordinates in an orthonormal
basis of the terms so far. Summed over a candidate's rows, it gives the candidate's exact gain.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from treerules.util.jit import Array, kernel, step

LANES = 8
CHARGE = 0.7
"""The gain that a test forfeits, times the logarithm of the number of tests like it."""
GRADIENT, CURVATURE, COUNT, SKEW, BASIS = range(5)
GROUP = 4
"""So many terms share a byte for each row, whose bits are the terms that the row meets: its pattern."""
PATTERNS = 1 << GROUP
_COLUMNS_AT_ONCE = 4  # in a pass over the rows' vectors, which are too many for the nearest cache
_LEAST_NEW = 2e-3  # of a candidate's curvature must be left by the projection; less is float32's error
_INDEPENDENT_CUTS = 8  # the best of a column's thresholds gains by chance about as the best of so many
SMOOTHING = 5.0
"""Times the ridge: how far the effect of one category is shrunk."""


class BinnedColumns(NamedTuple):
    """Binned columns. Bin 0 is missing, and a set's last bin pools the categories that have no name."""

    codes: Array
    """Columns by rows."""
    sizes: Array
    is_set: Array
    directions: Array
    """1 or -1 for a monotone column, else 0."""


class Criteria(NamedTuple):
    """What a test must meet, and how its gain is reckoned."""

    min_leaf: float
    min_level: float
    """The fewest rows of a category that a set may list."""
    most_listed: int
    ridge: float
    noise: float
    """The unit of gains."""


class ScanSpace(NamedTuple):
    """Working space, and each column's result."""

    histograms: Array
    order: Array
    keys: Array
    gains: Array
    masks: Array

    @classmethod
    def of(cls, bins: BinnedColumns, width: int) -> "ScanSpace":
        most, columns = int(bins.sizes.max()), len(bins.codes)
        histograms = aligned_zeros(_COLUMNS_AT_ONCE * (most + 2), width).reshape(-1, most + 2, width)
        order, masks = np.empty(most, np.int64), np.zeros(columns, np.int64)
        return cls(histograms, order, np.empty(most), np.empty(columns), masks)


def aligned_zeros(rows: int, width: int) -> Array:
    """Vectors whose groups of lanes straddle no cache line."""
    flat = np.zeros(rows * width + LANES, np.float32)
    start = -flat.ctypes.data // flat.itemsize % LANES
    return flat[start : start + rows * width].reshape(rows, width)


@intrinsic
def _add_lanes(context: Any, sums: Any, row: Any, values: Any, other: Any, lane: Any) -> Any:
    """`sums[row, lane : lane + 8] += values[other, lane : lane + 8]`. LLVM leaves so short a loop scalar."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointer(index: int) -> Any:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            start = builder.mul(arguments[index + 1], builder.extract_value(array.shape, 1))
            first = builder.gep(array.data, [builder.add(start, arguments[4])])
            return builder.bitcast(first, ir.VectorType(ir.FloatType(), LANES).as_pointer())

        total = builder.fadd(builder.load(pointer(0), align=4), builder.load(pointer(2), align=4))
        builder.store(total, pointer(0), align=4)

    return types.void(sums, types.intp, values, types.intp, types.intp), generate


@step
def _add(sums: Array, row: int, values: Array, other: int) -> None:
    for lane in range(0, sums.shape[1], LANES):
        _add_lanes(sums, row, values, other, lane)  # type: ignore[call-arg]


def patterns_of(members: Sequence[Array] | Array) -> Array:
    """Groups by rows, from each term's flags."""
    patterns = np.zeros((math.ceil(len(members) / GROUP), len(members[0])), np.uint8)
    for term, flags in enumerate(members):
        patterns[term // GROUP] += flags * np.uint8(1 << term % GROUP)
    return patterns


@kernel
def find_slopes(patterns: Array, points: Array, response: Any, scores: Array, slopes: Array) -> float:
    """Fill in each row's gradient, curvature and skew. Returns the deviance."""
    outcomes, weights, offsets, logistic = response
    for term in range(len(points)):
        for pattern in range(PATTERNS):
            scores[term // GROUP, pattern] += points[term] * (pattern >> term % GROUP & 1)
    deviance = 0.0
    for row in range(len(outcomes)):
        weight, outcome, score = weights[row], outcomes[row], offsets[row]
        for group in range(len(patterns)):
            score += scores[group, patterns[group, row]]
        if logistic:
            odds = math.exp(-abs(score))
            larger = 1 / (1 + odds)
            mean = max(odds, 1.0 * (score > 0)) * larger
            curvature, skew = weight * odds * larger**2, 1 - 2 * mean
            deviance += weight * (abs(score) + score - 2 * (math.log(larger) + outcome * score))
        else:
            mean, curvature, skew = score, weight, 0.0
            deviance += weight * (outcome - score) ** 2
        slopes[0, row], slopes[1, row] = weight * (outcome - mean), curvature
        slopes[2, row] = curvature * skew
    return deviance


@kernel
def add_moments(
    patterns: Array, slopes: Array, first: int, sums: Array, gradient: Array, hessian: Array
) -> None:
    """Add up the gradient and the Hessian of the terms from `first` on, by each pair of groups' patterns."""
    for group in range(first // GROUP, len(patterns)):
        own, terms = (
            patterns[group],
            range(max(first, group * GROUP), min(len(gradient), (group + 1) * GROUP)),
        )
        for other in range(group + 1):
            theirs = patterns[other]
            sums[:] = 0
            if other < group:
                for row in range(len(own)):
                    sums[own[row], theirs[row]] += slopes[1, row]
            else:  # this fills only the diagonal, so a spare row takes the gradient
                for row in range(len(own)):
                    sums[own[row], own[row]] += slopes[1, row]
                    sums[PATTERNS, own[row]] += slopes[0, row]
            for term in terms:
                for pattern in range(PATTERNS):
                    if pattern >> term % GROUP & 1:
                        gradient[term] += sums[PATTERNS, pattern]
                        for second in range(other * GROUP, min(term + 1, (other + 1) * GROUP)):
                            total = hessian[term, second]
                            for index in range(PATTERNS):
                                total += sums[pattern, index] * (index >> second % GROUP & 1)
                            hessian[term, second] = hessian[second, term] = total


@kernel
def project(patterns: Array, slopes: Array, counts: Array, basis: Array, sums: Array, vectors: Array) -> None:
    """Each row's vector. `basis` has a row for each term; its first lane is the term's Newton step."""
    for term in range(len(basis)):
        for pattern in range(PATTERNS):
            if pattern >> term % GROUP & 1:
                _add(sums, term // GROUP * PATTERNS + pattern, basis, term)
    for row in range(len(counts)):
        for group in range(len(patterns)):
            _add(vectors, row, sums, group * PATTERNS + patterns[group, row])
        curvature = np.float32(slopes[1, row])
        for lane in range(vectors.shape[1]):
            vectors[row, lane] *= curvature
        vectors[row, GRADIENT] = slopes[0, row] - vectors[row, GRADIENT]
        vectors[row, CURVATURE], vectors[row, COUNT] = curvature, counts[row]
        vectors[row, SKEW] = slopes[2, row]


@step
def _listable(sums: Array, size: int, is_set: bool, criteria: Criteria, work: ScanSpace) -> int:
    """Order the bins that a test may list: numbers as they rise, categories by their shrunk residual."""
    order, keys, count = work.order, work.keys, 0
    for code in range(0 if is_set else 1, size - 1 if is_set else size):
        if sums[code, COUNT] >= (criteria.min_level if is_set else 0.5):
            key = (
                sums[code, GRADIENT] / (sums[code, CURVATURE] + SMOOTHING * criteria.ridge)
                if is_set
                else code
            )
            at = count
            while at and keys[at - 1] > key:
                order[at], keys[at] = order[at - 1], keys[at - 1]
                at -= 1
            order[at], keys[at] = code, key
            count += 1
    return count


@step
def _gain(gradient: float, curvature: float, skew: float, explained: Any, ridge: float) -> float:
    left = curvature - explained
    if left <= _LEAST_NEW * curvature:
        return -np.inf
    # A few rare events in a small group gain far less than a parabola promises.
    return gradient**2 / (left + max(gradient * skew / curvature, 0.0) / 3 + ridge)


@kernel
def scan(
    bins: BinnedColumns,
    columns: Array,
    rows: Array,
    vectors: Array,
    sign: int,
    criteria: Criteria,
    work: ScanSpace,
) -> None:
    """For each column, the best test to add to a term of these rows and sign, and its gain over chance."""
    histograms, last = work.histograms, len(columns) - 1
    work.gains[:] = -np.inf
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        histograms[:] = 0
        sums = histograms[0], histograms[1], histograms[2], histograms[3]
        codes = (
            bins.codes[columns[start]],
            bins.codes[columns[min(start + 1, last)]],
            bins.codes[columns[min(start + 2, last)]],
            bins.codes[columns[min(start + 3, last)]],
        )
        for row in rows:
            found = codes[0][row], codes[1][row], codes[2][row], codes[3][row]
            for lane in range(0, vectors.shape[1], LANES):
                _add_lanes(sums[0], found[0], vectors, row, lane)  # type: ignore[call-arg]
                _add_lanes(sums[1], found[1], vectors, row, lane)
                _add_lanes(sums[2], found[2], vectors, row, lane)
                _add_lanes(sums[3], found[3], vectors, row, lane)
        for index in range(start, min(start + _COLUMNS_AT_ONCE, len(columns))):
            is_alone = len(rows) == len(vectors)
            _best_test(bins, columns[index], histograms[index - start], is_alone, sign, criteria, work)


@step
def _best_test(
    bins: BinnedColumns,
    column: int,
    sums: Array,
    is_alone: bool,
    sign: int,
    criteria: Criteria,
    work: ScanSpace,
) -> None:
    """From the sums of a column's bins, which two rows of zeros follow."""
    size, is_set = bins.sizes[column], bins.is_set[column]
    prefix, total = len(sums) - 2, len(sums) - 1
    for code in range(size):
        _add(sums, total, sums, code)
    count, has_missing, present = (
        _listable(sums, size, is_set, criteria, work),
        sums[0, COUNT] > 0,
        (1 << size) - 2,
    )
    most = sums[total, COUNT] / 2 if is_alone else np.inf  # the smaller side
    for falling in range(2 if is_set or has_missing else 1):
        sums[prefix] = 0
        mask, choices = 0, 0.0 if is_set else math.log(max(min(count - 1, _INDEPENDENT_CUTS), 1))
        for taken in range(min(count, criteria.most_listed) if is_set else count):
            code = work.order[count - 1 - taken if falling else taken]
            _add(sums, prefix, sums, code)
            needed = 0  # the sign that a monotone column asks of the points
            if is_set:
                mask |= 1 << code
                choices += math.log((count - taken) / (taken + 1))
            elif taken == count - 1:
                mask = present
            else:
                mask = present & (-(1 << code) if falling else (2 << code) - 1)
                needed = bins.directions[column] * (2 * falling - 1)
            covered, others = sums[prefix, COUNT], sums[total, COUNT] - sums[prefix, COUNT]
            if min(covered, others) < criteria.min_leaf:
                continue
            explained = of_others = np.float32(0)
            for lane in range(BASIS, sums.shape[1]):
                explained += sums[prefix, lane] ** 2
                of_others += (sums[total, lane] - sums[prefix, lane]) ** 2
            gradient, curvature, skew = (
                sums[prefix, GRADIENT],
                sums[prefix, CURVATURE],
                sums[prefix, SKEW],
            )
            test = mask
            for _ in range(2):  # the test, then its opposite
                if covered <= most and needed * sign >= 0 and gradient * (needed + sign) >= 0:
                    gain = _gain(gradient, curvature, skew, explained, criteria.ridge) / criteria.noise
                    if gain - CHARGE * choices > work.gains[column]:
                        work.gains[column], work.masks[column] = gain - CHARGE * choices, test
                gradient, curvature = sums[total, GRADIENT] - gradient, sums[total, CURVATURE] - curvature
                skew, explained, covered, needed = sums[total, SKEW] - skew, of_others, others, -needed
                test = (present | has_missing) & ~mask
