# Started by deploy/up.py, which sets the variables and adds the scenario, its files and the run folder.
name: airloom

x-closed: &closed
  user: ${AIRLOOM_USER:?start this with deploy/up.py}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: json-file
    options: {max-size: 10m}

# Docker answers for the containers that are up. Asking for one that is not must not reach a name server.
x-no-name-server: &no-name-server
  dns: [127.0.0.1]
  dns_search: [.]

x-node: &node
  <<: *closed
  image: ${AIRLOOM_IMAGE:-airloom}
  pull_policy: never
  init: true
  tmpfs: [/run/airloom/scratch]
  environment:
    # If set, these choose the processor's kernels, and with them the last bits of a result.
    OPENBLAS_CORETYPE:
    OPENBLAS_L2_SIZE:
    NPY_DISABLE_CPU_FEATURES:
    NUMBA_CPU_NAME:
    NUMBA_CPU_FEATURES:
    TMPDIR: /run/airloom/scratch
    AIRLOOM_DATA: /run/airloom/data
  volumes:
    - &private {type: bind, source: "${AIRLOOM_PRIVATE:?}", target: /run/airloom/private, read_only: true}
    - &cache {type: bind, source: "${AIRLOOM_CACHE:?}", target: /var/tmp/airloom}
    - {type: bind, source: "${AIRLOOM_DATA:?}", target: /run/airloom/data}
  networks: [inside]
  depends_on: &after-credentials
    credentials: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python3, -I, -S, -X, pycache_prefix=/var/tmp/airloom/bytecode, /usr/local/lib/airloom/health.py]
    interval: 5s
    timeout: 10s
    start_period: 60s

services:
  credentials:
    <<: *closed
    image: ${AIRLOOM_IMAGE:-airloom}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        PYTHON_IMAGE: ${AIRLOOM_PYTHON_IMAGE:-python:3.11-slim-bookworm}
        PACKAGES: ${AIRLOOM_PACKAGES:-}
    command: [credentials, /run/airloom/private/credentials]
    volumes:
      - {<<: *private, read_only: false}
      - *cache
    network_mode: none

  ap:
    <<: *node
    entrypoint:
      [airloom, node, ap, "--bind=0.0.0.0:7070", --advertise=ap, "--hosts=${AIRLOOM_HOSTS:?}", --resume,
       --credentials=/run/airloom/private/credentials, --metrics-host=0.0.0.0, --metrics-port=9100]
    networks: [inside, outside]  # it downloads the named data sets, for all nodes

  device:
    <<: [*node, *no-name-server]
    command:
      [node, device, "--ap=ap:7070", --wait=3600,
       --credentials=/run/airloom/private/credentials, --metrics-host=0.0.0.0, --metrics-port=9100]
    deploy:
      replicas: ${AIRLOOM_HOSTS:?}

  relay:
    <<: [*node, *no-name-server]
    command:
      [node, relay, "--ap=ap:7070", --wait=3600, "--bind=0.0.0.0:7071", --advertise=relay, --name=relay,
       --credentials=/run/airloom/private/credentials, --metrics-host=0.0.0.0, --metrics-port=9100]

  prometheus:
    <<: [*closed, *no-name-server]
    image: ${AIRLOOM_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    command: [--config.file=/etc/airloom/compose.yml, --storage.tsdb.path=/tmp/series]
    tmpfs: [/tmp]
    volumes:
      - *private
      - {type: bind, source: ./prometheus, target: /etc/airloom, read_only: true}
    networks: [inside, outside]
    ports: ["127.0.0.1:${AIRLOOM_PROMETHEUS_PORT:-9090}:9090"]
    depends_on: *after-credentials
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s

  grafana:
    <<: *no-name-server
    image: ${AIRLOOM_GRAFANA_IMAGE:-grafana/grafana:12.3.1}
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: *logging
    environment:
      # There is no account, and so no password: whoever reaches the port may look, and nobody may administer.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/airloom/dashboards/learning.json
    volumes:
      - {type: bind, source: ./grafana/provisioning, target: /etc/grafana/provisioning, read_only: true}
      - {type: bind, source: ./grafana/dashboards, target: /etc/airloom/dashboards, read_only: true}
    networks: [outside]
    ports: ["127.0.0.1:${AIRLOOM_GRAFANA_PORT:-3000}:3000"]
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 60s

networks:
  inside:
    internal: true
  outside:
