"""One device, and selectors by what kube-scheduler 1.34 says of them for it."""

from tests.kubernetes.devices import DRIVER, gpu

DEVICE = gpu(
    0,
    attributes={
        "cores": 132,
        "healthy": True,
        "driverVersion": {"version": "580.65.6-rc.2+build.7"},
        "example.com/rack": "r1",
    },
)
DEVICE["capacity"] |= {"example.com/lanes": {"value": "1500m"}, "vast": {"value": "9E"}}

_SHORT = {"$A": f'device.attributes["{DRIVER}"]', "$C": f'device.capacity["{DRIVER}"]'}


def _listed(text):
    for short, long in _SHORT.items():
        text = text.replace(short, long)
    return text.strip().splitlines()


TRUE = _listed(r"""
device.driver == "gpu.nvidia.com" && $A.type == "gpu"
$A["productName"].lowerAscii().matches("^.*h100.*$")
$A.healthy
$A.cores >= 132 && $A.cores < 132.5 && $A.cores == 132.0
$A.type in ["gpu", "mig"]
!device.allowMultipleAllocations
device.attributes["example.com"].rack == "r1"
cel.bind(g, $A, g.cores > 100 && g.healthy)
has($A.cores) && !has($A.absent) && "cores" in $A
$A.?absent.orValue(7) == 7 && $A[?"cores"].hasValue()
$A.?cores.optMap(c, c * 2).value() == 264
$A.absent == 1 || true
device.attributes["nowhere.io"].size() == 0
device.attributes['nowhere.io'] == {} && device.capacity[r"nowhere.io"] == {}
!has(device.attributes["no" + "where.io"].x)
!("x" in device.attributes[device.driver + ".not"])
!("x" in device.attributes.nowhere)
has(device.attributes.nowhere)
device.attributes[?"nowhere.io"].hasValue() && device.capacity.?nowhere.hasValue()
cel.bind(all, device.attributes, all["nowhere.io"].size() == 0)
cel.bind(d, device, d.capacity["nowhere.io"].size() == 0)
dyn(device.attributes)["nowhere.io"].size() == 0
["a.io", "b.io"].all(d, device.attributes[d].size() == 0)
device.attributes["nowhere.io"].size() == 0 && size(device.attributes) == 3
device.attributes.exists(d, d == "example.com") && "example.com" in device.capacity
$A.exists(name, value, name == "cores" && value == 132)
$C.memory == quantity("81920Mi") && $C.memory == quantity("85899345920")
$C.memory in [quantity("40Gi"), quantity("80Gi")]
$C.memory.isGreaterThan(quantity("80G")) && $C.memory.isLessThan(quantity("0.1Ti"))
$C.memory.compareTo(quantity("80Gi")) == 0 && $C.memory.asInteger() == 85899345920
$C.memory.add(quantity("1Gi")).sub(1073741824) == $C.memory
$C.vast.isGreaterThan(quantity("8999999999999999999")) && $C.vast.isLessThan(quantity("1e30"))
quantity("1e40").add(1).isGreaterThan(quantity("1e40"))
quantity("9Ei") == quantity("10Ei")
quantity("0.1n") == quantity("1n") && quantity("-.5") == quantity("-500m")
device.capacity["example.com"].lanes.asApproximateFloat() == 1.5
sign(quantity("-3k")) == -1 && sign(quantity("0")) == 0
isQuantity("1.5Gi") && isQuantity("+1E3") && isQuantity("1E") && isQuantity("5.")
$A.cudaComputeCapability.compareTo(semver("8.10.0")) > 0
$A.cudaComputeCapability == semver("9.0.0")
$A.cudaComputeCapability != "9.0.0"
$A.driverVersion == semver("580.65.6-rc.2+other")
$A.driverVersion.isLessThan(semver("580.65.6"))
$A.driverVersion.isLessThan(semver("580.65.6-rc.10"))
$A.driverVersion.isGreaterThan(semver("580.65.6-rc"))
semver("1.0.0-a").isGreaterThan(semver("1.0.0-9"))
[$A.driverVersion.major(), $A.driverVersion.minor(), $A.driverVersion.patch()] == [580, 65, 6]
semver("v09", true) == $A.cudaComputeCapability && isSemver("1.02", true)
sets.contains(["a", "b"], ["a"]) && sets.intersects([1], [1, 2]) && sets.equivalent([1, 1], [1])
$A.productName.split(" ")[1] == "H100" && $A.productName.indexOf("H") == 7
$A.productName.replace("NVIDIA ", "").substring(0, 4).upperAscii().trim() == "H100"
"%s/%d".format(["a", 1]) == "a/1"
[1, 2, 3].isSorted() && [1, 2, 3].sum() == 6 && [2, 1].min() == 1 && [1, 2].max() == 2
[1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6] && [1, 2].exists_one(n, n == 1)
string($A.cores) == "132"
{"a": 1, ?"b": optional.none()}.size() == 1 && [?optional.of(1), ?optional.none()] == [1]
""")

