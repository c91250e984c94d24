import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
OFFERKIT = Path(sys.executable).parent / "offerkit"


def offerkit(*arguments, status=0, env=None):
    """Runs the real command and checks its exit status."""
    command = [OFFERKIT, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done
