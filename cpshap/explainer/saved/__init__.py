"""Saved explainers.

- `state`: what a file holds of an explainer, and how `load` rebuilds the explainer from it.
- `without_rows`: how a default file leaves out the user's cells, and gets them back from `rows=`.
- `proofs`: the few numbers by which `load` knows the same model and the same results.
- `parts`: the classes that a file may hold, and their versions.
- `archive`: from that state to bytes and back.
- `pickles`: those bytes inside a pickle.
- `version1`, `version2`, `older`: the migrations, which alone know how older files differ.
  Older pickles need `pickles.upgraded` too, and `explainer/paid.py`, a path that they name.
"""
