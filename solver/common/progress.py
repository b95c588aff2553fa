"""Progress bars, which are written to standard error."""

import sys
from typing import Any

from tqdm import tqdm


def create_progress_bar(*arguments: Any, **options: Any) -> tqdm:
    """Return a `tqdm` bar. It refreshes less often in a log file, which keeps every update."""
    return tqdm(*arguments, mininterval=0.3 if sys.stderr.isatty() else 5.0, **options)
