# From the root of the checkout, with a target of server, worker or client:
#   docker build -f deploy/docker/Dockerfile --target worker -t rnvcc-worker .
# BASE is Debian 12, Ubuntu 24.04 or later, or an image made from one.
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /src
COPY deploy/setup.sh deploy/
RUN bash -ec 'source deploy/setup.sh; need_packages "${build_packages[@]}" file'
COPY . .
RUN cmake -S . -B build -G Ninja && cmake --build build && cd build && cpack -G DEB -B /packages

FROM $BASE AS client
RUN --mount=from=build,source=/packages,target=/packages apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y /packages/rnvcc-client_*.deb && \
    rm -rf /var/lib/apt/lists/*

# Both daemons have one fixed user id, so that volumes and Kubernetes can name it.
FROM $BASE AS server
RUN --mount=from=build,source=/packages,target=/packages apt-get update && \
    useradd --uid 10001 --home-dir /var/lib/rnvcc-server rnvcc-server && \
    install -d -m 700 -o 10001 /var/lib/rnvcc-server /var/lib/rnvcc-join && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /packages/rnvcc-server_*.deb && \
    rm -rf /var/lib/apt/lists/*
USER 10001
VOLUME /var/lib/rnvcc-server
EXPOSE 7433
ENTRYPOINT ["rnvcc-server", "--data", "/var/lib/rnvcc-server", "--listen", "0.0.0.0:7433"]

FROM $BASE AS worker
RUN --mount=from=build,source=/packages,target=/packages apt-get update && \
    useradd --uid 10001 --home-dir /var/lib/rnvcc-worker rnvcc-worker && \
    install -d -m 700 -o 10001 /var/lib/rnvcc-worker && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /packages/rnvcc-worker_*.deb /packages/rnvcc-client_*.deb tini && \
    rm -rf /var/lib/apt/lists/*
USER 10001
VOLUME /var/lib/rnvcc-worker
# What NVIDIA's container runtime is to bring, if the container is given a GPU.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# tini reaps what a killed stage leaves behind.
ENTRYPOINT ["tini", "--", "rnvcc-worker", "--data", "/var/lib/rnvcc-worker"]
