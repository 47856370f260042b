{{- with .Values.networkPolicy }}
{{- if .enabled }}
# The hop from the router to Serve is plaintext, and whoever reaches Ray's job API with its token can run code.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "suremark.name" $ }}-ray
spec:
  podSelector:
    matchLabels:
      {{- include "suremark.selector" (list $ "ray") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "suremark.selector" (list $ "ray") | nindent 14 }}
    - from:
        - podSelector:
            matchLabels:
              {{- include "suremark.selector" (list $ "router") | nindent 14 }}
      ports: [{port: 9000}]
    - from: {{ toJson .operator }}
      ports: [{port: 8265}, {port: 8000}]
    - from: {{ toJson .prometheus }}
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "suremark.name" $ }}-router
spec:
  podSelector:
    matchLabels:
      {{- include "suremark.selector" (list $ "router") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 50051}]
      {{- with .vendors }}
      from: {{ toJson . }}
      {{- end }}
    - from: {{ toJson .prometheus }}
      ports: [{port: 9464}]
{{- end }}
{{- end }}
