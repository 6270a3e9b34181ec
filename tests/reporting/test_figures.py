import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import samples
from calibrant.evaluation.study import study_model
from calibrant.reporting.artifacts import assessment_files, comparison_files, study_files
from calibrant.reporting.reliability import together_figure
from calibrant.training.pipeline import prepare, run_pipeline


@pytest.mark.filterwarnings("error:constrained_layout", "ignore:Glyph")
@pytest.mark.parametrize(
    ("long", "table"), [("W" * 60, samples.loans), ("客户" * 30, samples.graded)]
)
def test_no_label_is_clipped_however_long_the_names(long, table):
    frame = table(900)
    frame = frame.assign(**{name: long + frame[name] for name in ("region", "default")})
    frame = frame.rename(columns={name: name + long for name in ("income", "age", "region")})
    settings = {
        "models": {long: {"estimator": "logistic"}, "tree": {}},
        "calibrators": ["raw", "temperature"],
        "evaluation.subgroups": "region" + long,
        "explain": {"rows": 20, "lime": {"rows": 0, "max_samples": 2048}},
    }
    config, dataset = samples.config_for(settings), samples.dataset_of(frame, settings)
    setup = prepare(dataset, config)
    split, comparison = setup.split, run_pipeline(setup)
    winner = comparison.winner

    files = comparison_files(comparison) | assessment_files(winner.name, winner.assessment, "k")
    files |= study_files(study_model(winner.model, dataset, split, config), "k")

    inked = pd.Series({name: edge_is_inked(png) for name, png in files.items() if ".png" in name})
    assert len(inked) > 9 and inked.index[inked].tolist() == []


def edge_is_inked(png):
    shades = np.asarray(Image.open(io.BytesIO(png)).convert("L"))
    return min(shades[:, :3].min(), shades[:, -3:].min(), shades[[0, -1]].min()) < 200


def test_a_rare_outcomes_histogram_lies_on_the_scale_of_its_curve():
    rng = np.random.default_rng(0)
    p = rng.beta(0.5, 25, 3000)
    ranked = samples.audited(pd.DataFrame({"p": p, "y": rng.random(3000) < p})).ranked
    curve, histogram = together_figure.__wrapped__(ranked).axes
    places = [ax.transData.transform((0.01, 0))[0] for ax in (curve, histogram)]
    assert places[0] == pytest.approx(places[1])
