"""Judges a case by the API's rules and by trying every choice, with no code of offerkit's."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain, combinations
from typing import NamedTuple

from tests.kubernetes.device_dice import CLASSES, RESOURCES, SELECTORS
from tests.kubernetes.devices import results_of

UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9} | {
    f"{letter}i": 1024**power for power, letter in enumerate("KMGT", 1)
}


def amount(text):
    number, unit = re.fullmatch(r"(\d+)(\w*)", str(text)).groups()
    return int(number) * UNITS[unit]


def amounts(listed):
    return {k: amount(v["value"] if isinstance(v, dict) else v) for k, v in (listed or {}).items()}


def key_of(result):
    return result["driver"], result["pool"], result["device"]


def tolerates(toleration, taint):
    same = ["key", "effect"] + ["value"] * (toleration["operator"] == "Equal")
    return all(toleration[name] == taint.get(name) for name in same if name in toleration)


@dataclass
class Listed:
    """One device of a pool's newest generation."""

    driver: str
    pool: str
    raw: dict

    def __post_init__(self):
        self.key = (self.driver, self.pool, self.raw["name"])
        self.shareable = self.raw.get("allowMultipleAllocations", False)
        self.capacity = amounts(self.raw["capacity"])
        self.taints = list(self.raw.get("taints", ()))

    def attribute(self, qualified):
        """Its kind and value, if the device has it."""
        found = self.raw["attributes"].get(qualified.removeprefix(f"{self.driver}/"))
        return found and next(iter(found.items()))

    def is_selected(self, asked):
        plain = {name: next(iter(value.values())) for name, value in self.raw["attributes"].items()}
        tests = [SELECTORS[each["cel"]["expression"]] for each in asked.get("selectors", ())]
        tests += [CLASSES[asked["deviceClassName"]]] if "deviceClassName" in asked else []
        return all(test(self.driver, plain | self.capacity) for test in tests)

    def consumption(self, asked):
        """What the request takes of each capacity, or None if the device could never meet it."""
        wanted = amounts(asked.get("capacity", {}).get("requests"))
        taken = {name: self._rounded(name, wanted.get(name)) for name in self.capacity}
        fits = all(n is not None and n <= self.capacity[name] for name, n in taken.items())
        return taken if fits and wanted.keys() <= taken.keys() else None

    def result(self, request, asked):
        share = {"shareID": "", "consumedCapacity": self.consumption(asked)}
        names = dict(zip(("driver", "pool", "device"), self.key, strict=True))
        return {"request": request, **names, **(share if self.shareable else {})}

    def _rounded(self, name, wanted):
        policy = self.raw["capacity"][name].get("requestPolicy", {})
        if wanted is None:
            return amount(policy["default"]) if policy else self.capacity[name]
        if "validValues" in policy:
            return min((n for n in map(amount, policy["validValues"]) if n >= wanted), default=None)
        limits = amounts(policy.get("validRange"))
        taken = max(wanted, limits.get("min", 0))
        taken += (limits.get("min", 0) - taken) % limits.get("step", 1)
        return taken if taken <= limits.get("max", taken) else None


class Slot(NamedTuple):
    """One request. That of an extended resource has no names."""

    claim: str
    request: str
    options: dict  # What each alternative asks for, by the name that its results have.


def slots_of(case):
    for claim in case.claims:
        for request in claim["spec"]["devices"]["requests"]:
            name = request["name"]
            options = {f"{name}/{each['name']}": each for each in request.get("firstAvailable", ())}
            yield Slot(claim["metadata"]["name"], name, options or {name: request["exactly"]})
    for name, count in case.limits.items():
        if name not in case.node["status"]["capacity"]:
            yield Slot("", "", {"": {"deviceClassName": RESOURCES[name], "count": int(count)}})


