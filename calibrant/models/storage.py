"""A model on disk: ``model.json`` and ``arrays.npz``, read without pickle.

A user's own estimator adds ``estimator.skops``. The arrays and files of a scorer inside another
have the names that they would have alone, after a prefix such as ``member0.``.

Everything here is a stored format: a change that an older file cannot satisfy needs a new
`FORMAT` and a migration.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import BaseModel

from ..arrays import Floats
from ..columns.schema import Schema
from ..columns.strings import carrying, strings_as_arrays, with_stored_strings
from ..columns.target import Target
from ..config import Policy
from ..errors import InputError, listing
from .calibrators import Calibrator
from .contents import MADE_UP, holdings, without_real_rows
from .encoding import Encoder
from .libraries import read_estimator
from .model import (
    Background,
    CalibratedModel,
    HeldOut,
    Provenance,
    Reference,
    Refit,
    fingerprints_of,
)
from .scorers import SCORERS, Scorer
from .scorers.estimator import Input

_ESTIMATOR = "estimator.skops"


class _Details(BaseModel):
    """The fields that are stored as JSON, for the kinds of scorer that have them."""

    inputs: tuple[Input, ...] = ()
    member_schema: Schema | None = None
    calibrator: Calibrator | None = None


class ScorerRecord(BaseModel):
    """What the manifest says of a scorer, and of each scorer inside it."""

    scorer: str
    scorer_settings: dict[str, str | float]
    scorer_details: _Details = _Details()
    members: list["ScorerRecord"] = []


@dataclass
class Contents:
    """A model's arrays by key, and its estimators by file name."""

    arrays: dict[str, Any] = field(default_factory=dict)
    estimators: dict[str, Any] = field(default_factory=dict)


def _take_apart(scorer: Scorer, contents: Contents, prefix: str = "") -> ScorerRecord:
    """Add a scorer's arrays and estimators to ``contents``, and describe the rest of it."""
    parts = _fields_of(scorer)
    arrays = {key: part for key, part in parts.items() if isinstance(part, np.ndarray)}
    contents.arrays |= _prefixed(f"{prefix}scorer", arrays)
    if "encoder" in parts:
        contents.arrays |= _prefixed(f"{prefix}encoder", _fields_of(parts["encoder"]))
    if "estimator" in parts:
        contents.estimators[prefix + _ESTIMATOR] = parts["estimator"]
    return ScorerRecord(
        scorer=next(name for name, kind in SCORERS.items() if type(scorer) is kind),
        scorer_settings={key: part for key, part in parts.items() if isinstance(part, str | float)},
        scorer_details=_Details.model_validate(parts),
        members=[
            _take_apart(member, contents, f"{prefix}member{at}.")
            for at, member in enumerate(parts.get("members", ()))
        ],
    )


def _put_together(
    record: ScorerRecord, contents: Contents, schema: Schema, prefix: str = ""
) -> Scorer:
    """Rebuild the scorer that `_take_apart` described."""
    kind, details = SCORERS[record.scorer], record.scorer_details
    builders: dict[str, Callable[[], Any]] = {
        "encoder": lambda: Encoder(**_under(f"{prefix}encoder", contents.arrays)),
        "estimator": lambda: contents.estimators[prefix + _ESTIMATOR],
        "schema": lambda: schema,
        "members": lambda: tuple(
            _put_together(member, contents, details.member_schema or schema, f"{prefix}member{at}.")
            for at, member in enumerate(record.members)
        ),
    }
    built = {part.name: builders[part.name]() for part in fields(kind) if part.name in builders}
    built |= {key: part for key, part in details if part}
    parts: dict[str, Any] = _under(f"{prefix}scorer", contents.arrays) | record.scorer_settings
    return kind(**parts, **built)


def _fields_of(instance: Any) -> dict[str, Any]:
    """Give a dataclass's fields by name, without copying them."""
    return {each.name: getattr(instance, each.name) for each in fields(instance)}


