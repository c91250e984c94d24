from tests.support.waiting import eventually


def bound(kube, name):
    return eventually(lambda: kube.node_of(name))


def waits(kube, name, text=""):
    return eventually(lambda: (c := kube.condition(name)) and text in c["message"] and c)
