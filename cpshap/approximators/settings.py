"""The settings of the growing sample, which `growing` and `pairs` both read."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SampleSettings:
    seed: int = 0
    # How the sample grows.
    first_pairs: int = 8  # The least that a step adds, if that is from d / 8 to d / 2.
    last_pairs: int = 512  # Or two for each feature, if that is more.
    last_orders: int = 200  # Over all background rows; or two passes, if that is more.
    growth: float = 1.5
    candidates: int = 16  # Each new pair is the one of so many that is least like the earlier ones.
    # The Gaussian process: see `gaussian_process`.
    order: float = 1.5  # The higher, the more features are expected to act together.
    interaction: float = 0.1  # The weight of interactions, beside single effects.
    trust: float = 3.0  # The weight of the fast values' direction.
    noise: float = 0.0005  # The variance of the part of a contrast that is left unexplained.
    # How it learns which features matter, and how far its errors are believed: see `pairs`.
    floor: float = 0.1  # Added to every feature's importance, as a share of the mean.
    refit_pairs: int = 40  # A sample k times smaller than this is refitted k times, up to 3.
    caution: float = 64.0  # Errors from m pairs are multiplied by 1 + caution / m.
    last_chance: float = 0.6  # Multiplies the last step's errors, since the reference comes next.
    # The proxy for a probability: see `proxy`.
    proxy_pairs: int = 2048
    proxy_ridge: float = 0.05
