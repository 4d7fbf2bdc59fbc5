"""The paper's FastSHAP as a fast approximator: it reads an observation of any table."""

from typing import ClassVar

from cpshap.approximators.observation import Estimate, Observation
from cpshap.fastshap import FastShap, normalised


class ObservingFastShap(FastShap):
    VERSION: ClassVar[int] = 1

    def __call__(self, observed: Observation) -> Estimate:
        raw = self.raw(observed.inputs)
        shortfall = observed.total - raw.sum(axis=1)
        return Estimate(normalised(raw, observed.total), error_hints=shortfall[:, None] / self.unit)
