{{/* Short enough for KubeRay, which allows 47 characters, to take a suffix. */}}
{{- define "suremark.name" -}}
{{ .Release.Name | trunc 32 | trimSuffix "-" }}
{{- end }}

{{/* Takes (list $ component). KubeRay sets app.kubernetes.io/name itself, so pods are not selected by that. */}}
{{- define "suremark.selector" -}}
app.kubernetes.io/part-of: suremark
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "suremark.pod" -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
{{- end }}

{{- define "suremark.unprivileged" -}}
{allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- end }}

{{/* Ends in the list of variables, so that a container can add its own. */}}
{{- define "suremark.container" -}}
image: {{ .Values.image | quote }}
securityContext: {{ include "suremark.unprivileged" . }}
{{- with .Values.secrets.aws }}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
env:
  - {name: SUREMARK_STORE, value: {{ quote .Values.store }}}
  - name: SUREMARK_SCORER_SECRET
    valueFrom: {secretKeyRef: {name: {{ quote .Values.secrets.internal }}, key: scorer_secret}}
  {{- range $name, $value := .Values.env }}
  - {name: {{ quote $name }}, value: {{ quote $value }}}
  {{- end }}
{{- end }}