FALSE = _listed(r"""
$A.type == "mig"
$A.cores == "132"
"9.0.0" == $A.cudaComputeCapability
$A.cudaComputeCapability == null
$A.absent == 1 && false
"nowhere.io" in device.attributes
device.attributes["nowhere.io"].size() == 0 && "nowhere.io" in device.attributes
has(device.attributes["nowhere.io"].type)
device.attributes["nowhere.io"].?type.hasValue()
device.attributes.all(d, d == device.driver)
$C.memory == quantity("80G")
$C.memory.isGreaterThan(quantity("80Gi"))
device.capacity["example.com"].lanes.isInteger() || quantity("1e19").isInteger()
isQuantity("") || isQuantity("1K") || isQuantity("1 Gi") || isQuantity("1e") || isQuantity("1.2.3")
$A.driverVersion == semver("580.65.6")
isSemver("1.2") || isSemver("v1.2.3") || isSemver("1.02.3")
isSemver("1.2.3-01") || isSemver("1-a", true)
sets.contains(["a"], ["a", "b"])
[2, 1].isSorted()
""")

ERROR = _listed(r"""
$A.absent == 1
$C.absent.isGreaterThan(quantity("1"))
device.attributes["nowhere.io"].type == "gpu"
device.attributes["nowhere.io"]["type"].size() == 0
cel.bind(device, {"attributes": {"a": 1}}, device.attributes["b"] == 1)
$A.cores
$A.cudaComputeCapability == "9.0.0"
semver("9.0.0") == $A.type
$A.cudaComputeCapability > $A.driverVersion
string($A.cudaComputeCapability) == "9.0.0"
$A.type.isGreaterThan(semver("1.0.0"))
$A.cudaComputeCapability.isGreaterThan(quantity("1"))
$A.cores.startsWith("1")
quantity($A.type) == quantity("1")
semver("9.0") == $A.cudaComputeCapability
device.capacity["example.com"].lanes.asInteger() == 1
$A.cores / ($A.cores - 132) == 1
$A.cores * 9223372036854775807 > 0
$A.type.matches($A.type + "(")
""")

# Kubernetes says true. offerkit must say what it lacks.
LACKING = dict(
    zip(
        _listed(r"""
$A.productName.find("[0-9]+") == "100"
isURL("https://example.com")
cidr("10.0.0.0/8").containsIP("10.0.0.1")
[5, 6].indexOf(6) == 1
[device.attributes][0]["nowhere.io"].size() == 0
"""),
        ("find", "isURL", "cidr", "indexOf", "cannot follow"),
        strict=True,
    )
)


def doubled(times, first, twice, last):
    """Binds a value and then, so many times, twice the one before, which is `x`."""
    return f"cel.bind(x, {first}, " + f"cel.bind(x, {twice}, " * times + last + ")" * (times + 1)


_HUNDRED = str(list(range(100)))
# The API server takes each of these. With each, what offerkit says of it.
COSTLY = {
    "memory": (doubled(20, "[1]", "x + x + x + x", "x.size() > 0"), "needs more than"),
    "time": (doubled(20, "[1]", "[x, x, x, x]", "x == x"), "needs more than"),
    "patterns": ("||".join([r'"".matches("\\pL{400}")'] * 39), "needs more than"),
    "loops": (f"{_HUNDRED}.all(a, {_HUNDRED}.all(b, a + b >= 0))", "budget exceeded"),
    "depth": ("(" * 200 + "true" + ")" * 200, "recursion limit"),
    "digits": ('quantity("1e999999999") == quantity("1")', "over 300 digits"),
}
