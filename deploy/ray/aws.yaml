# A Ray cluster on Amazon EC2; see docs/ray.md. Its machines cost money until `ray down`. Fill in `ImageId`,
# then, at the repository's root:
#   pip install boto3
#   pip wheel --no-deps --wheel-dir dist . && cp constraints.txt dist
#   ray up deploy/ray/aws.yaml
cluster_name: airloom
max_workers: 2

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # `ray down` deletes the machines and their disks: fetch your results first

auth:
  ssh_user: ubuntu

auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {}
    node_config: &machine
      # One instance type throughout, as the same bits need the same kind of CPU.
      InstanceType: c6i.2xlarge
      # Fill in the region's image of Ubuntu 24.04. The head starts the workers, and its role may not look one up.
      #   aws ssm get-parameter --region us-west-2 --query Parameter.Value --output text \
      #     --name /aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      ImageId: ami-FILL-IN
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 50, Encrypted: true}
  worker:
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      <<: *machine

file_mounts:
  ~/.airloom/dist: dist
  ~/.airloom/node: deploy/ray/node

cluster_synced_files: [~/.airloom/authority]

setup_commands:
  - cloud-init status --wait || true
  - sudo apt-get update --quiet && sudo apt-get --option DPkg::Lock::Timeout=300 install --yes python3-venv
  - bash ~/.airloom/node/install.sh

head_setup_commands:
  - ~/.airloom/venv/bin/python -m pip install --quiet boto3

head_start_ray_commands:
  - bash ~/.airloom/node/start.sh head

worker_start_ray_commands:
  - bash ~/.airloom/node/start.sh worker
