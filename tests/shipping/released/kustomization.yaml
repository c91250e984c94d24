# First put a token beside this file, as docs/kubernetes.md shows. Then:
#   kubectl apply -k docker/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [access.yaml, server.yaml]
images:
  - name: offerkit
    newName: offerkit # Your registry's name for the image.
    newTag: 0.1.0
configMapGenerator:
  - {name: offerkit, namespace: offerkit, files: [settings.yaml]}
secretGenerator:
  - {name: offerkit, namespace: offerkit, files: [token]}
generatorOptions:
  disableNameSuffixHash: true # The server reloads its settings without a restart.
