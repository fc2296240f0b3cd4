"""Where llamaherd-node starts. A whole cluster is asked for its status at once, so that verb loads little."""

import json
import sys
from pathlib import Path

from .service import Home


def main() -> None:
    home = Home(Path(sys.argv[0]).absolute().parents[1])
    if sys.argv[1:] == ["status"]:
        from .report import status

        print(json.dumps(status(home)))
    else:
        from .main import dispatch

        dispatch(home)
