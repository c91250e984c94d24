import pytest

pytestmark = pytest.mark.kubernetes


def test_the_api_server_takes_the_manifests_under_the_restricted_profile(own_kube):
    lab = own_kube.lab
    own_kube.patch(
        "namespaces",
        "offerkit",
        {"metadata": {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}},
    )
    assert "deployment.apps/offerkit created" in lab.apply_manifests()
    allowed = lab.kubectl(
        "auth", "can-i", "--list", "-nkube-system", "--as=system:serviceaccount:offerkit:offerkit"
    )
    verbs = {line.split()[0]: line.rpartition("[")[2] for line in allowed.splitlines()}
    assert "create" not in verbs["pods"]
    assert not verbs.keys() & {"secrets", "configmaps", "pods/log", "pods/exec", "*.*"}
