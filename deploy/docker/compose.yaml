# A server and its workers on one machine. docs/deploy.md has the commands.
name: rnvcc

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]

x-server: &server
  <<: *confined
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: server}

x-worker: &worker
  <<: *confined
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile, target: worker}
  command: [--join-file, /var/lib/rnvcc-join/worker]
  volumes: ["join:/var/lib/rnvcc-join:ro"]
  depends_on:
    server: {condition: service_started}
    join: {condition: service_completed_successfully}
  restart: unless-stopped
  stop_grace_period: 10m

services:
  server:
    <<: *server
    command: [--url, "${RNVCC_URL:-https://localhost:7433}"]
    ports: ["${RNVCC_PUBLISH:-127.0.0.1:7433}:7433"]
    volumes: ["server:/var/lib/rnvcc-server"]
    restart: unless-stopped
    stop_grace_period: 60s

  # Makes the workers' token, once.
  join:
    <<: *server
    entrypoint:
      - sh
      - -c
      - >-
        umask 077; test -s /var/lib/rnvcc-join/worker ||
        rnvcc-server token create --data /var/lib/rnvcc-server --role worker --name compose
        --url https://server:7433 >/var/lib/rnvcc-join/worker
    volumes: ["server:/var/lib/rnvcc-server", "join:/var/lib/rnvcc-join"]

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes:
  server:
  join:
