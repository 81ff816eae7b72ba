# kubectl apply -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds.yaml
  - berth.yaml
configMapGenerator:
  - name: berth-config
    namespace: berth-system
    files: [config.yaml]
# No image is published. Put the one that you pushed here.
images:
  - name: berth
    newName: berth
