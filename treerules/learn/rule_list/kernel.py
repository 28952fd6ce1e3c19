"""One sweep down a first-match list, which revises each rule in turn and tries new ones.

A condition is a column and a mask of the bins that pass it. To revise a rule, the sweep lifts it out, so
that each row shows what it would lose or gain by the rule. A histogram of those gains then prices every
threshold and category set at once. A price is the fall in loss that a condition or rule must bring to be
kept, and `heat` is the annealing temperature.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from treerules.learn.rule_list.state import LONGEST_RULE, BinnedRows, Draft, Workspace
from treerules.util.jit import Array, kernel, step

_LEVEL_PRICE = 0.15  # of naming one category, as a share of a condition's
_MISSING_PRICE = 0.7  # of `or missing`, likewise
_ROWS_TO_GROW_ON = 700
_DRAWS_FOR_A_SEED = 60

_lowest_bit: Any = numbers.trailing_zeros
_int64: Any = np.int64  # a step that is given a bare constant would be compiled once more for it


@step
def _uniform(state: Array) -> float:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return ((state[0] >> np.uint64(12)) + 0.5) / 2.0**52


@step
def _mark(out: Array, from_bin: Array, column: int, mask: int) -> None:
    """Set `out` to the bitset of the rows that pass a condition."""
    for word in range(len(out)):
        out[word] = 0
    flips = mask ^ (mask << 1)
    while flips:
        code = _lowest_bit(flips)
        flips ^= 1 << code
        for word in range(len(out)):
            out[word] ^= from_bin[column, code, word]


@step
def _intersect(out: Array, start: Array, passing: Array, length: int, skipped: int) -> None:
    """Set `out` to the rows of `start` that pass every condition but the skipped one."""
    for word in range(len(out)):
        out[word] = start[word]
    for index in range(length):
        if index != skipped:
            for word in range(len(out)):
                out[word] &= passing[index, word]


@step
def _list_gains(chosen: Array, rows: Array, gains: Array, loss: Array, cost: Array, limit: int) -> int:
    """List about `limit` chosen rows at most, each with the fall from its loss to `cost`."""
    count = 0
    for word in range(len(chosen)):
        bits = chosen[word]
        while bits:
            bit = _lowest_bit(bits)
            bits ^= 1 << bit
            row = np.uint64(word * 64 + bit)
            rows[np.uint64(count)] = row
            gains[np.uint64(count)] = loss[row] - cost[row]
            count += 1
        if count >= limit:
            break
    return count


@step
def _best_mask(sums: Array, bins: int, is_set: bool, direction: int, price: float) -> tuple[float, int]:
    """The condition on one column that keeps the most gain."""
    present, level_price = (1 << bins) - 2, _LEVEL_PRICE * price
    total = 0.0
    for code in range(1, bins):
        total += sums[code]
    if is_set:
        # The last bin holds the categories without a name, so the mask's top bit means `not in`.
        best, mask, other, other_mask = level_price, 0, total + level_price, present
        for code in range(1, bins - 1):
            if sums[code] > level_price:
                best += sums[code] - level_price
                mask |= 1 << code
            elif sums[code] < -level_price:
                other -= sums[code] + level_price
                other_mask ^= 1 << code
        best -= level_price * (mask == 0)
        other -= level_price * (other_mask == present)
        if other > best:
            best, mask = other, other_mask
    else:
        best, mask, below = -math.inf, 0, 0.0
        for code in range(1, bins):
            if below > best and (direction <= 0 or code == 1):
                best, mask = below, (1 << code) - 2
            if total - below > best and (direction >= 0 or code == 1):
                best, mask = total - below, (1 << bins) - (1 << code)
            below += sums[code]
    if sums[0] > _MISSING_PRICE * price:
        return best + sums[0] - _MISSING_PRICE * price, mask | 1
    return best, mask


@step
def _best_condition(
    data: BinnedRows, work: Workspace, count: int, kept: int, price: float, heat: float
) -> tuple[int, int]:
    """The column and mask that do most for the listed gains; column -1 if none is worth its price."""
    columns, histogram, codes = work.columns, work.histogram, data.codes
    width = len(histogram)
    if width < len(columns):
        for index in range(width):
            other = index + int(_uniform(work.random) * (len(columns) - index))
            columns[index], columns[other] = columns[other], columns[index]
        for index in range(len(columns)):
            if columns[index] == kept:
                columns[index], columns[0] = columns[0], columns[index]
    for index in range(width):
        for code in range(64):
            histogram[index, code] = 0
    total = 0.0
    for entry in range(count):
        row, gain = work.rows[entry], work.gains[entry]
        if gain != 0:
            total += gain
            for index in range(width):
                histogram[index, codes[row, columns[index]]] += gain
    work.effort[0] += (count + 100) * (width + 8) + len(work.chosen) * 4
    # With Gumbel noise added to each score, the best is a draw from their softmax.
    best, best_column, best_mask = total + price - heat * math.log(-math.log(_uniform(work.random))), -1, 0
    for index in range(width):
        column = _int64(columns[index])
        score, mask = _best_mask(
            histogram[index], data.bins[column], data.is_set[column], data.direction[column], price
        )
        if score > total + 0.01 * price:
            score -= heat * math.log(-math.log(_uniform(work.random)))
            if score > best:
                best, best_column, best_mask = score, column, mask
    return best_column, best_mask


@step
def _seed(data: BinnedRows, work: Workspace) -> int:
    """A random row of high regret that no earlier rule takes; -1 if none is drawn."""
    seed, worst = -1, 0.0
    for _ in range(_DRAWS_FOR_A_SEED):
        row = int(_uniform(work.random) * len(work.loss))
        if work.reach[row >> 6] >> (row & 63) & 1:
            regret = (work.loss[row] - data.cost[data.ideal[row], row]) * _uniform(work.random)
            if regret > worst:
                seed, worst = row, regret
    return seed


@step
def _revise(
    data: BinnedRows,
    draft: Draft,
    work: Workspace,
    slot: int,
    seed: int,
    room: int,
    price: float,
    heat: float,
) -> None:
    """Grow a rule around `seed`, if any. Then swap, move or drop each condition, and try one more."""
    cost, gains, length = data.cost[draft.answer[slot]], work.gains, draft.length[slot]
    room = min(room, LONGEST_RULE)
    growing = seed >= 0
    index = _int64(0)
    while index < room:
        _intersect(work.chosen, work.reach, work.passing, length, index)
        limit = _ROWS_TO_GROW_ON if growing else len(gains)
        count = _list_gains(work.chosen, work.rows, gains, work.loss, cost, limit)
        if growing:
            won, lost = 0.0, 0.0
            for entry in range(count):
                won += max(gains[entry], 0.0)
                lost -= min(gains[entry], 0.0)
            # Losses are scaled down to the size of the wins, or the best rule would be one of no rows.
            discount = min(1.0, (won + work.loss[seed] - cost[seed]) / lost * (0.7 + _uniform(work.random)))
            for entry in range(count):
                gains[entry] *= discount if gains[entry] < 0 else 1.0
            work.rows[count], gains[count] = seed, won * _uniform(work.random)
            column, mask = _best_condition(
                data, work, count + 1, _int64(-1), min(price, 0.1 * won), 0.03 * won
            )
        else:
            kept = draft.column[slot, index] if index < length else -1
            column, mask = _best_condition(data, work, count, kept, price, heat)
        if column >= 0:
            draft.column[slot, index], draft.mask[slot, index] = column, mask
            _mark(work.passing[index], data.from_bin, column, mask)
            index += 1
            length = max(length, index)
        elif index < length:  # the last condition replaces the dropped one
            length -= 1
            column, mask = draft.column[slot, length], draft.mask[slot, length]
            draft.column[slot, index], draft.mask[slot, index] = column, mask
            _mark(work.passing[index], data.from_bin, column, mask)
        elif not growing:
            break
        if growing and (column < 0 or index == room or lost < 0.3 * won):
            growing, index = False, _int64(0)
    draft.length[slot] = length


@step
def _cheapest_answer(data: BinnedRows, work: Workspace, answer: int) -> int:
    """The best answer for the chosen rows, among the current one and the ideal answers of a few rows."""
    count = _list_gains(work.chosen, work.rows, work.gains, work.loss, data.cost[answer], len(work.gains))
    work.effort[0] += 8 * count
    best, rival = math.inf, answer
    for attempt in range(4 if count else 0):
        if attempt == 0 or rival != answer:
            total = 0.0
            for entry in range(count):
                total += data.cost[rival, work.rows[entry]]
            if total < best:
                best, answer = total, rival
        rival = data.ideal[work.rows[int(_uniform(work.random) * count)]]
        if attempt == 2:  # in regression, answers next to each other are alike
            rival = (answer + (1 if _uniform(work.random) < 0.5 else len(data.cost) - 1)) % len(data.cost)
    return answer


@step
def _move(draft: Draft, position: Array, source: int, goal: int) -> None:
    slot, direction = draft.order[source], 1 if goal > source else -1
    for index in range(source, goal, direction):
        draft.order[index] = draft.order[index + direction]
        position[draft.order[index]] = index
    draft.order[goal], position[slot] = slot, goal


@step
def _reassign(data: BinnedRows, draft: Draft, work: Workspace, start: int) -> None:
    """Give each chosen row to the first rule from position `start` on that it passes."""
    for word in range(len(work.chosen)):
        left, index = work.chosen[word], start
        while left:
            slot = draft.order[index]
            bits = left & work.covers[word, slot]
            left ^= bits
            index += 1
            while bits:
                bit = _lowest_bit(bits)
                bits ^= 1 << bit
                row = word * 64 + bit
                work.owner[row], work.loss[row] = slot, data.cost[draft.answer[slot], row]
        work.effort[0] += 8 + 2 * (index - start)


@step
def _mark_rule(data: BinnedRows, draft: Draft, passing: Array, slot: int) -> None:
    for part in range(draft.length[slot]):
        _mark(passing[part], data.from_bin, draft.column[slot, part], draft.mask[slot, part])


@step
def _insert(data: BinnedRows, draft: Draft, work: Workspace, slot: int, price: float, heat: float) -> int:
    """Put the revised rule, whose rows are chosen, at its best position; -1 if it is not worth `price`."""
    size, cost = draft.size, data.cost[draft.answer[slot]]
    count = _list_gains(work.chosen, work.rows, work.gains, work.loss, cost, len(work.gains))
    work.effort[0] += 8 * count
    # At any position the rule takes the rows that rules from there on now decide.
    for index in range(size[0]):
        work.totals[index], work.taken[index] = 0, 0
    for entry in range(count):
        index = work.position[work.owner[work.rows[entry]]]
        work.totals[index] += work.gains[entry]
        work.taken[index] += 1
    gain, taken, best, best_gain, goal = 0.0, 0, -math.inf, -math.inf, _int64(0)
    rank = data.rank[draft.answer[slot]]
    for index in range(size[0] - 1, -1, -1):
        gain += work.totals[index]
        taken += work.taken[index]
        score = gain + (heat + 0.002 * price) * _uniform(work.random)
        below = data.rank[draft.answer[draft.order[index]]]
        above = data.rank[draft.answer[draft.order[index - 1]]] if index else rank
        # No rule could follow a default of a higher rank, so the list would never grow again.
        fits = below <= rank <= above and (draft.length[slot] > 0 or rank == 0)
        if score > best and fits and taken >= work.least_rows:
            best, best_gain, goal = score, gain, index
    if best_gain - price < heat * math.log(_uniform(work.random)):
        return -1

    for entry in range(count):
        row = work.rows[entry]
        if work.position[work.owner[row]] >= goal:
            work.owner[row], work.loss[row] = slot, cost[row]
    for word in range(len(work.chosen)):
        work.covers[word, slot] = work.chosen[word]
    _move(draft, work.position, size[0], goal)
    size[0] += 1
    size[1] += draft.length[slot]
    draft.settled[slot] = True
    if draft.length[slot] == 0:  # a new default: no row gets past it
        for index in range(goal + 1, size[0]):
            size[1] -= draft.length[draft.order[index]]
        size[0] = goal + 1
    return goal


@kernel
def sweep(
    data: BinnedRows,
    draft: Draft,
    work: Workspace,
    price: float,
    rule_price: float,
    heat: float,
    new_rules: float,
    most_rules: int,
    most_conditions: int,
) -> None:
    """Lower the loss plus the prices of conditions and rules. `new_rules` are tried per position."""
    size, order, chosen, passing = draft.size, draft.order, work.chosen, work.passing
    everyone, none = data.from_bin[0, 0], _int64(-1)
    for index in range(len(order)):
        work.position[order[index]] = index
    for index in range(size[0]):
        slot = order[index]
        _mark_rule(data, draft, passing, slot)
        _intersect(chosen, everyone, passing, draft.length[slot], none)
        for word in range(len(chosen)):
            work.covers[word, slot], work.reach[word] = chosen[word], everyone[word]
    here = _int64(0)
    _reassign(data, draft, work, here)

    while here < size[0]:
        slot, seed = order[here], none
        if _uniform(work.random) * (1 + new_rules) > 1 and size[0] < most_rules and size[1] < most_conditions:
            seed = _seed(data, work)
            if seed < 0:
                continue
            slot = order[size[0]]
            draft.answer[slot], draft.length[slot] = data.ideal[seed], 0
        else:
            for word in range(len(chosen)):
                chosen[word] = work.reach[word] & work.covers[word, slot]
            if here == size[0] - 1:
                if not draft.settled[slot]:
                    answer = _cheapest_answer(data, work, draft.answer[slot])
                    if data.rank[answer] <= data.rank[draft.answer[slot]]:
                        draft.answer[slot] = answer
                _reassign(data, draft, work, here)
                break
            if draft.settled[slot]:
                for word in range(len(chosen)):
                    work.reach[word] ^= chosen[word]
                here += 1
                continue
            size[0] -= 1
            size[1] -= draft.length[slot]
            _move(draft, work.position, here, size[0])
            _reassign(data, draft, work, here)
            _mark_rule(data, draft, passing, slot)

        _revise(data, draft, work, slot, seed, most_conditions - size[1], price, heat)
        length = draft.length[slot]
        _intersect(chosen, work.reach, passing, length, none)
        draft.answer[slot] = _cheapest_answer(data, work, draft.answer[slot])

        _intersect(chosen, everyone, passing, length, none)
        if 0 <= _insert(data, draft, work, slot, price * length + rule_price, heat) <= here:
            for word in range(len(chosen)):
                work.reach[word] &= ~chosen[word]
            here += 1
