"""Estimates with 95% confidence intervals."""

import math
import statistics
from collections.abc import Sequence

from pydantic import BaseModel


class Estimate(BaseModel):
    """A single sample gives no interval."""

    mean: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def around(cls, centre: float, margin: float | None) -> "Estimate":
        if margin is None:
            return cls(mean=centre)
        return cls(mean=centre, low=centre - margin, high=centre + margin)

    @property
    def margin(self) -> float | None:
        return None if self.high is None else self.high - self.mean

    def times(self, factor: float) -> "Estimate":
        return Estimate.around(factor * self.mean, self.margin and factor * self.margin)

    def relative_to(self, other: "Estimate") -> "Estimate | None":
        """For independent estimates, to first order."""
        if other.mean == 0:
            return None
        quotient = self.mean / other.mean
        if self.margin is None or other.margin is None:
            return Estimate(mean=quotient)
        return Estimate.around(
            quotient, math.hypot(self.margin, quotient * other.margin) / abs(other.mean)
        )


def mean(values: Sequence[float]) -> Estimate:
    """Student's interval."""
    return Estimate.around(statistics.fmean(values), _margin(values))


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """The ratio of the totals, with the interval of its linearised residuals."""
    scale = statistics.fmean(denominators) or 1.0
    quotient = statistics.fmean(numerators) / scale
    pairs = zip(numerators, denominators, strict=True)
    return Estimate.around(quotient, _margin([(n - quotient * d) / scale for n, d in pairs]))


def fit_line(xs: Sequence[float], ys: Sequence[float]) -> tuple[Estimate, Estimate] | None:
    """The intercept and slope with the least relative error, as suits values that span decades."""
    import numpy as np

    if len(set(xs)) < 2:
        return None
    scale, y = max(xs), np.array(ys)
    design = np.column_stack([1 / y, np.array(xs) / scale / y])
    fitted = np.linalg.lstsq(design, np.ones(len(y)))[0]
    margins: list[float | None] = [None, None]
    if (freedom := len(y) - 2) > 0:
        variance = ((design @ fitted - 1) ** 2).sum() / freedom
        margins = list(
            _quantile(freedom) * np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design)))
        )
    return Estimate.around(fitted[0], margins[0]), Estimate.around(fitted[1], margins[1]).times(
        1 / scale
    )


def _margin(values: Sequence[float]) -> float | None:
    if (count := len(values)) < 2:
        return None
    centre = statistics.fmean(values)
    variance = sum((value - centre) ** 2 for value in values) / (count - 1)
    return _quantile(count - 1) * math.sqrt(variance / count)


def _quantile(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit  # slow to import, and the manager may never need it

    return float(stdtrit(degrees_of_freedom, 0.975))
