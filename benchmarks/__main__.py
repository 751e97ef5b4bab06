"""Every benchmark behind docs/performance.md, one after the other: python -m benchmarks [NAME]...

It takes about 80 minutes on two idle cores, and needs GRIDRUN_REAL_DATA and R with glmnet,
ranger, gbm and data.table. Each module's docstring gives its method.
"""

import subprocess
import sys

NAMES = ["study", "methods", "ridge", "sweeps", "scale", "commands", "loading"]

if __name__ == "__main__":
    failed = []
    for name in sys.argv[1:] or NAMES:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
