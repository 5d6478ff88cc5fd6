import numpy as np
import pytest

from nidscli.errors import ModelError
from nidscli.features.own_columns import fit_own_columns

OWN = {
    "state": np.array(["up"] * 4 + [None] * 3 + ["once"], object),
    "count": np.array([0, 1, -1, np.nan, np.inf, 3, 3, 3], np.float32),
}
IS_ATTACK = np.arange(8) < 4


def test_numbers_are_logged_with_gaps_marked_and_common_texts_are_one_hot():
    columns = fit_own_columns(OWN, IS_ATTACK, "one-hot")
    encoded = columns.encode(OWN)
    assert columns.features == ("own:count", "own:count=missing", "own:state=up", "own:state=")
    np.testing.assert_allclose(encoded[:5, 0], [0, np.log(2), -np.log(2), 0, 0])
    assert encoded[:, 1:].T.tolist() == [[0, 0, 0, 1, 1, 0, 0, 0], [1] * 4 + [0] * 4, [0] * 4 + [1] * 3 + [0]]


def test_target_codes_are_smoothed_and_unseen_values_get_the_mean():
    columns = fit_own_columns(OWN, IS_ATTACK, "target", without=["count"])
    encoded = columns.encode({"state": np.array(["up", None, "new"], object)})
    np.testing.assert_allclose(encoded[:, 0], [9 / 14, 5 / 13, 0.5])


def test_a_text_column_that_one_file_fills_with_digits_keeps_its_meaning():
    columns = fit_own_columns({"code": np.array(["200"] * 4 + ["ok"] * 4, object)}, IS_ATTACK, "one-hot")
    assert columns.encode({"code": np.array([200, np.nan], np.float32)}).tolist() == [[1, 0], [0, 0]]


def test_text_where_numbers_were_trained_on_is_refused():
    with pytest.raises(ModelError, match="numbers in the column count"):
        fit_own_columns(OWN, IS_ATTACK, "one-hot").encode(OWN | {"count": OWN["state"]})
