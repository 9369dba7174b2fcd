# The rights that the kubernetes target needs, all within one namespace.
#   kubectl apply --namespace NAMESPACE --filename role.yaml
#   kubectl create rolebinding junglegrid --namespace NAMESPACE --role junglegrid --user USER
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: junglegrid
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
