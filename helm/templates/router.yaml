{{- $name := printf "%s-router" (include "suremark.name" .) }}
{{- $selector := include "suremark.selector" (list . "router") }}
{{- $router := .Values.router }}
{{- $replicas := max .Values.scorers.drawing.maxReplicas .Values.scorers.text.maxReplicas }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  strategy: {rollingUpdate: {maxUnavailable: 0}} # so that an image that cannot start stops no router
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $selector | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "suremark.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 630 # the router gives calls in flight 600
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      containers:
        - name: router
          {{- include "suremark.container" . | nindent 10 }}
          command:
            - suremark
            - serve
            - --host=0.0.0.0
            - --port=50051
            - --health-port=50052
            - --metrics-port=9464
            - --scorers={{ include "suremark.name" . }}-serve-svc:9000
            - --chunks-in-flight={{ mul 3 $replicas }}
            - --queue-messages={{ int $router.queueMessages }}
            - --queue-megabytes={{ int $router.queueMegabytes }}
            {{- if $router.behindMesh }}
            - --behind-mesh
            {{- else }}
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
            - --keys=/secrets/keys/keys.yaml
            {{- if $router.mutualTls }}
            - --client-ca=/secrets/tls/client-ca.crt
            {{- end }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: metrics, containerPort: 9464}
          resources: {{ toJson $router.resources }}
          startupProbe: {grpc: {port: 50052, service: liveness}, periodSeconds: 2, failureThreshold: 150}
          livenessProbe: {grpc: {port: 50052, service: liveness}, timeoutSeconds: 5}
          readinessProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 5}
          lifecycle:
            preStop: {exec: {command: [sleep, "5"]}} # until the Service has stopped sending it new connections
      {{- if not $router.behindMesh }}
          volumeMounts: # whole folders, since Kubernetes does not update a subPath
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: keys, mountPath: /secrets/keys, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ quote .Values.secrets.tls }}}}
        - {name: keys, secret: {secretName: {{ quote .Values.secrets.apiKeys }}}}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  annotations: {{ toJson $router.service.annotations }}
spec:
  type: {{ $router.service.type }}
  selector:
    {{- $selector | nindent 4 }}
  ports: [{name: scoring, port: 50051, targetPort: grpc{{ if $router.behindMesh }}, appProtocol: grpc{{ end }}}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $name }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $name }}}
  minReplicas: {{ $router.minReplicas }}
  maxReplicas: {{ $router.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ $router.targetCpuPercent }}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
