import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import SVC

from airloom_core.learning.svm.model import Svm
from airloom_core.learning.svm.voting import OneVsOne
from tests.needs import ROOT

WEIGHTS = np.array([[3, 4, 1], [0, 2, -1], [1, 0, -4]], np.float32)
POINT = np.array([[1, 1]], np.float32)  # scores 8, 1 and −3


def test_scores_and_votes_match_svc_with_its_ties():
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((60, 8)).astype(np.float32), np.arange(60) % 5
    svc = SVC(kernel="linear", decision_function_shape="ovo").fit(x, labels)
    weights = np.column_stack([svc.coef_, svc.intercept_]).astype(np.float32)
    test = rng.standard_normal((1000, 8)).astype(np.float32)
    np.testing.assert_allclose(OneVsOne(5).scores(weights, test), svc.decision_function(test), atol=1e-5)
    assert (OneVsOne(5).predict(weights, test) == svc.predict(test)).all()


def test_a_zero_score_votes_for_the_second_class_but_an_empty_pair_does_not_vote():
    assert OneVsOne(2).predict(np.array([[1, -1, 0]], np.float32), POINT) == [1]
    assert OneVsOne(3).predict(np.zeros((3, 3), np.float32), POINT) == [0]


@pytest.mark.parametrize(("label", "margin", "distance"), [(0, 1, 0.5), (1, -8, 1.6), (2, -1, 0.5)])
def test_margin_and_distance_are_the_least_over_the_class(label, margin, distance):
    assert OneVsOne(3).signed_scores(WEIGHTS, POINT, label).min(axis=1).tolist() == [margin]
    assert OneVsOne(3).distance(WEIGHTS, POINT[0], label) == pytest.approx(distance)


def test_distance_is_zero_while_a_classifier_is_untrained():
    weights = np.array([[3, 4, 1], [0, 0, 1], [1, 0, -4]], np.float32)
    assert [OneVsOne(3).distance(weights, POINT[0], k) for k in range(3)] == pytest.approx([0, 1.6, 0])


def test_loss_is_the_mean_hinge_over_the_labels_classifiers():
    loss = Svm(2, 3).loss(WEIGHTS.ravel(), POINT.repeat(3, axis=0), np.arange(3))
    assert loss == pytest.approx((0 + 0 + 9 + 4 + 2 + 0) / 6)


def test_the_model_predicts_without_numba():
    code = (
        "import sys, numpy; from airloom_core.learning.svm.model import Svm; svm = Svm(2, 3); "
        "svm.predict(svm.initial(None), numpy.ones((1, 2))); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
