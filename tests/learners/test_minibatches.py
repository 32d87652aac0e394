import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mrfdsl.learners.minibatches import _even_runs


@given(st.integers(1, 200), st.integers(1, 60))
def test_an_epoch_is_cut_as_numpy_cuts_it(count, most):
    found = [run.tolist() for runs in _even_runs(np.arange(count), most) for run in runs]
    assert found == [run.tolist() for run in np.array_split(np.arange(count), -(-count // most))]
