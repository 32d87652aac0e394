from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from mrfdsl.kernels import listing
from mrfdsl.kernels.products import Rows, product, transposed
from mrfdsl.kernels.turning import mirror

sizes = st.integers(1, 100)


@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_sums_of_rows_are_the_product(rows, depth, columns, scaled, right_turned, turned, add):
    rng = np.random.default_rng(rows)
    left = sparse.random_array((rows, depth), density=rng.random() / 2, format="csr", dtype=np.float32, rng=rng)
    left.data = left.data if scaled else np.ones_like(left.data)
    right = np.array(rng.normal(size=(depth, columns)), np.float32, order="F" if right_turned else "C")
    expected = (left @ right).T if turned else left @ right
    start = np.ones(expected.shape, np.float32) if add else None
    found = product(Rows(left.indptr, left.indices, left.data if scaled else left.data[:0]), right, turned, start)
    np.testing.assert_allclose(found, expected + add, atol=1e-4)


@given(sizes, sizes, sizes, st.booleans(), st.booleans())
def test_rows_can_stand_for_any_two_numbers(rows, depth, columns, turned, add):
    rng = np.random.default_rng(rows)
    marked, right = rng.random((rows, depth)) < 0.3, rng.normal(size=(depth, columns)).astype(np.float32)
    left, expected = sparse.csr_array(marked), np.where(marked, 2, -0.5) @ right
    expected = expected.T if turned else expected
    start = np.ones(expected.shape, np.float32) if add else None
    found = product(Rows(left.indptr, left.indices, levels=(-0.5, 2)), right, turned, start)
    np.testing.assert_allclose(found, expected + add, atol=1e-4)


@given(sizes, sizes, sizes, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_grouped_rows_give_the_same_product(rows, depth, columns, by_lane, right_turned, turned, add):
    rng = np.random.default_rng(rows)
    marked = rng.random((rows, depth)) < rng.random()
    right = np.array(rng.normal(size=(depth, columns)), np.float32, order="F" if right_turned else "C")
    codes = np.ascontiguousarray(marked.T if by_lane else marked, np.int8)
    first, picked, grouped = listing.active(codes, np.arange(len(codes) + 1), 1, by_lane, -1.0)
    expected = (marked @ right).T if turned else marked @ right
    start = np.ones(expected.shape, np.float32) if add else None
    assert grouped
    found = product(Rows(first, picked, grouped=True), right, turned, start)
    np.testing.assert_allclose(found, expected + add, atol=1e-4)


@pytest.mark.parametrize("size", [5, 32, 77])
def test_mirror(size):
    matrix = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    copied, added = np.triu(matrix, 1), matrix.copy()
    mirror(copied, False, 0, size)
    mirror(added, True, 0, size)
    assert (copied == np.triu(matrix, 1) + np.triu(matrix, 1).T).all()
    assert (np.triu(added, 1) == np.triu(matrix + matrix.T, 1)).all()


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
def test_a_large_transpose(dtype):
    array = np.random.default_rng(0).integers(-100, 100, (9001, 701)).astype(dtype)
    import_module("numba")
    assert (transposed(array) == array.T).all()


def ungrouped(first, picked, shape):
    matrix = np.zeros((shape[0], shape[1] + 3), bool)
    for row, group, subset in zip(np.arange(shape[0]).repeat(np.diff(first)), *divmod(picked, 16), strict=True):
        matrix[row, 4 * group : 4 * group + 4] = subset >> np.arange(4) & 1
    return matrix


@pytest.mark.parametrize("by_lane", [False, True])
@pytest.mark.parametrize("only", [-1, 1])
@pytest.mark.parametrize("shape", [(1, 1), (5, 33), (64, 32), (70, 100)])
def test_the_lists_are_the_ones_of_the_indicators(shape, only, by_lane):
    rng = np.random.default_rng(0)
    levels = rng.integers(2, 6, shape[0])
    codes = rng.integers(-1, levels[:, None], shape, np.int8)
    marked = [range(count) if only < 0 else [only] for count in levels]
    ones = np.array([own == level for own, some in zip(codes, marked, strict=True) for level in some])
    first, picked, _ = listing.active(codes, np.cumsum([0, *map(len, marked)]), only, by_lane, np.inf)
    expected = sparse.csr_array(ones.T if by_lane else ones)
    assert (first.tolist(), picked.tolist()) == (expected.indptr.tolist(), expected.indices.tolist())
    first, picked, _ = listing.active(codes, np.cumsum([0, *map(len, marked)]), only, by_lane, -1.0)
    assert (ungrouped(first, picked, expected.shape) == np.pad(expected.toarray(), [(0, 0), (0, 3)])).all()
