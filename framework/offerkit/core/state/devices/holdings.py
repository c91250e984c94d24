"""Joining what an offer says of a node's devices with what our own attempts were granted."""

from collections.abc import Sequence

from msgspec.structs import replace

from offerkit.core.state.devices.inventory import Inventory
from offerkit.core.state.devices.stock import Stock
from offerkit.model.devices import Holding
from offerkit.model.runs import Attempt


def stock_left(
    inventory: Inventory,
    holdings: Sequence[Holding],
    staying: Sequence[Attempt],
    gone: set[str],
    absent: frozenset[str],
) -> Stock:
    """What nobody has, once the attempts that are `gone` have left."""
    stock = Stock(inventory)
    for holding in holdings:
        if not (holding.users and gone.issuperset(holding.users)):
            stock.hold(holding.claim, holding.grants)
    reported = {user for holding in holdings for user in holding.users}
    for attempt in staying:
        # The offer may name only the first user of a claim that it shares.
        stock.take(each for each in attempt.grants if each.shared or attempt.id not in reported)
    # These began while the node still counted its GPUs.
    numbers = {number for attempt in staying for number in attempt.gpus}
    stock.close(place for number, place in enumerate(inventory.gpus) if number in numbers)
    stock.close(inventory.places[name] for name in absent & inventory.places.keys())
    return stock


def without_users(holdings: Sequence[Holding], users: set[str]) -> tuple[Holding, ...]:
    return tuple(
        replace(each, users=tuple(user for user in each.users if user not in users))
        for each in holdings
        if not (each.users and users.issuperset(each.users))
    )
