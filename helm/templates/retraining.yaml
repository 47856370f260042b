{{- with .Values.retraining }}
{{- if .items }}
{{- $group := required "retraining.workerGroup names no worker group" (get $.Values.workerGroups .workerGroup) }}
{{- $sized := merge (dict "minReplicas" .workers "maxReplicas" .workers) $group }}
{{- $command := list "suremark" "train" }}
{{- range concat .items .arguments }}
{{- /* KubeRay's shell and then Ray's read the command, and only plain words pass both unchanged. */}}
{{- if not (regexMatch "^[A-Za-z0-9_./:=,+@-]+$" .) }}
{{- fail (printf "retraining: %q holds a character that a shell would read. Put that setting in the item file." .) }}
{{- end }}
{{- $command = append $command . }}
{{- end }}
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: {{ include "suremark.name" $ }}-train-{{ toJson . | sha256sum | trunc 8 }}
spec:
  entrypoint: {{ join " " $command | quote }}
  shutdownAfterJobFinishes: true
  backoffLimit: 1 # a second try does not redo finished items
  runtimeEnvYAML: |
    env_vars:
      SUREMARK_GPU_SHARE: "{{ if $group.gpus }}0.25{{ else }}0{{ end }}"
      {{ include "suremark.device" $group.gpus }}
  submitterPodTemplate:
    metadata:
      labels:
        {{- include "suremark.selector" (list $ "ray") | nindent 8 }}
    spec:
      {{- include "suremark.pod" $ | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: submitter
          image: {{ quote $.Values.image }}
          securityContext: {{ include "suremark.unprivileged" $ }}
  rayClusterSpec:
    {{- include "suremark.rayCluster" (dict "root" $ "groups" (dict .workerGroup $sized)) | nindent 4 }}
{{- end }}
{{- end }}
