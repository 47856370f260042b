{{- with .Values.monitoring }}
{{- if .enabled }}
{{- $labels := toJson .labels }}
{{- range $component := list "router" "ray" }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "suremark.name" $ }}-{{ $component }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels:
      {{- include "suremark.selector" (list $ $component) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      {{- if eq $component "ray" }}
      authorization: {credentials: {name: {{ quote $.Values.secrets.internal }}, key: auth_token}}
      {{- end }}
---
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "suremark.name" $ }}
  labels: {{ $labels }}
spec:
  {{- $.Files.Get "files/rules.yaml" | nindent 2 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "suremark.name" $ }}-dashboard
  labels: {{ toJson .dashboardLabels }}
data:
  suremark.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
