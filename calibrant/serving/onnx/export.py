"""A model's whole graph, checked with onnxruntime and then written."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from calibrant.arrays import Floats
from calibrant.errors import InputError
from calibrant.models.contents import training_rows_in
from calibrant.models.model import CalibratedModel
from calibrant.serving.exports import (
    Export,
    ExportInput,
    describe,
    is_text,
    notes_on,
    probes_of,
    refuse_text,
)
from calibrant.serving.formulas import calibrated, complete, scores_of
from calibrant.serving.onnx.graph import OnnxGraph
from calibrant.serving.onnx.inputs import inputs_of, read_inputs, without_unreadable
from calibrant.workspace.folders import replacing

OUTPUT = "probabilities"
TOLERANCE = 1e-5
_BATCH_ROWS = 500


def export_model(model: CalibratedModel, path: Path) -> Export:
    """Write a model as an ONNX file, unless onnxruntime then gives other probabilities."""
    with replacing(path) as draft:
        content, probes = graph_of(model).SerializeToString(), probes_of(model)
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
            ExportInput(
                name=each.name, type="string" if is_text(each) else "double", holds=describe(each)
            )
            for each in model.schema.columns
        ],
        classes=list(model.target.classes),
        threshold=model.threshold,
        checked_rows=len(probes),
        largest_difference=difference,
        training_rows=training_rows_in(model.scorer),
        notes=notes_on(model),
    )


def graph_of(model: CalibratedModel) -> onnx.ModelProto:
    """Make the graph from the user's columns to ``(rows, classes)`` calibrated probabilities."""
    refuse_text(list(model.schema.columns))
    if OUTPUT in model.schema.names:
        raise InputError(
            f"The column {OUTPUT!r} has the name of the graph's output. Rename it, and train again."
        )
    graph = OnnxGraph(model.schema.names)
    values = read_inputs(graph, model.schema)
    probabilities = complete(calibrated(model.calibrator, scores_of(model.scorer, values)))
    made = graph.finished(
        without_unreadable(probabilities, values, model.schema), OUTPUT, model.name
    )
    made.producer_name, made.producer_version = "calibrant", version("calibrant")
    made.doc_string = " ".join([f"{model.name}, for {model.target.name!r}.", *notes_on(model)])
    facts = {
        "classes": model.target.classes,
        "threshold": model.threshold,
        "levels": {each.name: each.levels for each in model.schema.columns if is_text(each)},
    }
    onnx.helper.set_model_props(made, {key: json.dumps(fact) for key, fact in facts.items()})
    return made


def _run(content: bytes, model: CalibratedModel, values: Floats) -> Floats:
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    batches = np.split(values, range(_BATCH_ROWS, len(values), _BATCH_ROWS))
    return np.vstack([session.run([OUTPUT], inputs_of(model.schema, each))[0] for each in batches])
