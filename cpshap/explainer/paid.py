"""A migration for version 3's pickles of an explainer that is not fitted.

They hold an empty `Paid` from this file, and inside it a `Memo` from `cpshap.memo`. Both names must
be found, and `ConformalExplainer.__setstate__` then drops the objects.
"""

import sys

from cpshap.calls import memo

sys.modules["cpshap.memo"] = memo


class Paid:
    pass
