"""A trained model as one party's inputs, and the circuit that applies it."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hushkit.common.errors import UsageError
from hushkit.mage.dsl import boundary, intervals
from hushkit.mage.dsl.arrays import SecretArray, as_secret, number, secret
from hushkit.mage.dsl.elementary import sigmoid
from hushkit.mage.dsl.functions import choose, maximum, rounded
from hushkit.mage.dsl.intervals import Number
from hushkit.mage.dsl.products import matmul
from hushkit.mage.dsl.statistics import argmax
from hushkit.mage.formats.types import Party, Ranged, as_party, fixed, integer, ranged
from hushkit.mage.models.importing import Layer, Tree, parameters_of

# The first layer's weights span the scales of the features, and so need more digits.
_FIRST_DIGITS, _DIGITS = 7, 5
_ACTIVATIONS: dict[str, Callable[[SecretArray, int], SecretArray]] = {
    "identity": lambda x, _places: x,
    "relu": lambda x, _places: maximum(x, 0),
    "logistic": lambda x, places: sigmoid(x, places=places),
    "tanh": lambda x, places: sigmoid(x * 2, places=places) * 2 - 1,
}


class Model:
    """Call it in a program, on rows of features. Its owner passes `inputs` to the run.

    The plan shows its kind, its sizes, and the power of ten that bounds each array of parameters.
    """

    def __init__(self, source: Any, party: Party, name: str, places: int, shares: bool) -> None:
        self._party, self._name, self._places, self._shares = party, name, places, shares
        self._features, layers, trees, self.classes = parameters_of(source)
        self.inputs: dict[str, NDArray[Any]] = {}
        self._types: dict[str, Ranged] = {}
        self._activations = [each.activation for each in layers]
        self._add_layers(layers)
        self._depth = self._add_trees(trees) if trees else 0
        if self.classes is not None:
            is_whole = self.classes.dtype.kind in "biu" or (
                self.classes.dtype.kind == "f" and not (self.classes % 1).any()
            )
            self._add(
                "labels",
                self.classes.astype(np.int64) if is_whole else np.arange(len(self.classes)),
                places=0,
            )

    def _add(
        self,
        part: str,
        values: Any,
        *,
        digits: int = 0,
        places: int | None = None,
        least_places: int = 0,
        dtype: Ranged | None = None,
    ) -> None:
        exponent = math.floor(math.log10(np.abs(values).max() or 1)) + 1
        places = max(0, digits - exponent) if places is None else places
        places = max(places, least_places)
        self._types[part] = dtype or fixed(-(10.0**exponent), 10.0**exponent, places)
        self.inputs[f"{self._name}.{part}"] = values

    def _add_layers(self, layers: Sequence[Layer]) -> None:
        for k, layer in enumerate(layers):
            self._add(
                f"weights{k}", layer.weights.astype(float), digits=_DIGITS if k else _FIRST_DIGITS
            )
            self._add(f"bias{k}", layer.bias.astype(float), places=self._places + 2)

    def _add_trees(self, trees: Sequence[Tree]) -> int:
        """Level by level, with all trees padded alike. A leaf is its own child on later levels."""
        levels, depth = [[0] for _ in trees], 0
        while any((tree.left[nodes] >= 0).any() for tree, nodes in zip(trees, levels, strict=True)):
            width = 1 << (max(map(len, levels)) - 1).bit_length()
            tests = np.zeros((4, width, len(trees)))
            for t, tree in enumerate(trees):
                nodes, levels[t] = levels[t], []
                for at, node in enumerate(nodes):
                    forks = tree.left[node] >= 0
                    tests[:, at, t] = (
                        len(levels[t]),
                        forks,
                        *forks * np.array([tree.feature[node], tree.threshold[node]]),
                    )
                    levels[t] += [tree.left[node], tree.right[node]] if forks else [node]
            self._add(f"child{depth}", tests[0], dtype=integer(0, 2 * width - 2))
            self._add(f"forks{depth}", tests[1], dtype=integer(0, 1))
            self._add(f"feature{depth}", tests[2], dtype=integer(0, self._features - 1))
            # Rounded down, but not past a number that a float only just misses.
            unit = 10**self._places
            self._add(
                f"threshold{depth}", np.floor(tests[3] * unit + 1e-3) / unit, places=self._places
            )
            depth += 1
        width = 1 << (max(map(len, levels)) - 1).bit_length()
        leaves = [
            np.pad(t.scores[nodes], ((0, width - len(nodes)), (0, 0)))
            for t, nodes in zip(trees, levels, strict=True)
        ]
        least = self._places + 1 if self.classes is None else 0
        self._add("scores", np.stack(leaves, axis=1), digits=_DIGITS + 1, least_places=least)
        return depth

    def _types_for(self, rows: Number) -> dict[str, Ranged]:
        if not self._activations:
            if rows.places > self._places:
                raise UsageError(
                    f"the features have {rows.places} decimal places, and the trees' thresholds "
                    f"only {self._places}",
                    hint=f"Pass mage.model(..., places={rows.places}).",
                )
            return self._types
        # A weight's rounding error is multiplied by its feature, however small the weight is.
        largest = max(-rows.low, rows.high, 1)
        # Scores that are only compared need a place less than a regression's values.
        kept = self._places - (1 if self.classes is None else 2)
        needed = math.ceil(math.log10(largest)) - rows.places + kept
        first = self._types["weights0"]
        finer = 10 ** (more := max(0, needed - first.places))
        widened = ranged(first.least * finer, first.greatest * finer, first.places + more)
        return self._types | {"weights0": widened}

    def _declared(self, rows: Number) -> Iterator[tuple[str, SecretArray]]:
        for (part, dtype), (name, values) in zip(
            self._types_for(rows).items(), self.inputs.items(), strict=True
        ):
            yield part, boundary.input(name, self._party, dtype, values.shape)

    def __call__(self, rows: Any) -> SecretArray:
        """A label for each row, or its place in `classes` if those are text; or a regression."""
        x = as_secret(rows)
        parts = dict(self._declared(number(x)))
        if x.ndim != 2 or x.shape[1] != self._features:
            raise UsageError(f"the model takes rows of {self._features} features, not {x.shape}")
        for k, activation in enumerate(self._activations):
            x = matmul(x, parts[f"weights{k}"], shares=self._shares) + parts[f"bias{k}"]
            if activation != "identity" or k + 1 < len(self._activations):
                x = _ACTIVATIONS[activation](rounded(x, self._places), self._places)
        if "scores" in parts:
            x = self._walk(x, parts)
        if self.classes is None:
            return rounded(x[:, 0] if x.shape[1] == 1 else x, self._places)
        best = (x[:, 0] > 0).astype(integer(0, 1)) if x.shape[1] == 1 else argmax(x, axis=1)
        return choose(best, parts["labels"])

    def _walk(self, x: SecretArray, parts: dict[str, SecretArray]) -> SecretArray:
        node = (x[:, :1] * 0).astype(integer(0, 0))
        for depth in range(self._depth):
            node = _within(node, len(parts[f"child{depth}"]))
            child, forks, feature, threshold = (
                choose(node, parts[f"{part}{depth}"])
                for part in ("child", "forks", "feature", "threshold")
            )
            node = child + (choose(feature, x.T[:, :, None]) > threshold) * forks
        scores = choose(_within(node, len(parts["scores"]))[:, :, None], parts["scores"])
        total: SecretArray = scores.sum(axis=1)
        return total


def _within(index: SecretArray, length: int) -> SecretArray:
    return secret(intervals.within(number(index), 0, length - 1))


def model(
    source: Any,
    party: Party = Party.GARBLER,
    *,
    name: str = "model",
    places: int = 4,
    shares: bool = True,
) -> Model:
    """Make a secret of a fitted scikit-learn estimator, or of an ONNX model or its file.

    Thresholds and hidden values keep `places` decimal places. `shares` is as for `matmul`.
    """
    fixed(0, 0, places)
    return Model(source, as_party(party), name, places, shares)
