"""`cpshap.explain`: a batch of rows that audits itself.

- `interface`: the function and its options.
- `games`: a game in place of a model.
- `planning`: what is asked for, and the sizes of the audits.
- `job`: the stages, and how they share `max_calls`.
- `bill`: telling the user what the job will cost.
"""

from cpshap.explainer.one_call.interface import explain

__all__ = ["explain"]
