# A Ray cluster for gridrun on machines of your own. docs/clusters.md says what they need.
# Copy it to lab.yaml, replace each EDIT-ME, and run from the checkout's root:
#
#   export RAY_TMPDIR=~/.ray
#   ray up --disable-usage-stats lab.yaml
#   gridrun submit EXP.yaml --cluster lab.yaml
#   ray down lab.yaml

cluster_name: gridrun-lab
auth_mode: token

provider:
  type: local
  # ======== EDIT: addresses at which the machines reach each other, and you reach the head ========
  head_ip: EDIT-ME
  worker_ips: [EDIT-ME]

auth:
  # ======== EDIT: your account on every machine, and its ssh key ========
  # Ray copies the key to the head, so make one without a passphrase that opens nothing else.
  ssh_user: EDIT-ME
  ssh_private_key: EDIT-ME

# Only what an install needs: no environment, runs or data.
file_mounts:
  ~/gridrun-source/gridrun: ./gridrun
  ~/gridrun-source/cluster: ./cluster
  ~/gridrun-source/pyproject.toml: ./pyproject.toml
  ~/gridrun-source/constraints.txt: ./constraints.txt
  ~/gridrun-source/README.md: ./README.md
rsync_exclude: [__pycache__]

# With `cuda` for `cpu`, torch can use NVIDIA GPUs. PYTHON=... in front chooses the interpreter.
setup_commands:
  - bash ~/gridrun-source/cluster/install-node.sh cpu

# Each machine serves Ray at the address that ssh came in on, so one with several networks works.
# The head runs no trials; to let it, raise --num-cpus. Ray's second autoscaler never starts a
# lab's workers. With statistics off, Ray still reports that once, unless the report has no address.
head_start_ray_commands:
  - >-
    source ~/gridrun-env/$HOSTNAME/bin/activate && ray stop &&
    { ulimit -n 65536 2>/dev/null || true; } &&
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=none
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - >-
    source ~/gridrun-env/$HOSTNAME/bin/activate && ray stop &&
    { ulimit -n 65536 2>/dev/null || true; } &&
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
