"""Finding a queue for each account or queue that a job history names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from offerkit.model.applications import DEFAULT_QUEUE
from offerkit.model.errors import quote
from offerkit.model.explanations import counted
from offerkit.model.queues import QueueSettings
from offerkit.model.settings import Settings

_MOST_NAMED = 5


def assign_queues(
    jobs: Counter[str], settings: Settings
) -> tuple[dict[str, str], Settings, list[str]]:
    """Given the jobs of each account, returns its queue, the settings with those, and notes."""
    leaves = list(_leaves(settings.queues))
    spelt: dict[str, list[str]] = {}
    for path in leaves:
        for name in dict.fromkeys(map(_loosely, (path, f"root.{path}", path.rpartition(".")[2]))):
            spelt.setdefault(name, []).append(path)
    queues = {path: path for path in leaves}
    for account in jobs.keys() - queues.keys() - {""}:
        if len(found := spelt.get(_loosely(account), [])) == 1:
            queues[account] = found[0]
    homeless = Counter({account: n for account, n in jobs.items() if account not in queues})
    notes, fallback = [], DEFAULT_QUEUE
    if homeless and DEFAULT_QUEUE not in leaves:
        taken = {queue.name for queue in settings.queues}
        names = (f"{DEFAULT_QUEUE}-{n}" if n > 1 else DEFAULT_QUEUE for n in count(1))
        fallback = next(name for name in names if name not in taken)
        settings = replace(settings, queues=(*settings.queues, QueueSettings(fallback)))
        notes.append(f"Added a queue {fallback} without limits, since the settings have none.")
    queues |= dict.fromkeys(homeless, fallback)
    del homeless[""]
    if homeless:
        named = [f"{quote(account)} ({n:,})" for account, n in homeless.most_common(_MOST_NAMED)]
        more = f" and {len(homeless) - len(named):,} more" if len(homeless) > len(named) else ""
        notes.append(
            f"Put {counted(homeless.total(), 'job')} in queue {fallback}, "
            f"since the settings have no queue for {', '.join(named)}{more}."
        )
    return queues, settings, notes


def _leaves(queues: Sequence[QueueSettings], prefix: str = "") -> Iterator[str]:
    for queue in queues:
        path = prefix + queue.name
        yield from _leaves(queue.queues, f"{path}.") if queue.queues else [path]


def _loosely(name: str) -> str:
    """Slurm keeps accounts in lower case, and a queue's name cannot have a space."""
    return "-".join(name.lower().replace("_", " ").split())
