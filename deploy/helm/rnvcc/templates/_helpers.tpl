{{/* Each takes a list: the chart's root, and then what its comment names. */}}

{{/* A component. */}}
{{- define "rnvcc.labels" -}}
app.kubernetes.io/name: rnvcc
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . | quote }}
{{- end }}

{{/* A program. */}}
{{- define "rnvcc.image" -}}
{{- $image := (first .).Values.image -}}
{{ required "Set image.registry to where you pushed the images." $image.registry }}/{{ last . }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- end }}

{{- define "rnvcc.serviceUrl" -}}
{{- $ := first . -}}
https://{{ $.Release.Name }}-server.{{ $.Release.Namespace }}.svc:{{ $.Values.server.service.port }}
{{- end }}

{{/* The values of the server or of a pool. */}}
{{- define "rnvcc.pod" -}}
{{- $own := last . -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.image.pullSecrets }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
terminationGracePeriodSeconds: {{ add $own.drainSeconds 10 }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "rnvcc.container" -}}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