def _prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Put a prefix before each array's key, and leave out those that are None."""
    return {f"{prefix}.{key}": array for key, array in arrays.items() if array is not None}


def _under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the arrays that `_prefixed` named, under their own keys."""
    start = f"{prefix}."
    return {key.removeprefix(start): each for key, each in arrays.items() if key.startswith(start)}


FORMAT = 3
"""Format 2 let a scorer have members, and format 3 holds no real row. Each reads the one before."""
FOLDER = "calibrant"
"""An MLflow model has the files in this folder, under ``data``."""
_MANIFEST, _ARRAYS = "model.json", "arrays.npz"


class RefitRecord(BaseModel):
    """What the manifest says of one bootstrap refit."""

    scorer: ScorerRecord | None
    calibrator: Calibrator


class Manifest(ScorerRecord):
    """The content of ``model.json``."""

    format: int
    name: str
    holds: list[str] = []
    """What the files hold of the training table, for whoever is handed them."""
    columns: Schema
    target: Target
    calibrator: Calibrator
    threshold: float | None
    provenance: Provenance
    policy: Policy = Policy()
    refits: tuple[RefitRecord, ...] = ()
    requirements: list[str]
    """The pinned libraries of a user's own estimator. Format 1 also lists Calibrant."""
    sha256: dict[str, str]


