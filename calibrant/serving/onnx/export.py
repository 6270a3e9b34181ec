"""A model's whole graph, checked with onnxruntime and then written."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from calibrant.arrays import Floats, sample_rows
from calibrant.errors import InputError, listing
from calibrant.models.contents import holdings, training_rows_in
from calibrant.models.model import CalibratedModel
from calibrant.results import Result
from calibrant.serving.onnx.graph import Graph
from calibrant.serving.onnx.inputs import (
    describe,
    inputs_of,
    is_text,
    read_inputs,
    without_unreadable,
)
from calibrant.serving.onnx.nodes import calibrated, complete, scores_of
from calibrant.workspace.folders import replacing

OUTPUT = "probabilities"
TOLERANCE = 1e-5
_CHECKED_ROWS, _BATCH_ROWS = 1000, 500


class GraphInput(Result):
    """This is one input of the graph."""

    name: str
    type: str
    holds: str


class Export(Result):
    """This is what `calibrant export` tells of the file that it wrote."""

    model: str
    output: str
    inputs: list[GraphInput]
    classes: list[str]
    threshold: float | None
    checked_rows: int
    largest_difference: float
    training_rows: int
    """The file holds this many training rows, as support vectors."""
    notes: list[str]


def export_model(model: CalibratedModel, path: Path) -> Export:
    """Write a model as an ONNX file, unless onnxruntime then gives other probabilities."""
    with replacing(path) as draft:
        content, probes = graph_of(model).SerializeToString(), _probes(model)
        difference = np.abs(_run(content, model, probes) - model.probabilities(probes)).max()
        if not difference <= TOLERANCE:
            raise InputError(
                f"The graph of {model.name} differs from the model by {difference:.2g} in "
                f"onnxruntime {onnxruntime.__version__}, so it was not written. "
                "Export another candidate, or serve this one with MLflow."
            )
        draft.write_bytes(content)
    return Export(
        model=model.name,
        output=str(path),
        inputs=[
            GraphInput(
                name=each.name, type="string" if is_text(each) else "double", holds=describe(each)
            )
            for each in model.schema.columns
        ],
        classes=list(model.target.classes),
        threshold=model.threshold,
        checked_rows=len(probes),
        largest_difference=difference,
        training_rows=training_rows_in(model.scorer),
        notes=_notes(model),
    )


def graph_of(model: CalibratedModel) -> onnx.ModelProto:
    """Make the graph from the user's columns to ``(rows, classes)`` calibrated probabilities."""
    if texts := [column.name for column in model.schema.columns if column.kind == "text"]:
        raise InputError(
            f"An export cannot hold the text in {listing(texts)}. Serve the model with MLflow, or "
            "train again with that in data.drop, or as a category in data.kinds."
        )
    if OUTPUT in model.schema.names:
        raise InputError(
            f"The column {OUTPUT!r} has the name of the graph's output. Rename it, and train again."
        )
    graph = Graph(model.schema.names)
    values = read_inputs(graph, model.schema)
    probabilities = complete(calibrated(model.calibrator, scores_of(model.scorer, values)))
    made = graph.finished(
        without_unreadable(probabilities, values, model.schema), OUTPUT, model.name
    )
    made.producer_name, made.producer_version = "calibrant", version("calibrant")
    made.doc_string = " ".join([f"{model.name}, for {model.target.name!r}.", *_notes(model)])
    facts = {
        "classes": model.target.classes,
        "threshold": model.threshold,
        "levels": {each.name: each.levels for each in model.schema.columns if is_text(each)},
    }
    onnx.helper.set_model_props(made, {key: json.dumps(fact) for key, fact in facts.items()})
    return made


def _notes(model: CalibratedModel) -> list[str]:
    notes = holdings(model)
    if model.threshold is not None:
        notes.append(
            f"By its costs, the model predicts {model.target.classes[1]!r} from a probability of "
            f"{model.threshold:.6g}."
        )
    return notes


def _probes(model: CalibratedModel) -> Floats:
    """Give stored rows, and copies in which a tenth of the cells are blanks and odd values."""
    rng, stored = np.random.default_rng(0), model.reference.values
    stored = np.vstack([stored, model.background.sample])
    real = stored[sample_rows(len(stored), _CHECKED_ROWS)]
    made = real[rng.integers(len(real), size=_CHECKED_ROWS)]
    for position, column in enumerate(model.schema.columns):
        if not column.is_probability:
            unknown = [len(column.levels)] if column.kind == "category" else []
            odd = [np.nan, *unknown, *column.infinities, *rng.permutation(len(column.levels))]
            rows = rng.permutation(len(made))[: len(made) // 10]
            made[rows, position] = np.resize(np.array(odd, float), len(rows))
    return np.vstack([real, made])


def _run(content: bytes, model: CalibratedModel, values: Floats) -> Floats:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    batches = np.split(values, range(_BATCH_ROWS, len(values), _BATCH_ROWS))
    return np.vstack([session.run([OUTPUT], inputs_of(model.schema, each))[0] for each in batches])
