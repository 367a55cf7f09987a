from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from support.workspace import classifier
from tracegold.cases import Case
from tracegold.util.stats import cohen_kappa
from tracegold_eval import scoring
from tracegold_eval.classification.metrics import ClassificationMetrics
from tracegold_eval.record import Attempt, Check

LABELS = ["a", "b", "c", "unsure"]


@pytest.mark.filterwarnings("ignore")
@given(
    st.lists(
        st.tuples(st.sampled_from(LABELS), st.sampled_from(LABELS), st.integers(0, 20).map(lambda n: n / 20)),
        min_size=1,
        max_size=30,
    )
)
def test_the_arithmetic_agrees_with_scikit_learn(rows):
    kind = ClassificationMetrics({"dimensions": {"d": {"labels": LABELS, "abstain": "unsure"}}, "coverage": 0.5}, 1)
    attempts = (
        [Attempt(output={"d": said, "confidence": sure}, checks={"ok": Check(true == said, None, "LabelsMatch")})]
        for true, said, sure in rows
    )
    scores = scoring.score(
        [
            scoring.case_result(Case("c", {}, {"d": row[0]}), each, None, kind)
            for row, each in zip(rows, attempts, strict=True)
        ],
        kind,
    )
    found, (true, said, _) = scores.metrics, zip(*rows, strict=True)
    present = sorted(set(true))
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(true, said))
    assert found["d.macro_f1"] == pytest.approx(
        sk.f1_score(true, said, labels=present, average="macro", zero_division=0)
    )
    for name, values in zip(
        ("precision", "recall", "f1", "support"),
        sk.precision_recall_fscore_support(true, said, labels=present, zero_division=0),
        strict=True,
    ):
        assert [found[f"d.{label}.{name}"] for label in present] == pytest.approx(values)
    assert [
        [scores.details["confusion"]["d"][row].get(column, 0) for column in LABELS] for row in LABELS
    ] == sk.confusion_matrix(true, said, labels=LABELS).tolist()
    answered = [(one == other, sure) for one, other, sure in rows if other != "unsure"]
    assert found["coverage"] == pytest.approx(len(answered) / len(rows))
    if answered:
        bins = [[row for row in answered if min(int(row[1] * 10), 9) == number] for number in range(10)]
        assert found["ece"] == pytest.approx(
            sum(abs(sum(right - sure for right, sure in each)) for each in bins) / len(answered), abs=1e-9
        )
        kept = [
            [right for right, sure in answered if sure >= point["threshold"]]
            for point in scores.details["risk_coverage"]
        ]
        assert [point["risk"] for point in scores.details["risk_coverage"]] == pytest.approx(
            [1 - sum(each) / len(each) for each in kept]
        )
        assert found["accuracy_at_coverage"] == pytest.approx(
            next((sum(each) / len(each) for each in kept if len(each) >= len(rows) / 2), None)
        )
    if (kappa := cohen_kappa(Counter(zip(true, said, strict=True)))) is not None:
        assert kappa == pytest.approx(sk.cohen_kappa_score(true, said))


def test_false_positives_false_negatives_and_errors_are_listed_apart_with_reasons(ws):
    answers = {
        "a": "fire",
        "b": {"alert": "fire", "reason": "a rumour", "confidence": 0.9},
        "c": {"alert": "quiet", "reason": "too vague"},
    }
    result = classifier(ws, answers, {"a": "fire", "b": "quiet", "c": "fire", "d": "fire"}).score(code=1)
    assert [
        result["metrics"][name] for name in ("precision", "accuracy", "false_positives", "false_negatives", "errors")
    ] == [0.5, 0.25, 1, 1, 1]
    assert result["metrics"]["recall"] == pytest.approx(1 / 3)
    details = result["saved"]["details"]
    assert [details[key] for key in ("false_positives", "false_negatives", "errors")] == [
        [{"name": name, "reason": why}]
        for name, why in (("c1", "a rumour"), ("c2", "too vague"), ("c3", "KeyError: 'd'"))
    ]
    assert details["confident_failures"] == [{"name": "c1", "confidence": 0.9}]
