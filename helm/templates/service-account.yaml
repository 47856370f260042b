apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "suremark.name" . }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
---
# KubeRay lets the head's account manage pods, for autoscaling. The router faces vendors, so it has its own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "suremark.name" . }}-router
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
