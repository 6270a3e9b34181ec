import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import samples
from calibrant.evaluation.study import study_model
from calibrant.formatting import points
from calibrant.reporting.artifacts import assessment_files, comparison_files, study_files
from calibrant.reporting.reliability import reliability_figure, together_figure
from calibrant.reporting.style import Picture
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


def drawn_points(figure):
    """Every point of a figure's lines and markers, and the length of each bar."""
    (ax, *_) = figure.axes
    lines = [each.get_xydata() for each in ax.lines]
    return lines, [bar.get_width() for bars in ax.containers for bar in bars]


@pytest.mark.parametrize("table", [samples.loans, samples.graded])
def test_each_figure_shows_the_table_that_is_logged_beside_it(table, monkeypatch):
    shown = {}
    monkeypatch.setattr(Picture, "files", lambda it, stem, _=True: shown.update({stem: it}) or {})
    settings = {"models": "logistic", "explain": {"rows": 20, "lime": {"rows": 0}}}
    config, dataset = samples.config_for(settings), samples.dataset_of(table(600), settings)
    winner = run_pipeline(setup := prepare(dataset, config)).winner
    study = study_model(winner.model, dataset, setup.split, config)
    files = assessment_files(winner.name, winner.assessment, "k") | study_files(study, "k")
    logged = {
        name[:-4]: pd.read_csv(io.BytesIO(it)) for name, it in files.items() if ".csv" in name
    }

    def first_class(name):
        return logged[name][logged[name]["class"] == logged[name]["class"][0]]

    for name, panel in zip(
        ("reliability", "reliability_isotonic"), shown["reliability"].panels, strict=True
    ):
        assert drawn_points(panel)[0][-1] == pytest.approx(
            first_class(name)[["predicted", "observed"]].to_numpy()
        )
    (stairs,) = shown["histogram"].panels[0].axes[0].patches
    assert stairs.get_data().values == pytest.approx(first_class("histogram")["share"])
    bars = {name: drawn_points(it.panels[0])[1] for name, it in shown.items()}
    importance = logged["explanations/importance"]
    assert bars["explanations/importance"] == pytest.approx(100 * importance["mean_abs_shap"])
    dots = logged["explanations/beeswarm"]
    for column, panel in zip(
        importance["column"], shown["explanations/dependence"].panels, strict=True
    ):
        effects = 100 * dots.loc[dots["column"] == column, "shap"].to_numpy()
        assert any(np.allclose(axis, effects) for axis in drawn_points(panel)[0][0].T)
        assert panel.texts[0].get_text().endswith(f"probability of {dots['class'][0]}")
    for case in study.cases:
        stem = f"explanations/{case.key}_"
        assert bars[stem + "lime"] == pytest.approx(100 * logged[stem + "lime"]["weight"])
        values = logged[stem + "shap"].filter(like="shap_").iloc[0, 1:]
        assert sorted(bars[stem + "waterfall"]) == pytest.approx(sorted(values))
        assert f"by {points(values.abs().max())}" in case.reasons[0]


def test_a_panel_on_a_shared_frame_has_the_pixels_of_one_drawn_whole():
    found = [samples.compared(samples.loans(300, seed)).winner.assessment for seed in (0, 1)]
    shared = [reliability_figure("a", each, "k") for each in found]
    pixels = [np.asarray(Image.open(io.BytesIO(each.png)).convert("L"), int) for each in shared]
    for each in shared[1].panels:
        each.set_label("")
    whole = np.asarray(Image.open(io.BytesIO(shared[1].png)).convert("L"), int)
    assert (abs(pixels[1] - whole) > 40).mean() < 0.0005 < (abs(pixels[0] - whole) > 40).mean()
