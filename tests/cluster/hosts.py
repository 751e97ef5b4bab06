"""A laptop and a lab's machines, each in namespaces of its own, on a network with no route out.

The machines have nothing in common but the system's files and this Python's packages. In place of
a package index, the environment that the install script looks for is there and sees those.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import uuid
import venv
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.cluster.namespaces import isolated
from tests.support import ROOT, wait_until

SSHD = "/usr/sbin/sshd"
USER, HOME = "lab", "/run/home"
LAPTOP, ADDRESSES = "10.77.0.1", {"head": "10.77.0.2", "worker": "10.77.0.3"}
CHECKOUT = ("gridrun", "cluster", "pyproject.toml", "constraints.txt", "README.md")
SECONDS = 600
S3_PORT = 5555
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{LAPTOP}:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "mock",
    "AWS_SECRET_ACCESS_KEY": "mock",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # These choose the arithmetic's kernels, and so its last digits.
    **{name: value for name, value in os.environ.items() if name.startswith(("OPENBLAS_", "NPY_"))},
}

# The last mount hides the laptop's and the other machine's files.
MACHINE = f"""
    set -e; cd "$1"; hostname "$2"; ip link set lo up
    mount -t tmpfs tmpfs /run; mkdir /run/sshd {HOME}; cp sshd_config host_key /run
    mount --bind home {HOME}; mount --bind ray /tmp/ray
    mount --bind passwd /etc/passwd; mount --bind hosts /etc/hosts
    for rc in /etc/profile /etc/bash.bashrc; do [ ! -e $rc ] || mount --bind /dev/null $rc; done
    cd /; mount -t tmpfs tmpfs "$3"
    {SSHD} -f /run/sshd_config; echo ready; cat; exit
