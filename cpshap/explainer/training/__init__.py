"""Training a method on the rows of `fit`.

- `data`: those rows with their probes and reference values, each computed when first needed.
- `approximators`: training an approximator, and seeing how wrong it is.
- `trainer`: training a judge on that, and putting the two together.
"""
