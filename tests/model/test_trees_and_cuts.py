"""Float32 cuts, trees held as arrays, and paths."""

import math

import numpy as np

import treerules as tr
from tests import generate
from treerules.model.rules import Block
from treerules.model.schema import Kind
from treerules.model.tree import TreeBlock


def test_float32_cuts_lie_where_numpy_changes_its_rounding():
    powers = np.ldexp(1.0, np.arange(-151, 130))
    drawn = np.random.default_rng(0).integers(0x7F800000, size=500, dtype=np.uint32).view(np.float32)
    sizes = [0.0, math.inf, float(np.finfo(np.float32).max), *powers.tolist(), *drawn.tolist()]
    with np.errstate(over="ignore"):
        for threshold in (sign * size for size in sizes for sign in (1, -1)):
            single = np.float32(threshold)
            last, below = Kind.FLOAT32.cut_at_most(threshold), Kind.FLOAT32.cut_below(threshold)
            assert np.float32(last) == single
            assert last == math.inf or np.float32(math.nextafter(last, math.inf)) > single
            if below is None:
                assert single == -math.inf
            else:
                assert np.float32(below) < single == np.float32(math.nextafter(below, math.inf))


def test_a_tree_of_arrays_has_the_leaves_of_its_rules():
    blocks = [block for seed in range(20) for block in generate.model("boosted", seed).lists]
    trees = [block for block in blocks if isinstance(block, TreeBlock)]
    assert len(trees) > 10
    for block in trees:
        assert list(block.leaves()) == list(Block(block.rules).leaves())


def test_a_home_folder_is_the_same_for_saving_and_loading(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    rules = tr.parse("if x > 1 then 1 else 0")
    tr.save(rules, "~/own.rules")
    assert tr.load("~/own.rules") == tr.load(tmp_path / "own.rules") == rules