"""
SSHD_CONFIG = "HostKey /run/host_key\nPasswordAuthentication no\nStrictModes no\nPidFile none\n"
# pip reads "no" here as "no isolation", so the build takes the setuptools at hand.
PIP_CONFIG = "[global]\nno-index = yes\nno-build-isolation = no\ndisable-pip-version-check = yes\n"


class Lab:
    def __init__(self, folder):
        needed = (SSHD, "ssh", "ssh-keygen", "rsync", "nsenter")
        if missing := [tool for tool in needed if not shutil.which(tool)]:
            pytest.skip(f"test hosts need {', '.join(missing)}")
        if os.geteuid():
            pytest.skip("test hosts need root, for sshd")
        self.folder, self.checkout, self.key = folder, folder / "checkout", folder / "key"
        self._started, self._pids = [], {}

    def start(self):
        self._prepare_laptop()
        # ssh names its shared connections after the host, and other labs have these addresses too.
        script = f"hostname laptop-{uuid.uuid4().hex[:8]}; echo ready; cat; exit"
        self._start("laptop", isolated("unshare", "--uts", "sh", "-c", script))
        self._ip("laptop", "link add lan type bridge", f"addr add {LAPTOP}/24 dev lan")
        self._ip("laptop", "link set lan up")
        for name, address in ADDRESSES.items():
            self._prepare_machine(name)
            shell = ["sh", "-c", MACHINE, "sh", self.folder / name, name, self.folder]
            private = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
            # Not `isolated`: a machine must not have Ray's setting for loopback.
            self._start(name, [*private, *shell])
            cable = f"link add eth0 netns {self._pids[name]} type veth peer name {name}"
            subprocess.run(["ip", *cable.split(), "netns", str(self._pids["laptop"])], check=True)
            self._ip("laptop", f"link set {name} master lan up")
            self._ip(name, f"addr add {address}/24 dev eth0", "link set eth0 up")

    def close(self):
        for process in self._started:
            process.kill()
            process.communicate()

    def home(self, name):
        return self.folder / name / "home"

    def run(self, *command, on="laptop", env=None):
        """On the laptop, it runs in a copy of the checkout, and imports gridrun from there."""
        variables = ENVIRONMENT | {
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": self.home("laptop"),
            "TMPDIR": self.folder / "laptop",
            "PYTHONPATH": self.checkout,
            "OMP_NUM_THREADS": 1,
        }
        inside = ["--net", "--uts", "--pid", "--mount", f"--wd={self.checkout}"]
        return subprocess.run(
            ["nsenter", "--target", str(self._pids[on]), *inside, *map(str, command)],
            env={name: str(value) for name, value in (variables | (env or {})).items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )

    @contextmanager
    def forwarding(self, port):
        """The head's loopback port on the laptop's."""
        ssh = ["ssh", "-F", "none", "-S", "/tmp/ray/forwarding", f"{USER}@{ADDRESSES['head']}"]
        unchecked = ["-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
        self.run(*ssh, *unchecked, "-fNM", "-i", self.key, "-L", f"{port}:127.0.0.1:{port}")
        try:
            yield
        finally:
            self.run(*ssh, "-O", "exit")

    def start_s3(self, bucket):
        """moto's server, on the laptop."""
        server = f'"$0" -m moto.server -H {LAPTOP} -p {S3_PORT} >/dev/null 2>&1 &'
        self.run("sh", "-c", server, sys.executable)
        wait_until(lambda: self.run("ss", "-Hltn", f"sport = :{S3_PORT}").stdout)
        create = f"import boto3; boto3.client('s3').create_bucket(Bucket={bucket!r})"
        assert self.run(sys.executable, "-c", create).returncode == 0

    def processes(self, name):
        """The names of a machine's processes."""
        space = Path(f"/proc/{self._pids[name]}/ns/pid").readlink()
        found = set()
        for process in psutil.process_iter():
            try:
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == space:
                    found.add(process.name())
            except (OSError, psutil.Error):
                continue
        return found

    def _start(self, name, command):
        """A host lasts while its `cat` has an input, so it ends even if the tests are killed."""
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._started.append(process)
        assert process.stdout.readline() == b"ready\n"

        def cats():
            return [p for p in psutil.Process(process.pid).children(True) if p.name() == "cat"]

        wait_until(cats)
        self._pids[name] = cats()[0].pid

    def _ip(self, name, *commands):
        for command in commands:
            done = self.run("ip", *command.split(), on=name)
            assert done.returncode == 0, done.stderr

    def _prepare_laptop(self):
        self.home("laptop").mkdir(parents=True)
        self.checkout.mkdir()
        for name in CHECKOUT:
            copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
            copy(ROOT / name, self.checkout / name)
        _make_key(self.key)

    def _prepare_machine(self, name):
        folder, home = self.folder / name, self.home(name)
        for path in (folder / "ray", home / ".ssh", home / ".pip"):
            path.mkdir(parents=True)
        _make_key(folder / "host_key")
        shutil.copy(f"{self.key}.pub", home / ".ssh/authorized_keys")
        variables = " ".join(f'"{key}={value}"' for key, value in ENVIRONMENT.items())
        (folder / "sshd_config").write_text(f"{SSHD_CONFIG}SetEnv {variables}\n")
        account = f"{USER}:*:0:0::{HOME}:/bin/bash\n"
        (folder / "passwd").write_text(account + Path("/etc/passwd").read_text())
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        (home / ".pip/pip.conf").write_text(PIP_CONFIG)
        _make_environment(home / "gridrun-env" / name, f"{HOME}/gridrun-env/{name}")


def _make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)


def _make_environment(folder, seen_as):
    venv.create(folder, symlinks=True)
    activate = folder / "bin/activate"
    activate.write_text(activate.read_text().replace(str(folder), seen_as))
    (next(folder.glob("lib/*/site-packages")) / "at_hand.pth").write_text(
        sysconfig.get_path("purelib")
    )
    for name, module in {"pip": "pip", "ray": "ray.scripts.scripts"}.items():
        script = folder / "bin" / name
        script.write_text(f'#!/bin/sh\nexec {seen_as}/bin/python -m {module} "$@"\n')
        script.chmod(0o755)