class Referee:
    def __init__(self, case):
        self.case, self.slots = case, list(slots_of(case))
        advertised = case.node["status"]["capacity"]  # By a device plugin, which comes first.
        self.plugin_fits = all(int(n) <= int(advertised.get(k, n)) for k, n in case.limits.items())
        specs = [each["spec"] for each in case.slices if each["spec"]["pool"]["generation"] == 2]
        listed = [Listed(s["driver"], s["pool"]["name"], d) for s in specs for d in s["devices"]]
        self.devices = {each.key: each for each in listed}
        self.counters = {
            (spec["pool"]["name"], each["name"], name): value
            for spec in specs
            for each in spec.get("sharedCounters", ())
            for name, value in amounts(each["counters"]).items()
        }
        seen = Counter(spec["pool"]["name"] for spec in specs)
        self.incomplete = any(
            seen[s["pool"]["name"]] < s["pool"]["resourceSliceCount"] for s in specs
        )
        for rule in case.rules:
            selector = rule["spec"]["deviceSelector"]
            for each in listed:
                names = zip(("driver", "pool", "device"), each.key, strict=True)
                if all(selector.get(k, v) == v for k, v in names) and each.is_selected(selector):
                    each.taints.append(rule["spec"]["taint"])

    def faults(self, claims):
        """What is wrong with a pod's allocated claims, or with its waiting if they are None."""
        if claims is None:
            return {"it could be met"} if self.plugin_fits and self._can_meet([]) else set()
        given = defaultdict(list)
        for claim in claims:
            name = claim["metadata"]["name"]
            for result in results_of(claim):
                named = any(slot.claim == name for slot in self.slots)
                given[(name, result["request"].split("/")[0]) if named else ("", "")].append(result)
        chosen = [given.pop((slot.claim, slot.request), []) for slot in self.slots]
        if given or not self.plugin_fits:
            return {"something that was not asked for"}
        if any(key_of(result) not in self.devices for result in chain(*chosen)):
            return {"a device that is not listed"}
        return set(self._broken(chosen)) or set(self._passed_over(chosen))

    def _broken(self, chosen):
        """`chosen` has the results of each slot, or of the first few."""
        by_claim = defaultdict(list)
        for slot, results in zip(self.slots, chosen, strict=False):
            names = {result["request"] if slot.claim else "" for result in results}
            if len(names) == 1:
                yield from self._request(slot.options[names.pop()], results)
            else:
                yield "not one alternative"
            by_claim[slot.claim] += results
        for claim in self.case.claims:
            for constraint in claim["spec"]["devices"]["constraints"]:
                yield from self._constraint(constraint, by_claim[claim["metadata"]["name"]])
        yield from self._usage([*chain(*chosen), *self.case.taken])

    def _passed_over(self, chosen):
        """Requests are met in order, so which alternative fits rests on the devices before it."""
        for place, (slot, results) in enumerate(zip(self.slots, chosen, strict=True)):
            earlier = list(slot.options)[
                : list(slot.options).index(slot.claim and results[0]["request"])
            ]
            if earlier and self._can_meet(chosen[:place], earlier):
                yield "an earlier alternative could be met"

    def _can_meet(self, chosen, names=None):
        """Tries every way to meet the other slots, the next by one of these alternatives."""
        if any(self._broken(chosen)):
            return False
        if len(chosen) == len(self.slots):
            return True
        options = self.slots[len(chosen)].options
        for name in names or options:
            asked = options[name]
            able = [self.devices[key].result(name, asked) for key in self._able(asked)]
            ways = combinations(able, asked.get("count", len(able)))
            if any(self._can_meet([*chosen, way]) for way in ways):
                return True
        return False

    def _able(self, asked):
        return {
            key
            for key, device in self.devices.items()
            if device.is_selected(asked) and device.consumption(asked) is not None
        }

    def _request(self, asked, results):
        keys, able = [key_of(result) for result in results], self._able(asked)
        if len(set(keys)) < len(keys):
            yield "one device twice for a request"
        if not able.issuperset(keys):
            yield "a device that does not match"
        if "count" in asked and len(keys) != asked["count"]:
            yield "the wrong count"
        if "count" not in asked and (self.incomplete or able - set(keys)):
            yield "not all"
        for result in results:
            device, tolerations = self.devices[key_of(result)], asked.get("tolerations", ())
            if not all(any(tolerates(t, taint) for t in tolerations) for taint in device.taints):
                yield "a taint"
            due = device.consumption(asked) if device.shareable else {}
            if (
                amounts(result.get("consumedCapacity")) != due
                or ("shareID" in result) != device.shareable
            ):
                yield "the wrong share"

    def _constraint(self, constraint, results):
        names = set(constraint.get("requests", ()))
        attribute = constraint.get("matchAttribute") or constraint["distinctAttribute"]
        values = [
            self.devices[key_of(result)].attribute(attribute)
            for result in results
            if not names or names & {result["request"], result["request"].split("/")[0]}
        ]
        if None in values:
            yield "no such attribute"
        elif "matchAttribute" in constraint and len(set(values)) > 1:
            yield "unequal attributes"
        elif "distinctAttribute" in constraint and len(set(values)) < len(values):
            yield "equal attributes"

    def _usage(self, results):
        counted = Counter()
        for key, device in self.devices.items():
            if not (own := [result for result in results if key_of(result) == key]):
                continue
            used = sum((Counter(amounts(r.get("consumedCapacity"))) for r in own), Counter())
            if used - Counter(device.capacity) or (len(own) > 1 and not device.shareable):
                yield "a device is over-committed"
            for each in device.raw.get("consumesCounters", ()):
                for name, value in amounts(each["counters"]).items():
                    counted[device.pool, each["counterSet"], name] += value
        if counted - Counter(self.counters):
            yield "a counter is over-committed"
