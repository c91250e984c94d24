"""How a task's command ended, which Mesos tells only in words."""

import re

from msgspec.structs import replace

from offerkit.model.events import ExecutorChanged

CANNOT_ENTER = 200  # The exit code for a bad `working_dir`, as in systemd.

# By number from 1, as glibc on an agent names them. This machine's may differ.
_SIGNALS = (
    "Hangup, Interrupt, Quit, Illegal instruction, Trace/breakpoint trap, Aborted, Bus error, "
    "Floating point exception, Killed, User defined signal 1, Segmentation fault, "
    "User defined signal 2, Broken pipe, Alarm clock, Terminated"
)
_NUMBERS = {name: number for number, name in enumerate(_SIGNALS.split(", "), 1)}
_NUMBERS |= {"CPU time limit exceeded": 24, "File size limit exceeded": 25, "Bad system call": 31}


def exit_status(message: str) -> int | None:
    found = re.search(r"exited with status ([0-9]{1,9})\b", message)
    return int(found[1]) if found else None


def signal_status(message: str) -> int | None:
    """128 and the signal's number, as a shell and Kubernetes give it."""
    name = message.partition("terminated with signal ")[2].removesuffix(" (core dumped)")
    return 128 + _NUMBERS[name] if name in _NUMBERS else None


def blaming_folder(news: ExecutorChanged) -> ExecutorChanged:
    """For a task that has a `working_dir`."""
    if news.exit_code != CANNOT_ENTER:
        return news
    return replace(news, reason="its working_dir does not exist on the node, or cannot be entered")