def save_model(model: CalibratedModel, folder: Path) -> list[str]:
    """Write the model into a new folder, and give the libraries that its estimators need."""
    if model.has_real_rows:
        model = without_real_rows(model)
        warnings.warn(
            f"{model.name} is stored without the training rows that it had, but this had to stay "
            f"for it to score as before. {' '.join(holdings(model))}",
            stacklevel=2,
        )
    folder.mkdir(parents=True)
    contents, probes = Contents(), _probes(model.background.sample)
    scorer = _take_apart(model.scorer, contents)
    refits = [
        RefitRecord(
            scorer=_take_apart(each.scorer, contents, f"refit{at}.") if each.scorer else None,
            calibrator=each.calibrator,
        )
        for at, each in enumerate(model.refits)
    ]
    arrays = {
        **contents.arrays,
        **_prefixed("background", _fields_of(model.background)),
        **_prefixed("reference", _fields_of(model.reference)),
        **_prefixed("held_out", _fields_of(model.held_out) if model.held_out else {}),
        **_prefixed("probes", {"values": probes, "probabilities": model.probabilities(probes)}),
    }
    np.savez_compressed(folder / _ARRAYS, allow_pickle=False, **arrays, **strings_as_arrays(arrays))
    pinned: set[str] = set()
    for name, estimator in contents.estimators.items():
        pinned |= _save_estimator(estimator, folder / name)
    manifest = Manifest(
        **dict(scorer),
        format=FORMAT,
        name=model.name,
        holds=[MADE_UP, *holdings(model)],
        columns=model.schema,
        target=model.target,
        calibrator=model.calibrator,
        threshold=model.threshold,
        provenance=model.provenance,
        policy=model.policy,
        refits=tuple(refits),
        requirements=sorted(pinned),
        sha256={file.name: sha256_of(file) for file in sorted(folder.iterdir())},
    )
    (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest.requirements


def check_storable(scorer: Scorer, for_other_programs: bool = False) -> None:
    """Fail now, as one model, if an estimator would not come back from storage."""
    _take_apart(scorer, contents := Contents())
    for estimator in contents.estimators.values():
        import skops.io

        refusal = f"{type(estimator).__name__} cannot be stored"
        remedy = "Its functions and classes must be in a module, from which they can be imported."
        try:
            stored = skops.io.dumps(estimator)
            skops.io.loads(stored, trusted=(named := skops.io.get_untrusted_types(data=stored)))
        except Exception as error:  # An estimator's own code can raise anything.
            raise InputError(f"{refusal}: {error!r}. {remedy}") from None
        if for_other_programs and (own := [name for name in named if name.startswith("__main__.")]):
            raise InputError(f"{refusal}: only this program has {listing(own)}. {remedy}")


def model_folder(folder: Path) -> Path | None:
    """Find a model's own files in a folder, or in MLflow's folder around them."""
    places = (folder, folder / "data" / FOLDER)
    return next((place for place in places if (place / _MANIFEST).is_file()), None)


def load_model(folder: Path) -> CalibratedModel:
    """Read a model, and check that it still gives the probabilities that it gave when saved."""
    pins: list[str] = []
    try:
        manifest = _read_manifest(folder)
        pins = manifest.requirements if any(name != _ARRAYS for name in manifest.sha256) else []
        with np.load(folder / _ARRAYS, allow_pickle=False) as stored:
            arrays = with_stored_strings(dict(stored))
        model = _assemble(manifest, arrays, folder)
        probes = model.probabilities(arrays["probes.values"])
        unchanged = np.allclose(probes, arrays["probes.probabilities"], rtol=0, atol=1e-7)
    except InputError as error:
        raise _other_versions(pins) or error from None
    except (OSError, ValueError, LookupError, TypeError, BadZipFile) as error:
        raise _damaged(str(error).splitlines()[0]) from None
    if not unchanged:
        versions = ", ".join(manifest.requirements) or f"Calibrant {manifest.provenance.calibrant}"
        cause = f"it no longer gives the probabilities that it gave with {versions}"
        raise _other_versions(pins) or _damaged(cause)
    return model


def _other_versions(pins: list[str]) -> InputError | None:
    """Make the error for an estimator whose libraries are not those that it was stored with."""
    present = {each.name.lower(): each.version for each in distributions()}
    stored = dict(pin.lower().split("==") for pin in pins if not pin.startswith("calibrant"))
    if not (other := [name for name in stored if stored[name] != present.get(name)]):
        return None
    wanted = " ".join(f"{name}=={stored[name]}" for name in other)
    then = ", ".join(f"{name} {stored[name]}" for name in other)
    now = ", ".join(
        f"{name} {present[name]}" if name in present else f"no {name}" for name in other
    )
    return InputError(
        f"The model holds an estimator that was stored with {then}, and does not work with {now}. "
        f"Train it again, or run: pip install {wanted}"
    )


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
    files = [name for name in manifest.sha256 if name != _ARRAYS]
    contents = Contents(arrays, {name: read_estimator(folder / name) for name in files})
    held_out = _under("held_out", arrays)
    model = CalibratedModel(
        manifest.name,
        manifest.columns,
        manifest.target,
        _put_together(manifest, contents, manifest.columns),
        manifest.calibrator,
        Background(**_under("background", arrays)),
        Reference(**_under("reference", arrays)),
        manifest.threshold,
        manifest.provenance,
        manifest.policy,
        HeldOut(**held_out) if held_out else None,
        tuple(
            Refit(
                _put_together(each.scorer, contents, manifest.columns, f"refit{at}.")
                if each.scorer
                else None,
                each.calibrator,
            )
            for at, each in enumerate(manifest.refits)
        ),
    )
    if manifest.format >= 3:
        return model
    real = np.vstack([model.background.sample, model.reference.values])
    return replace(model, fingerprints=np.unique(fingerprints_of(real)), has_real_rows=True)


def _save_estimator(estimator: Any, path: Path) -> set[str]:
    """Save an estimator, and pin its libraries: it is only sure to load in these versions."""
    import skops.io

    skops.io.dump(estimator, path)
    modules = {name.split(".")[0] for name in skops.io.get_untrusted_types(file=path)}
    providers = packages_distributions()
    packages = {package for module in modules for package in providers.get(module, [])}
    return {f"{name}=={version(name)}" for name in packages | {"scikit-learn", "skops"}}


def _probes(sample: Floats) -> Floats:
    """Pick a few rows of unusual mixtures, by shuffling each column by itself."""
    return carrying(np.random.default_rng(0).permuted(sample, axis=0)[:8], sample)


def sha256_of(path: Path) -> str:
    """Hash a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
