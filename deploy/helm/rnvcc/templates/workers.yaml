{{- range $key, $own := .Values.pools }}
{{- $pool := mergeOverwrite (deepCopy $.Values.worker) ($own | default dict) }}
{{- if $pool.enabled }}
{{- $name := printf "%s-worker-%s" $.Release.Name $key }}
{{- $labels := include "rnvcc.labels" (list $ (print "worker-" $key)) }}
{{- $scaling := $pool.autoscaling }}
{{- $hasGpus := gt (int $pool.gpus) 0 }}
{{- $gpus := ternary (dict "limits" (dict "nvidia.com/gpu" $pool.gpus)) dict $hasGpus }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ $pool.replicas }}
  {{- end }}
  # A worker that cannot sandbox, or that the farm refuses, exits, and this wait stops a rollout.
  minReadySeconds: 15
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 25%}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "rnvcc.pod" (list $ $pool) | nindent 6 }}
      {{- with $pool.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: worker
          image: {{ $pool.image | default (include "rnvcc.image" (list $ "rnvcc-worker")) | quote }}
          {{- include "rnvcc.container" (list $) | nindent 10 }}
          args:
            - --join-file=/etc/rnvcc/join/join
            - --cache-size={{ $pool.cacheSize }}
            {{- range $pool.extraArgs }}
            - {{ quote . }}
            {{- end }}
          readinessProbe:
            exec: {command: [test, -e, /var/lib/rnvcc-worker/connected]}
          resources: {{ mergeOverwrite $pool.resources $gpus | toJson }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rnvcc-worker}
            - {name: tmp, mountPath: /tmp}
            - {name: join, mountPath: /etc/rnvcc/join, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - name: join
          secret:
            secretName: {{ $pool.joinSecret | default (print $.Release.Name "-worker") | quote }}
            defaultMode: 0440
{{- if $scaling.enabled }}
{{- if lt (int $scaling.minReplicas) 1 }}
{{- fail "autoscaling.minReplicas must be at least 1: a stage that no worker can run is refused, not queued." }}
{{- end }}
{{- if not $.Values.metrics.enabled }}
{{- fail "Autoscaling needs metrics.enabled." }}
{{- end }}
{{- $farm := printf "namespace=%q,service=%q" $.Release.Namespace (print $.Release.Name "-server") }}
{{- $queued := printf "rnvcc_queued_stages{%s,processor=~%q,gpu=~%q}" $farm (print "|" $scaling.processor) (ternary $scaling.gpu "" $hasGpus) }}
{{- $running := printf "rnvcc_busy_%s{%s,processor=%q}" (ternary "gpus" "slots" $hasGpus) $farm $scaling.processor }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ $scaling.scaleDownSeconds }}}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote $.Values.metrics.prometheusUrl }}
        threshold: {{ quote $scaling.stagesPerWorker }}
        # Every server reports the whole farm's figures, so servers are not added up.
        query: {{ printf "(sum(max by (processor, gpu) (%s)) or vector(0)) + (max(%s) or vector(0))" $queued $running | quote }}
{{- end }}
{{- end }}
{{- end }}
