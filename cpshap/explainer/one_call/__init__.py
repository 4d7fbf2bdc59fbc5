"""`cpshap.explain`: a batch of rows that audits itself.

- `interface`: the function and its options.
- `planning`: the sizes of the surrogate and the audits.
- `job`: the stages, and how they share `max_calls`.
- `work`: what the stages have paid for.
- `resuming`: how a repeated call finds that again.
- `bill`: telling the user what the job will cost.
"""

from cpshap.explainer.one_call.interface import explain

__all__ = ["explain"]
