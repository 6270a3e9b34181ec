"""A model that was made in Python, kept in a folder or in the registry."""

import tempfile
from pathlib import Path

from calibrant.config import make_config
from calibrant.errors import InputError
from calibrant.evaluation.audit import held_out_contender
from calibrant.evaluation.candidates import Candidate
from calibrant.models.model import CalibratedModel
from calibrant.models.storage import check_storable, model_folder
from calibrant.reporting.text import model_card
from calibrant.tracking.mlflow_models import log_model, save_mlflow_model
from calibrant.tracking.registry import register
from calibrant.tracking.runs import DESCRIPTION, open_run
from calibrant.tracking.store import open_store


def save_to_folder(model: CalibratedModel, folder: Path) -> None:
    """Write an MLflow model whole or not at all, in place of an empty folder or another model."""
    check_storable(model.scorer, for_other_programs=True)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        save_mlflow_model(model, draft := Path(scratch, "new"))
        if folder.exists():
            if folder == Path.cwd() or not _is_replaceable(folder, draft):
                raise InputError(f"{folder} holds something else than a model. Name a new folder.")
            folder.rename(Path(scratch, "old"))
        draft.rename(folder)


def _is_replaceable(folder: Path, draft: Path) -> bool:
    if not folder.is_dir():
        return False
    theirs, ours = ({path.name for path in each.iterdir()} for each in (folder, draft))
    return not theirs or (model_folder(folder) is not None and theirs <= ours)


def register_model(model: CalibratedModel, name: str) -> str:
    """Log the model with its held-out figures, as a run's only candidate, and give its version."""
    check_storable(model.scorer, for_other_programs=True)
    config, made = make_config(None, {"name": name}), model.provenance
    found = held_out_contender(model, config)
    card = model_card(Candidate(model.name, found.predictions, found.assessment, None, model))
    params = {"model": made.base, "calibrator": model.calibrator.method}
    params = made.hyperparameters | params | {"data_digest": made.data_digest}
    store = open_store()
    with (
        open_run(store, config.experiment, "registration") as parent,
        parent.child(model.name, "candidate") as run,
    ):
        tags = {"verdict": found.assessment.verdict, DESCRIPTION: card}
        log_model(run, model, params).log(found.metrics(), params, tags)
    return register(store, config.experiment, run.id)
