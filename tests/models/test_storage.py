import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import samples
from calibrant import Model
from calibrant.errors import InputError
from calibrant.models.scorers import Blend
from calibrant.models.storage import load_model, save_model
from samples import BUILT_IN, loans

ROWS = loans(40, seed=1)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("table", [samples.loans, samples.graded])
def test_a_stored_model_gives_the_same_probabilities_without_pickle(name, table):
    model = samples.model(name, "isotonic", table)
    save_model(model, Path("m"))
    assert sorted(file.name for file in Path("m").iterdir()) == ["arrays.npz", "model.json"]
    np.testing.assert_array_equal(
        Model(load_model(Path("m"))).predict_proba(ROWS), Model(model).predict_proba(ROWS)
    )


def test_a_users_estimator_is_stored_with_pinned_versions():
    settings = {
        "models": {
            "own": {"estimator": "lightgbm.LGBMClassifier", "linear_tree": True, "n_estimators": 5}
        }
    }
    model = samples.trained(loans(300), settings)["own+platt"].model
    requirements = save_model(model, Path("m"))
    assert {"lightgbm", "scikit-learn"} <= {each.split("==")[0] for each in requirements}
    np.testing.assert_array_equal(
        Model(load_model(Path("m"))).predict_proba(ROWS), Model(model).predict_proba(ROWS)
    )


def edit_manifest(**changes):
    manifest = Path("m/model.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("m/arrays.npz").write_bytes(b"PK"), "arrays.npz is not the file"),
        (lambda: Path("m/arrays.npz").unlink(), "damaged"),
        (lambda: Path("m/model.json").write_text("{"), "damaged"),
        (lambda: edit_manifest(scorer_settings={"link": "margin"}), "no longer gives"),
        (lambda: edit_manifest(format=99), "Upgrade Calibrant"),
    ],
)
def test_a_damaged_model_is_refused(damage, message):
    save_model(samples.model(), Path("m"))
    damage()
    with pytest.raises(InputError, match=message):
        load_model(Path("m"))


def test_scorers_inside_scorers_come_back_whole():
    own = {"models": {"own": {"estimator": "sklearn.neighbors.KNeighborsClassifier"}}}
    black_box = samples.trained(loans(), own)["own+platt"].model.scorer
    forest, svm = (samples.model(name).scorer for name in ("forest", "svm"))
    inner = Blend("logit", (forest, black_box), np.array([0.5, 0.2]), np.zeros(1), 0.01)
    outer = Blend("logit", (svm, inner), np.array([0.3, 0.9]), np.ones(1), 0.01)
    model = replace(samples.model(), scorer=outer)
    save_model(model, Path("m"))
    back = load_model(Path("m"))
    assert [type(each) for each in back.scorer.members[1].members] == [
        type(forest),
        type(black_box),
    ]
    np.testing.assert_array_equal(Model(back).predict_proba(ROWS), Model(model).predict_proba(ROWS))
