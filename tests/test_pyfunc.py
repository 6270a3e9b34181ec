import httpx
import pytest

import samples
from calibrant import Model, predict
from calibrant.servers.processes import HOST, answers, claim_port
from calibrant.tracking.mlflow_models import save_mlflow_model
from calibrant.training.pipeline import prepare, run_pipeline
from services import BIN, fresh_environment, started, wait_for

pytestmark = pytest.mark.xdist_group("params")
GOOD = {"income": 50, "age": 40, "region": "north", "owner": "no"}
MISSPELT = {"incme" if key == "income" else key: cell for key, cell in GOOD.items()}


@pytest.fixture(scope="module")
def model():
    rules = {"mutable": {"income": "increasing"}, "reason_codes": {"age": "A1"}, "bootstrap": 3}
    settings = {"models": "logistic", "explain": rules}
    setup = prepare(samples.dataset_of(samples.loans()), samples.config_for(settings))
    return run_pipeline(setup).winner.model


@pytest.fixture(scope="module")
def post(model, tmp_path_factory):
    """Send a request to MLflow's own server of that model."""
    folder, port = tmp_path_factory.mktemp("served"), claim_port()
    save_mlflow_model(model, folder / "model")
    serve = [BIN / "mlflow", "models", "serve", "-m", "model", "-p", port, "--env-manager", "local"]
    with started(serve, folder / "log", cwd=folder, env=fresh_environment()):
        wait_for(lambda: answers(f"http://{HOST}:{port}/ping"))
        yield lambda **body: httpx.post(f"http://{HOST}:{port}/invocations", timeout=60, json=body)


@pytest.mark.filterwarnings("ignore:The range of 3 refits")
@pytest.mark.parametrize("key", ["dataframe_records", "inputs", "instances"])
def test_params_give_all_that_python_gives(post, model, key):
    records = [GOOD | {"income": 30, "age": 17}, GOOD | {"region": "mars"}]
    asked = {"reasons": "adverse", "coverage": 0.9}
    asked |= dict.fromkeys(("explain", "interval", "unusual", "what_if"), True)
    served = post(**{key: records}, params=asked).raise_for_status().json()["predictions"]
    assert served == predict(Model(model), records, **asked).to_dict("records")
    refused, foreign = served
    assert refused["reason_code_2"] == "A1" and refused["what_if"][0]["changes"]["income"] > 30
    assert refused["probability_yes_low"] < refused["probability_yes_high"]
    assert "age is 17, outside" in refused["unusual"][0] and "'mars'" in foreign["unusual"][0]


def test_without_params_the_answer_has_the_probabilities_and_the_prediction(post):
    records = [GOOD | {"income": None, "comment": "new"}, GOOD]
    first, _ = post(dataframe_records=records).raise_for_status().json()["predictions"]
    assert list(first) == ["probability_no", "probability_yes", "prediction"]


@pytest.mark.parametrize("key", ["dataframe_records", "inputs"])
@pytest.mark.parametrize(
    ("records", "params", "cause"),
    [
        ([GOOD | {"income": True}], {}, "Row 1: column 'income' has True, which is not a number"),
        ([GOOD, GOOD | {"income": True}], {}, "Row 2: column 'income' has True"),
        ([GOOD | {"age": [1, 2]}], {}, "Row 1: column 'age' has [1, 2]"),
        ([GOOD | {"region": {"a": 1}}], {}, "Row 1: column 'region' has {'a': 1}"),
        ([GOOD | {"age": 10**400}], {}, "Row 1: column 'age' has 1000"),
        ([GOOD, MISSPELT], {}, "Row 2 has 'incme' and no 'income'"),
        ([MISSPELT], {}, "The table lacks columns that the model needs: 'income'"),
        ([GOOD | {"income": "high"}], {}, "The table, row 1: column 'income' has 'high'"),
        ([GOOD], {"coverage": 90}, "The coverage is 90"),
        ([GOOD], {"reasons": "advers"}, "There are no reasons of the kind 'advers'"),
    ],
)
def test_a_bad_request_gets_a_400_that_starts_with_the_cause(post, key, records, params, cause):
    answer = post(**{key: records}, params=params)
    assert answer.status_code == 400
    assert answer.json()["message"].startswith(cause)
    assert "Traceback" not in answer.text
