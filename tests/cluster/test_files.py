"""The files for `ray up`: Ray's schema, its AWS bootstrap under moto, and the pinned versions."""

import io
import json
import os
import tomllib
from contextlib import redirect_stderr
from importlib.metadata import requires
from unittest.mock import patch

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cluster.namespaces import run_isolated
from tests.support import ROOT

FILES = ["cluster.yaml", "docs/lab-cluster.yaml"]
MY_ADDRESS, BUCKET = "203.0.113.7/32", "results"
MOCK = {
    "AWS_ACCESS_KEY_ID": "mock",
    "AWS_SECRET_ACCESS_KEY": "mock",
    "AWS_DEFAULT_REGION": "us-east-1",
}


def as_ray_reads(name):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(config)
    return config


@pytest.mark.parametrize("name", FILES)
def test_the_file_passes_rays_schema_and_replaces_its_unsafe_defaults(name):
    config = as_ray_reads(name)
    assert config["auth_mode"] == "token"
    [start] = config["head_start_ray_commands"]
    wanted = {"--dashboard-host=127.0.0.1", "--num-cpus=0", "--disable-usage-stats"}
    assert wanted <= set(start.split())
    for role in ("head", "worker"):
        [install] = config[f"{role}_setup_commands"]
        assert install.endswith("install-node.sh cpu")
    sent = {(ROOT / path).resolve(strict=True) for path in config["file_mounts"].values()}
    assert not any((ROOT / kept).is_relative_to(p) for p in sent for kept in (".venv", "runs"))


def test_workers_state_their_resources():
    """In a region that lacks one of the types, Ray would know none, and add no worker."""
    types = as_ray_reads("cluster.yaml")["available_node_types"]
    for name in types.keys() - {"head"}:
        assert {"CPU", "memory"} <= types[name]["resources"].keys()


def test_every_package_that_a_node_installs_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    wanted = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    waiting, seen = list(map(Requirement, wanted)), set()
    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        # A CUDA build of torch pins its own libraries.
        if name.startswith(("nvidia", "cuda", "triton")):
            continue
        assert name in pins, f"constraints.txt lacks {name}"
        assert pins[name] in need.specifier, name
        for extra in {"", *need.extras} - {extra for known, extra in seen if known == name}:
            seen.add((name, extra))
            further = map(Requirement, requires(name) or [])
            waiting += [r for r in further if not r.marker or r.marker.evaluate({"extra": extra})]


def launch_under_moto(folder):
    """Follow docs/clusters.md against the mock, and return what exists there afterwards."""
    import boto3
    from moto import mock_aws
    from ray.autoscaler._private.aws import node_provider
    from ray.autoscaler._private.commands import _bootstrap_config

    os.environ.update(MOCK, HOME=str(folder), TMPDIR=str(folder))
    text, seen = (ROOT / "cluster.yaml").read_text(), {}
    with mock_aws():
        ec2, iam = boto3.client("ec2"), boto3.client("iam")
        # moto is slow to describe all of AWS's types, as Ray would have it do three times.
        types = yaml.safe_load(text)["available_node_types"].values()
        names = [node_type["node_config"]["InstanceType"] for node_type in types]
        seen["types"] = ec2.describe_instance_types(InstanceTypes=names)["InstanceTypes"]
        node_provider.list_ec2_instances = lambda *_: seen["types"]
        with redirect_stderr(io.StringIO()) as said, pytest.raises(AssertionError):
            _bootstrap_config(yaml.safe_load(text), no_config_cache=True)
        seen["unedited"] = said.getvalue()
        group = deploy_stack(boto3.client("cloudformation"))
        file = folder / "cluster.yaml"
        file.write_text(text.replace("sg-EDIT-ME", group))
        seen["down"] = ssh_command(file)
        config = _bootstrap_config(yaml.safe_load(file.read_text()), no_config_cache=True)
        seen["requests"] = launch_each_type(config, ec2)
        seen["up"] = ssh_command(file)
        [role] = iam.list_roles()["Roles"]
        named = {"RoleName": role["RoleName"]}
        # moto gives a template's policy as the text of a Python dict.
        policies = [
            yaml.safe_load(str(iam.get_role_policy(**named, PolicyName=name)["PolicyDocument"]))
            for name in iam.list_role_policies(**named)["PolicyNames"]
        ]
        return seen | {
            "config": config,
            "group": group,
            "groups": ec2.describe_security_groups()["SecurityGroups"],
            "instances": [
                instance
                for reservation in ec2.describe_instances()["Reservations"]
                for instance in reservation["Instances"]
            ],
            "statements": [statement for policy in policies for statement in policy["Statement"]],
        }


