# Single-machine demo. Authentication is off, so all ports are published on loopback only.
#
#   docker compose up                  one server, Prometheus and Grafana
#   docker compose --profile etcd up   also a second cluster: a leader and two standbys on etcd

name: allot

x-allot: &allot
  build: {context: .., dockerfile: docker/Dockerfile, target: allot}
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  restart: unless-stopped

x-replica: &replica
  <<: *allot
  profiles: [etcd]
  networks: {default: {aliases: [replicas]}}
  depends_on:
    etcd1: {condition: service_healthy}

x-etcd: &etcd
  build: {context: .., dockerfile: docker/Dockerfile, target: etcd}
  profiles: [etcd]
  restart: unless-stopped
  environment:
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_INITIAL_CLUSTER: etcd1=http://etcd1:2380,etcd2=http://etcd2:2380,etcd3=http://etcd3:2380

services:
  allotd:
    <<: *allot
    command: [--insecure]
    ports: ["127.0.0.1:7456:7456"]
    volumes: [allot:/var/lib/allot]

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/rules.yaml:/etc/prometheus/rules.yaml:ro

  grafana:
    image: grafana/grafana:11.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/allot.json
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/allot.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/allot.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/allot.json:ro

  replica1:
    <<: *replica
    command: [--insecure, "--etcd=etcd1:2379,etcd2:2379,etcd3:2379", --advertise=127.0.0.1:7461]
    ports: ["127.0.0.1:7461:7456"]

  replica2:
    <<: *replica
    command: [--insecure, "--etcd=etcd1:2379,etcd2:2379,etcd3:2379", --advertise=127.0.0.1:7462]
    ports: ["127.0.0.1:7462:7456"]

  replica3:
    <<: *replica
    command: [--insecure, "--etcd=etcd1:2379,etcd2:2379,etcd3:2379", --advertise=127.0.0.1:7463]
    ports: ["127.0.0.1:7463:7456"]

  etcd1:
    <<: *etcd
    command:
      - --name=etcd1
      - --advertise-client-urls=http://etcd1:2379
      - --initial-advertise-peer-urls=http://etcd1:2380
    volumes: [etcd1:/var/lib/etcd]

  etcd2:
    <<: *etcd
    command:
      - --name=etcd2
      - --advertise-client-urls=http://etcd2:2379
      - --initial-advertise-peer-urls=http://etcd2:2380
    volumes: [etcd2:/var/lib/etcd]

  etcd3:
    <<: *etcd
    command:
      - --name=etcd3
      - --advertise-client-urls=http://etcd3:2379
      - --initial-advertise-peer-urls=http://etcd3:2380
    volumes: [etcd3:/var/lib/etcd]

volumes:
  allot:
  etcd1:
  etcd2:
  etcd3:
