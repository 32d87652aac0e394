"""How well predictions match the truth. Each cell counts with the weight of its example."""

from typing import Any

import numpy as np

from mrfdsl.data.coding import in_order


def accuracy(truth: np.ndarray, guess: np.ndarray, example: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    """Accuracy by cell and by example, F1 by label, and F1 over whole spans if the labels are BIO tags."""
    numbers: dict[Any, int] = {}
    actual, guessed = (
        np.array([numbers.setdefault(label, len(numbers)) for label in side.tolist()]) for side in (truth, guess)
    )
    weight, right = weights[example], actual == guessed
    hits, *totals = (
        np.bincount(codes, w, len(numbers))
        for codes, w in ((actual, weight * right), (actual, weight), (guessed, weight))
    )
    present, wrong = (np.bincount(example, cells, len(weights)) > 0 for cells in (None, ~right))
    labels = in_order(numbers)
    report = {
        "accuracy": float(np.average(right, weights=weight)),
        "example_accuracy": float(np.average(~wrong[present], weights=weights[present])),
        "f1": {label: _f1(hits[numbers[label]], sum(totals)[numbers[label]]) for label in labels},  # type: ignore[index]
    }
    if all(isinstance(label, str) and (label in ("O", "B", "I") or label[:2] in ("B-", "I-")) for label in labels):
        wanted, found = (_spans(codes, list(numbers), example) for codes in (actual, guessed))
        sizes = [sum(weight[span[0]] for span in spans) for spans in (wanted & found, wanted, found)]
        report["span_f1"] = _f1(sizes[0], sizes[1] + sizes[2])
    return report


def regression_error(truth: np.ndarray, guess: np.ndarray, example: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    return {"rmse": float(np.sqrt(np.average((truth - guess) ** 2, weights=weights[example])))}


def _f1(hits: float, both_counts: float) -> float:
    return float(2 * hits / both_counts) if both_counts else 0.0


def _spans(codes: np.ndarray, labels: list[str], example: np.ndarray) -> set[tuple[int, int, int]]:
    """First cell, last cell and kind of each span. As in conlleval, an I that continues nothing begins one."""
    kinds = np.unique([label[2:] for label in labels], return_inverse=True)[1][codes]
    inside, begins = (
        np.array(flags)[codes] for flags in zip(*((label != "O", label[0] == "B") for label in labels), strict=True)
    )
    continues = np.append(
        False, inside[1:] & inside[:-1] & ~begins[1:] & (kinds[1:] == kinds[:-1]) & (example[1:] == example[:-1])
    )
    first, last = np.flatnonzero(inside & ~continues), np.flatnonzero(inside & ~np.append(continues[1:], False))
    return set(zip(first.tolist(), last.tolist(), kinds[first].tolist(), strict=True))
