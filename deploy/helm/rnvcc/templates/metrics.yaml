{{- if .Values.metrics.enabled }}
{{- $secret := .Values.metrics.secret | default (print .Release.Name "-metrics") }}
{{- $labels := include "rnvcc.labels" (list $ "server") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}-server
  labels: {{ merge (fromYaml $labels) .Values.metrics.labels | toJson }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: 10s
      authorization:
        credentials: {name: {{ quote $secret }}, key: token}
      tlsConfig:
        # A server is scraped at its pod's address, which no certificate names.
        serverName: {{ (urlParse (.Values.server.url | default (include "rnvcc.serviceUrl" (list $)))).hostname | quote }}
        ca:
          secret: {name: {{ quote $secret }}, key: ca.pem}
{{- end }}
