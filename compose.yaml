# `docker compose up` runs the demo, with Prometheus and Grafana. docs/compose.md lists the variables.
name: airloom

x-closed: &closed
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
  # Compose does not know who started it, so container.py becomes the owner of this file and drops all capabilities.
  entrypoint: [python3, -I, -B, /usr/local/lib/airloom/container.py]
  user: ${AIRLOOM_USER:-0:0}
  cap_add: [SETUID, SETGID]
  working_dir: /run/airloom/files
  tmpfs: [/run/airloom/scratch]
  environment: &environment
    # If set, these choose the processor's kernels, and with them the last bits of a result.
    OPENBLAS_CORETYPE:
    OPENBLAS_L2_SIZE:
    NPY_DISABLE_CPU_FEATURES:
    NUMBA_CPU_NAME:
    NUMBA_CPU_FEATURES:
    TMPDIR: /run/airloom/scratch
    AIRLOOM_DATA: /run/airloom/data
  volumes:
    - &private private:/run/airloom/private:ro
    - &files ${AIRLOOM_FILES:-.}:/run/airloom/files:ro
    - &data ${AIRLOOM_DATA:-data}:/run/airloom/data
    - &cache cache:/var/tmp/airloom
  networks: [inside]
  depends_on: &after-setup
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python3, -I, -S, -B, -X, pycache_prefix=/var/tmp/airloom/bytecode, /usr/local/lib/airloom/health.py]
    interval: 5s
    timeout: 10s
    start_period: 60s

services:
  # Hands the folders that Docker has just made to the user, checks the scenario and makes the run's credentials.
  setup:
    <<: *node
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        PYTHON_IMAGE: ${AIRLOOM_PYTHON_IMAGE:-python:3.11-slim-bookworm}
        PACKAGES: ${AIRLOOM_PACKAGES:-}
    pull_policy: build
    command: [setup]
    user: "0:0"
    cap_add: [SETUID, SETGID, CHOWN]
    environment:
      <<: *environment
      AIRLOOM_SCENARIO: ${AIRLOOM_SCENARIO:-}
      AIRLOOM_SET: ${AIRLOOM_SET:-}
      AIRLOOM_HOSTS: ${AIRLOOM_HOSTS:-3}
      AIRLOOM_UAVS: ${AIRLOOM_UAVS:-1}
      AIRLOOM_REALTIME: ${AIRLOOM_REALTIME:-}
      AIRLOOM_OUT: ${AIRLOOM_OUT:-}
      AIRLOOM_NO_REPORT: ${AIRLOOM_NO_REPORT:-}
      AIRLOOM_USER: ${AIRLOOM_USER:-}
      AIRLOOM_RUNS: ${AIRLOOM_RUNS:-runs}
      AIRLOOM_GRAFANA_PORT: ${AIRLOOM_GRAFANA_PORT:-3000}
    volumes:
      - private:/run/airloom/private
      - *files
      - *data
      - *cache
      - &runs ${AIRLOOM_RUNS:-./runs}:/run/airloom/runs
      - series:/run/airloom/series
      - ./compose.yaml:/run/airloom/compose.yaml:ro
    networks: []
    network_mode: none
    depends_on: {}
    healthcheck: {disable: true}

  ap:
    <<: *node
    command: [ap]
    volumes: [*private, *files, *data, *cache, *runs]
    networks: [inside, outside]  # it downloads the named data sets, for all nodes

  device:
    <<: [*node, *no-name-server]
    command: [device]
    deploy:
      replicas: ${AIRLOOM_HOSTS:-3}

  relay:
    <<: [*node, *no-name-server]
    command: [relay]
    deploy:
      replicas: ${AIRLOOM_UAVS:-1}

  prometheus:
    <<: [*closed, *no-name-server]
    image: ${AIRLOOM_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    user: "65534:65534"
    command: [--config.file=/etc/airloom/compose.yml, --storage.tsdb.path=/prometheus]
    attach: false  # it logs an error for each look-up of a node that has exited
    volumes:
      - *private
      - series:/prometheus
      - {type: bind, source: ./deploy/prometheus, target: /etc/airloom, read_only: true}
    networks: [inside, outside]
    ports: ["127.0.0.1:${AIRLOOM_PROMETHEUS_PORT:-9090}:9090"]
    depends_on: *after-setup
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
      GF_LOG_LEVEL: warn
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
      - {type: bind, source: ./deploy/grafana/provisioning, target: /etc/grafana/provisioning, read_only: true}
      - {type: bind, source: ./deploy/grafana/dashboards, target: /etc/airloom/dashboards, read_only: true}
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

volumes:
  private:
  data:
  cache:
  series:
