# A Ray cluster on AWS for gridrun. docs/clusters.md has the steps. From this folder:
#
#   ray up --disable-usage-stats cluster.yaml
#   gridrun submit EXP.yaml --cluster cluster.yaml
#   ray down cluster.yaml
#
# There are two places to edit, each marked EDIT. Tested against a mock of AWS, not the real one.

cluster_name: gridrun
auth_mode: token

provider:
  type: aws
  # ======== EDIT: the region in which you deployed cluster/aws-setup.yaml ========
  region: us-east-1
  # Or a node that leaves would only be stopped, and its disk would go on costing money.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# The cap: 8 workers of 16 vCPUs, so 128 trials at once. To raise it, raise the types' own too.
max_workers: 8
idle_timeout_minutes: 5
upscaling_speed: 8

head_node_type: head
available_node_types:
  # On demand. It runs no trials, but holds the drivers, the shared fits and the run folders.
  # Pull before you change its node_config: `ray up` would replace the machine and its disk.
  head:
    resources: {CPU: 0}
    node_config:
      <<: &every_node
        # ======== EDIT: the SecurityGroup that cluster/aws-setup.yaml made ========
        # Keep the line. Without it Ray makes a group that opens ssh to everyone.
        SecurityGroupIds: [sg-EDIT-ME]
        ImageId: resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
        # The head's credentials are for its own processes, and only with a session token.
        MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
      InstanceType: m6i.xlarge  # 4 vCPUs, 16 GiB
      # Also from cluster/aws-setup.yaml. Ray's own role would get all of EC2 and S3.
      IamInstanceProfile: {Name: gridrun-head}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}

  # Spot, with 4 GiB for each trial and no AWS credentials. Three types and every zone of the
  # region give more pools to draw from.
  cpu_m6i: &cpu_worker
    min_workers: 0
    max_workers: 8
    # Change these with the instance types. `memory` is 70% of theirs, in bytes. Ray can look them
    # up, but gives up on all types, and never adds a worker, if the region lacks one of them.
    resources: {CPU: 16, memory: 48_000_000_000}
    node_config: &spot
      <<: *every_node
      InstanceType: m6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 50, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  cpu_m7i:
    <<: *cpu_worker
    node_config: {<<: *spot, InstanceType: m7i.4xlarge}
  cpu_m5:
    <<: *cpu_worker
    node_config: {<<: *spot, InstanceType: m5.4xlarge}

  # Optional: raise max_workers. Only large networks ask for a GPU.
  gpu:
    min_workers: 0
    max_workers: 0
    resources: {CPU: 8, GPU: 1, memory: 24_000_000_000}
    node_config:
      <<: *spot
      InstanceType: g5.2xlarge
      # Ubuntu 24.04 with NVIDIA's driver.
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
    worker_setup_commands:
      - PYTHON=/usr/bin/python3 bash ~/gridrun-source/cluster/install-node.sh cuda

# Only what an install needs: no environment, runs or data.
file_mounts:
  ~/gridrun-source/gridrun: ./gridrun
  ~/gridrun-source/cluster: ./cluster
  ~/gridrun-source/pyproject.toml: ./pyproject.toml
  ~/gridrun-source/constraints.txt: ./constraints.txt
  ~/gridrun-source/README.md: ./README.md
rsync_exclude: [__pycache__]

initialization_commands:
  # A new machine is still setting up apt when ssh first answers. LightGBM needs libgomp.
  - cloud-init status --wait >/dev/null || true
  - >-
    for attempt in 1 2 3 4 5; do
    sudo apt-get update -qq &&
    sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv libgomp1 && exit 0;
    sleep 20; done; exit 1
# Empty, or Ray's default would install its nightly build.
setup_commands: []
head_setup_commands:
  - PYTHON=/usr/bin/python3 bash ~/gridrun-source/cluster/install-node.sh cpu
worker_setup_commands:
  - PYTHON=/usr/bin/python3 bash ~/gridrun-source/cluster/install-node.sh cpu

# With statistics off, Ray still reports that once, unless the report has no address.
head_start_ray_commands:
  - >-
    source ~/gridrun-env/$HOSTNAME/bin/activate && ray stop && ulimit -n 65536 &&
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    source ~/gridrun-env/$HOSTNAME/bin/activate && ray stop && ulimit -n 65536 &&
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
