"""`python -m cpshap`, whose commands run the experiment."""

import sys

from cpshap.experiment.commands import main

if __name__ == "__main__":
    sys.exit(main())
