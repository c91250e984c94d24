from pathlib import Path
from statistics import median


def spread(values, style=".2f"):
    """The median, then the lowest and highest."""
    return f"{median(values):{style}} ({min(values):{style}}-{max(values):{style}})"


def peak_megabytes(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6
