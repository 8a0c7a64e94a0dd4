# A Ray cluster on your own machines; see docs/ray.md. Fill in `provider` and `auth`, then, at the repository's root:
#   pip wheel --no-deps --wheel-dir dist . && cp constraints.txt dist
#   ray up deploy/ray/machines.yaml
cluster_name: airloom

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11]

auth:
  ssh_user: ubuntu
  # Ray copies this key to the head, which logs in to the workers with it. Make one for the cluster alone.
  ssh_private_key: ~/.ssh/airloom_cluster

auth_mode: token

file_mounts:
  ~/.airloom/dist: dist
  ~/.airloom/node: deploy/ray/node

cluster_synced_files: [~/.airloom/authority]

setup_commands:
  - bash ~/.airloom/node/install.sh

head_start_ray_commands:
  - bash ~/.airloom/node/start.sh head

worker_start_ray_commands:
  - bash ~/.airloom/node/start.sh worker