def deploy_stack(cloudformation):
    values = {"SshFrom": MY_ADDRESS, "Bucket": BUCKET}
    cloudformation.create_stack(
        StackName="gridrun",
        TemplateBody=(ROOT / "cluster/aws-setup.yaml").read_text(),
        Parameters=[{"ParameterKey": key, "ParameterValue": values[key]} for key in values],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    [output] = cloudformation.describe_stacks()["Stacks"][0]["Outputs"]
    return output["OutputValue"]


def launch_each_type(config, ec2):
    """Through Ray's provider, so that botocore checks the name and type of every setting."""
    from ray.autoscaler._private.providers import _get_node_provider

    provider, requests = _get_node_provider(config["provider"], config["cluster_name"]), {}
    # moto cannot look an image up by its parameter's name.
    image = ec2.describe_images(Owners=["amazon"])["Images"][0]["ImageId"]
    for name, node_type in config["available_node_types"].items():
        requests[name] = node_type["node_config"]
        tags = {"ray-node-type": "head" if name == "head" else "worker", "Name": name}
        provider.create_node(requests[name] | {"ImageId": image}, tags, 1)
    return requests


def ssh_command(file):
    """What gridrun would run to reach the head, or its error. Nothing is run."""
    from gridrun import InputError
    from gridrun.sweep.cluster.launcher import Head

    try:
        head = Head(file)
        with patch("subprocess.Popen") as popen:
            popen.return_value.__enter__.return_value.stdout = io.BytesIO(b"")
            with pytest.raises(InputError), head.tunnel():
                pass
        return popen.call_args.args[0]
    except InputError as error:
        return str(error)


@pytest.fixture(scope="module")
def aws(tmp_path_factory):
    return run_isolated(launch_under_moto, tmp_path_factory.mktemp("aws"))


@pytest.mark.slow
def test_only_ssh_is_open_and_only_to_the_given_address(aws):
    assert "any of the configured SecurityGroupIds" in aws["unedited"]
    # Ray made none of its own, not even for the unedited file.
    [group] = [group for group in aws["groups"] if group["GroupName"] != "default"]
    rules = {
        (rule["IpProtocol"], rule.get("FromPort"), rule.get("ToPort"), source)
        for rule in group["IpPermissions"]
        for source in [r["CidrIp"] for r in rule["IpRanges"]]
        + [pair["GroupId"] for pair in rule["UserIdGroupPairs"]]
    }
    assert rules == {("tcp", 22, 22, MY_ADDRESS), ("-1", None, None, aws["group"])}
    assert len(aws["instances"]) == len(aws["requests"])
    for instance in aws["instances"]:
        assert [group["GroupId"] for group in instance["SecurityGroups"]] == [aws["group"]]
        assert instance["MetadataOptions"]["HttpTokens"] == "required"


@pytest.mark.slow
def test_the_head_runs_no_trials_and_workers_are_spot_from_zero(aws):
    types = dict(aws["config"]["available_node_types"])
    head = types.pop("head")
    assert head["resources"]["CPU"] == 0
    assert "InstanceMarketOptions" not in head["node_config"]
    assert types["gpu"]["max_workers"] == 0
    described = {each["InstanceType"]: each for each in aws["types"]}
    for worker in types.values():
        stated, real = worker["resources"], described[worker["node_config"]["InstanceType"]]
        assert stated["CPU"] == real["VCpuInfo"]["DefaultVCpus"]
        assert stated["memory"] / 2**20 == pytest.approx(
            0.7 * real["MemoryInfo"]["SizeInMiB"], rel=0.01
        )
        assert stated.get("GPU", 0) == ("GpuInfo" in real)
        assert worker["min_workers"] == 0
        assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
        assert len(worker["node_config"]["SubnetIds"]) > 1
    for request in aws["requests"].values():
        assert request["BlockDeviceMappings"][0]["Ebs"]["Encrypted"]


@pytest.mark.slow
def test_only_the_head_has_a_role_and_it_reaches_one_bucket(aws):
    [head] = [instance for instance in aws["instances"] if "IamInstanceProfile" in instance]
    assert head["IamInstanceProfile"]["Arn"].endswith("/gridrun-head")
    assert head["InstanceType"] == aws["requests"]["head"]["InstanceType"]
    on_s3 = [statement for statement in aws["statements"] if "s3:" in str(statement["Action"])]
    assert {statement["Resource"] for statement in on_s3} == {
        f"arn:aws:s3:::{BUCKET}",
        f"arn:aws:s3:::{BUCKET}/*",
    }
    assert "PassRole" not in json.dumps(aws["statements"])


@pytest.mark.slow
def test_gridrun_finds_the_head_and_its_key(aws):
    assert "is not running. Start it with `ray up`." in aws["down"]
    [head] = [instance for instance in aws["instances"] if "IamInstanceProfile" in instance]
    assert f"ubuntu@{head['PublicIpAddress']}" in aws["up"]
    assert aws["config"]["auth"]["ssh_private_key"] in aws["up"]
