"""A model on disk: ``model.json`` and ``arrays.npz``, read without pickle.

A user's own estimator adds ``estimator.skops``. Everything here is a stored format: a change that
an older file cannot satisfy needs a new `FORMAT` and a migration in `load_model`.
"""

import json
from dataclasses import fields
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel

from calibrant.arrays import Floats
from calibrant.data.files import sha256_of
from calibrant.data.schema import Schema
from calibrant.data.target import Target
from calibrant.errors import InputError
from calibrant.models.calibrators import Calibrator
from calibrant.models.encoding import Encoder
from calibrant.models.foreign import Foreign, Trained, read_estimator
from calibrant.models.model import Background, CalibratedModel, Provenance, Reference
from calibrant.models.scorers import Additive, Kernel, Scorer, Trees

FORMAT = 1
_SCORERS: dict[str, type[Scorer]] = {
    "additive": Additive,
    "kernel": Kernel,
    "trees": Trees,
    "foreign": Foreign,
    "trained": Trained,
}
_MANIFEST, _ARRAYS, _ESTIMATOR = "model.json", "arrays.npz", "estimator.skops"


class Manifest(BaseModel):
    format: int
    name: str
    columns: Schema
    target: Target
    scorer: str
    scorer_settings: dict[str, str | float]
    calibrator: Calibrator
    threshold: float | None
    provenance: Provenance
    requirements: list[str]
    sha256: dict[str, str]


def save_model(model: CalibratedModel, folder: Path) -> list[str]:
    """Write the model into a new folder, and give the packages that it needs."""
    folder.mkdir(parents=True)
    parts = _fields(model.scorer)
    arrays = _prefixed("background", model.background) | _prefixed("reference", model.reference)
    arrays |= {f"scorer.{key}": part for key, part in parts.items() if isinstance(part, np.ndarray)}
    if "encoder" in parts:
        arrays |= _prefixed("encoder", parts["encoder"])
    probes = _probes(model.background.sample)
    arrays |= {"probes.values": probes, "probes.probabilities": model.probabilities(probes)}
    np.savez(folder / _ARRAYS, allow_pickle=False, **arrays)
    requirements = [f"calibrant>={version('calibrant')}"]
    if "estimator" in parts:
        requirements += _save_estimator(parts["estimator"], folder / _ESTIMATOR)
    manifest = Manifest(
        format=FORMAT,
        name=model.name,
        columns=model.schema,
        target=model.target,
        scorer=next(name for name, kind in _SCORERS.items() if type(model.scorer) is kind),
        scorer_settings={key: part for key, part in parts.items() if isinstance(part, str | float)},
        calibrator=model.calibrator,
        threshold=model.threshold,
        provenance=model.provenance,
        requirements=requirements,
        sha256={file.name: sha256_of(file) for file in sorted(folder.iterdir())},
    )
    (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return requirements


def load_model(folder: Path) -> CalibratedModel:
    """Read a model, and check that it still gives the probabilities that it gave when saved."""
    try:
        manifest = _read_manifest(folder)
        with np.load(folder / _ARRAYS, allow_pickle=False) as stored:
            arrays = dict(stored)
        model = _assemble(manifest, arrays, folder)
        probes = model.probabilities(arrays["probes.values"])
        unchanged = np.allclose(probes, arrays["probes.probabilities"], rtol=0, atol=1e-7)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, BadZipFile) as error:
        raise _damaged(str(error).splitlines()[0]) from None
    if not unchanged:
        versions = ", ".join(manifest.requirements)
        raise _damaged(f"it no longer gives the probabilities that it gave with {versions}")
    return model


def _damaged(cause: str) -> InputError:
    return InputError(f"The stored model is damaged: {cause}. Restore it, or use another version.")


def _read_manifest(folder: Path) -> Manifest:
    document = json.loads((folder / _MANIFEST).read_bytes())
    if document["format"] > FORMAT:
        raise InputError(
            f"The model has format {document['format']}, and this Calibrant reads up to {FORMAT}. "
            "Upgrade Calibrant."
        )
    manifest = Manifest.model_validate(document)
    for name, digest in manifest.sha256.items():
        if sha256_of(folder / name) != digest:
            raise _damaged(f"{name} is not the file that was saved")
    return manifest


def _assemble(manifest: Manifest, arrays: dict[str, Any], folder: Path) -> CalibratedModel:
    def under(prefix: str) -> dict[str, Any]:
        return {k.removeprefix(f"{prefix}."): a for k, a in arrays.items() if k.startswith(prefix)}

    parts: dict[str, Any] = under("scorer") | manifest.scorer_settings
    if encoder := under("encoder"):
        parts["encoder"] = Encoder(**encoder)
    else:
        parts["schema"] = manifest.columns
    if _ESTIMATOR in manifest.sha256:
        parts["estimator"] = read_estimator(folder / _ESTIMATOR)
    return CalibratedModel(
        manifest.name,
        manifest.columns,
        manifest.target,
        _SCORERS[manifest.scorer](**parts),
        manifest.calibrator,
        Background(**under("background")),
        Reference(**under("reference")),
        manifest.threshold,
        manifest.provenance,
    )


def _save_estimator(estimator: Any, path: Path) -> list[str]:
    """Unlike arrays, an estimator is only sure to load in the versions that saved it."""
    import skops.io

    skops.io.dump(estimator, path)
    modules = {name.split(".")[0] for name in skops.io.get_untrusted_types(file=path)}
    providers = packages_distributions()
    packages = {package for module in modules for package in providers.get(module, [])}
    return [f"{name}=={version(name)}" for name in sorted(packages | {"scikit-learn", "skops"})]


def _probes(sample: Floats) -> Floats:
    """Rows that belong to nobody: each column is shuffled by itself."""
    return np.random.default_rng(0).permuted(sample, axis=0)[:8]


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def _prefixed(prefix: str, instance: Any) -> dict[str, Any]:
    return {f"{prefix}.{name}": array for name, array in _fields(instance).items()}
