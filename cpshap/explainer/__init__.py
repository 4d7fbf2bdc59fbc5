"""The parts put together, for a user's table."""

from cpshap.explainer.interface import ConformalExplainer
from cpshap.explainer.one_call import explain
from cpshap.explainer.result import Result
from cpshap.explainer.untrained import shapley_values

__all__ = ["ConformalExplainer", "Result", "explain", "shapley_values"]
