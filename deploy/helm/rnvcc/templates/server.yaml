{{- $server := .Values.server }}
{{- $labels := include "rnvcc.labels" (list $ "server") }}
{{- if and (gt (int $server.replicas) 1) (not (and .Values.queue.url .Values.store.url)) }}
{{- fail "Several servers need queue.url and store.url." }}
{{- end }}
{{- if regexMatch ":[^/@]+@" .Values.queue.url }}
{{- fail "Put the password of queue.url in a Secret, and name that in queue.passwordSecret." }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $server.replicas }}
  serviceName: {{ .Release.Name }}-server
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "rnvcc.pod" (list $ $server) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: server
          image: {{ include "rnvcc.image" (list $ "rnvcc-server") | quote }}
          {{- include "rnvcc.container" (list $) | nindent 10 }}
          args:
            - {{ print "--url=" ($server.url | default (include "rnvcc.serviceUrl" (list $))) | quote }}
            - --cache-size={{ $server.cacheSize }}
            - --drain-seconds={{ $server.drainSeconds }}
            {{- if $server.tlsSecret }}
            - --cert=/etc/rnvcc/tls/tls.crt
            - --key=/etc/rnvcc/tls/tls.key
            {{- end }}
            {{- range $server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with .Values.queue.url }}
            - {name: RNVCC_QUEUE, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.queue.passwordSecret }}
            - name: RNVCC_QUEUE_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: password}
            {{- end }}
            {{- with .Values.store.url }}
            - {name: RNVCC_STORE, value: {{ quote . }}}
            - {name: AWS_REGION, value: {{ quote $.Values.store.region }}}
            {{- end }}
            {{- with .Values.store.endpoint }}
            - {name: AWS_ENDPOINT_URL, value: {{ quote . }}}
            {{- end }}
          {{- with .Values.store.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: https, containerPort: 7433}
          startupProbe:
            tcpSocket: {port: https}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 5
          # Not /healthz, which also fails while the server drains.
          livenessProbe:
            tcpSocket: {port: https}
          resources: {{ toJson $server.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rnvcc-server}
            - {name: tmp, mountPath: /tmp}
            {{- if $server.tlsSecret }}
            - {name: tls, mountPath: /etc/rnvcc/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- with $server.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $server.volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $server.volume.size }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson $server.service.annotations }}
spec:
  type: {{ $server.service.type }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: https, port: {{ $server.service.port }}, targetPort: https}
{{- if gt (int $server.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
{{- end }}
