# Run from the repository root: docker build -f docker/Dockerfile -t allot .

FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN ./dev package

# The etcd image for compose.yaml, with the same etcd version as the tests.
FROM debian:12-slim AS etcd
RUN apt-get update \
 && apt-get install -y --no-install-recommends etcd-server etcd-client \
 && rm -rf /var/lib/apt/lists/*
USER etcd
VOLUME /var/lib/etcd
HEALTHCHECK --interval=5s --timeout=5s CMD ["etcdctl", "endpoint", "health"]
ENTRYPOINT ["etcd", "--data-dir=/var/lib/etcd/data"]

FROM debian:12-slim AS allot
COPY --from=build /src/build/allot_*.deb /tmp/
RUN apt-get update \
 && apt-get install -y --no-install-recommends /tmp/allot_*.deb curl \
 && rm -rf /tmp/allot_*.deb /var/lib/apt/lists/* \
 && useradd --uid 7456 --home-dir /var/lib/allot --shell /usr/sbin/nologin allot \
 && install -d -o allot -g allot -m 700 /var/lib/allot
USER 7456
ENV XDG_STATE_HOME=/var/lib
VOLUME /var/lib/allot
EXPOSE 7456 7457
# The metrics port needs no credentials, and is also served by a standby.
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s \
  CMD ["curl", "-fsS", "--noproxy", "*", "-o", "/dev/null", "http://127.0.0.1:7457/metrics"]
# allotd fails to start unless it has TLS and an access file, or --insecure.
ENTRYPOINT ["allotd", "--listen=0.0.0.0:7456", "--metrics-listen=0.0.0.0:7457"]
