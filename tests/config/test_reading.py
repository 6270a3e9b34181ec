from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibrant import Config
from calibrant.config import config_text, make_config, parse_settings
from calibrant.errors import InputError
from samples import ROOT


def read(text, **overrides):
    Path("c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return make_config("c.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("split: {flods: 3}", "no setting 'flods'. Did you mean 'folds'?"),
        ("target: y", "Did you mean 'data.target'?"),
        ("split: {folds: 1}", "split.folds is '1', but should be greater than or equal to 2"),
        ("seed: 1\nseed: 2", "line 2 is not valid YAML: 'seed' is set twice"),
        ("name: a/b", "may hold only letters"),
        ("monitor: {cron: nightly}", "no cron schedule"),
        ("monitor: {timezone: Mars/Olympus}", "no time zone"),
        ("- a\n- b", "is not a config"),
        ("name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("# " + "x" * 300_000, "too big for a config"),
    ],
    ids=lambda text: text[:30],
)
def test_a_wrong_config_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError) as refused:
        read(text)
    assert message in str(refused.value)


def test_aliases_that_expand_without_bound_are_refused():
    lines = ["a0: &a0 [1]"] + [f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="expands"):
        read("\n".join(lines))


def test_a_password_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="CALIBRANT_DB_PASSWORD") as refused:
        read("data: {path: 'postgresql://me:hunter2@127.0.0.1/db'}")
    assert "hunter2" not in str(refused.value)


def test_words_and_codes_stay_text():
    config = read("data: {positive: no, drop: [007, on]}\nmodels: {svm: {tol: 1e-3}}")
    assert (config.data.positive, config.data.drop) == (["no"], ["007", "on"])
    assert config.models["svm"].model_extra == {"tol": 0.001}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_is_read(encoding):
    assert read("name: café\r\nseed: 3\r\n".encode(encoding)).name == "café"


def test_an_override_of_one_model_keeps_the_others():
    config = read("seed: 3", **parse_settings(["models.forest.n_estimators=7", "seed=4"]))
    assert list(config.models) == list(Config().models)
    assert (config.models["forest"].model_extra, config.seed) == ({"n_estimators": 7}, 4)


def test_paths_are_read_from_the_folder_of_the_config(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/c.yaml").write_text("data: {path: t.csv}")
    assert Path(make_config("deep/c.yaml").data.path) == Path("deep/t.csv")


@given(st.lists(st.text(min_size=1) | st.sampled_from(["1e3", "no", "007", "null", "1.0"])))
def test_a_written_config_reads_back_the_same(names):
    config = make_config(None, {"data.drop": names})
    assert read(config_text(config, with_defaults=True)) == config


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_each_example_config_is_valid(path):
    config = make_config(path)
    assert config.monitor.path or Path(config.data.path).exists()
