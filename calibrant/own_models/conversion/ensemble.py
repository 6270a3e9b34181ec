"""A library's trees in one form, still on that library's own features."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from calibrant.arrays import Flags, Floats, Ints, Link
from calibrant.errors import InputError
from calibrant.models.encoding import Encoder
from calibrant.models.scorers import Trees


class Inexact(InputError):
    """A model cannot be converted exactly. The message is a clause that says why."""


class Categories(NamedTuple):
    """A split sends the categories with these codes one way, and all others the other way."""

    codes: tuple[int, ...]
    go_right: bool


class Nodes(NamedTuple):
    """The arrays that `Trees` describes, for one tree or for all."""

    features: Ints
    thresholds: Floats
    children: Ints
    leaves: Floats
    sizes: Floats
    blanks_go_right: Flags
    categories: Mapping[int, Categories] = {}
    """The nodes that split by categories, whose thresholds mean nothing."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """An ensemble's totals are ``bias`` plus a leaf of each tree. Above a threshold is right."""

    link: Link
    bias: Floats
    roots: Ints
    nodes: Nodes
    single: bool = False
    """Whether the library rounds a feature to single precision before it compares."""
    missing: tuple[float, float] = (np.nan, np.nan)
    """The lowest and highest number that the library takes for a blank."""
    skips_zeros: bool = False
    """Whether it also takes for a blank each zero that a sparse matrix leaves out."""
    encode: Callable[[Any], Any] | None = None
    """If the estimator rearranges its input before the trees see it, this does so."""

    def trees_on(self, encoder: Encoder) -> Trees:
        """Make a scorer whose features are the encoder's, which are single and never blank."""
        features, thresholds, children, leaves, sizes, *_ = self.nodes
        thresholds = rounded_down(thresholds)
        return Trees(
            self.link, encoder, self.bias, self.roots, features, thresholds, children, leaves, sizes
        )


def joined(link: Link, bias: Any, trees: Iterable[Nodes], **reading: Any) -> Ensemble:
    """Join trees, each with its nodes counted from 0, into an ensemble."""
    features, thresholds, children, leaves, sizes, blanks, categories = zip(*trees, strict=True)
    counts = [len(tree) for tree in features]
    roots = np.cumsum([0, *counts[:-1]])
    nodes = Nodes(
        np.concatenate(features).astype(np.int32),
        np.concatenate(thresholds).astype(float),
        (np.concatenate(children) + np.repeat(roots, counts)[:, None]).astype(np.int32),
        np.ascontiguousarray(np.concatenate(leaves), float),
        np.concatenate(sizes).astype(np.float32),
        np.concatenate(blanks).astype(bool),
        {
            int(root + node): split
            for root, splits in zip(roots, categories, strict=True)
            for node, split in splits.items()
        },
    )
    return Ensemble(link, np.array(bias, float).ravel(), roots.astype(np.int32), nodes, **reading)


def in_output(leaves: Floats, output: int, outputs: int) -> Floats:
    """Spread the leaves of a tree that adds to one output alone to ``(nodes, outputs)``."""
    return np.outer(leaves, np.eye(outputs)[output])


def codes_in(bitset: Any) -> tuple[int, ...]:
    """List the bits that are set in a row of 32-bit words, lowest first."""
    bits = np.unpackbits(np.array(bitset, "<u4").view(np.uint8), bitorder="little")
    return tuple(np.flatnonzero(bits).tolist())


def rounded_down(thresholds: Floats) -> Floats:
    """Round thresholds to single precision, keeping every comparison with such a feature."""
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
        return np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
