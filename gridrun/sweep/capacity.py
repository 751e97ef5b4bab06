"""What Ray's nodes can run, now and once an autoscaler has added the rest."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import ray
import yaml
from ray.autoscaler.v2.sdk import get_cluster_status

GB = 1 << 30
# These networks are too small to fill a GPU, but each worker takes some of its memory.
TRIALS_PER_GPU = 4
# Where `ray up` leaves the cluster's file on the head, with each node type's resources filled in.
LAUNCHER_FILE = "~/ray_bootstrap_config.yaml"
# Waiting trials are what makes an autoscaler add nodes: this many, or some for each that runs.
MIN_WAITING, WAITING_PER_SLOT = 16, 3
# From this share on, one waiting trial more is no real unfairness.
ROOMY_SHARE = 4


class Request(NamedTuple):
    """What a trial asks of Ray besides one CPU. `memory` is in bytes."""

    gpu: bool = False
    memory: int = 0

    def resources(self) -> dict[str, float]:
        return {"CPU": 1, "GPU": self.gpu / TRIALS_PER_GPU, "memory": self.memory}

    def __str__(self) -> str:
        needs = ["a GPU"] * self.gpu + [f"{self.memory / GB:.1f} GB of memory"] * bool(self.memory)
        return " and ".join(needs) or "a CPU"


class Node(NamedTuple):
    """Ray sets part of a node's `total_memory` aside for objects, and lends trials `memory`.

    Both are 0 for a node type that does not state them.
    """

    cpus: int
    gpus: int
    memory: int
    total_memory: int

    @classmethod
    def offering(cls, resources: Mapping[str, float]) -> Self:
        cpus, gpus, memory, objects = (
            int(resources.get(name, 0)) for name in ("CPU", "GPU", "memory", "object_store_memory")
        )
        # A node type need not state the objects' part, which by default is three tenths.
        return cls(cpus, gpus, memory, memory + (objects or memory * 3 // 7))

    def slots(self, request: Request) -> int:
        """How many such trials it runs at once."""
        by_gpu = self.gpus * TRIALS_PER_GPU if request.gpu else self.cpus
        by_memory = self.memory // request.memory if self.memory and request.memory else self.cpus
        return min(self.cpus, by_gpu, by_memory)


@dataclass(frozen=True)
class Nodes:
    """The nodes that have a CPU.

    Attributes
    ----------
    live : sequence of Node
    launchable : sequence of Node, or None
        Those of a cluster at its largest; None when something unknown to us may add nodes.
    max_launched : float
        How many of them may be up at once.
    """

    live: Sequence[Node]
    launchable: Sequence[Node] | None
    max_launched: float = math.inf

    @classmethod
    def survey(cls, embedded: bool) -> Self:
        offered = (Node.offering(node["Resources"]) for node in ray.nodes() if node["Alive"])
        live = [node for node in offered if node.cpus]
        return cls(live, ()) if embedded else cls(live, *_launcher_nodes())

    @property
    def known(self) -> list[Node]:
        return [*self.live, *(self.launchable or ())]

    def request(self, wants_gpu: bool, memory: int) -> Request:
        """Rounded, so that trials of about the same need can share workers."""
        gpu = wants_gpu and any(node.gpus for node in self.known)
        sized = [node for node in self.known if node.memory and (node.gpus or not gpu)]
        # An autoscaler that knows no node's memory adds none for a request that states it.
        if memory <= min([GB, *(node.memory / node.cpus for node in sized)]):
            return Request(gpu)
        rounded = int(2 ** (math.ceil(2 * math.log2(memory)) / 2))
        if sized and memory <= max(node.total_memory for node in sized):
            return Request(gpu, min(rounded, max(node.memory for node in sized)))
        return Request(gpu, memory if sized else rounded)

    def slots(self, request: Request) -> int:
        return sum(node.slots(request) for node in self.live)

    def most_slots(self, request: Request) -> int:
        slots = sorted((node.slots(request) for node in self.launchable or ()), reverse=True)
        return max(self.slots(request), sum(slots[: int(min(self.max_launched, len(slots)))]))

    def capacity(self, request: Request, wishes: Sequence[int]) -> int:
        """How many trials to have running or waiting, beside sweeps that wish for so many."""
        slots, open_ended = self.slots(request), self.launchable is None
        growing = slots + max(MIN_WAITING, slots * (1 if open_ended else WAITING_PER_SLOT))
        if open_ended and not wishes:
            return growing
        share = min(fair_share(self.most_slots(Request()), wishes), self.most_slots(request))
        return max(min(growing, share + (open_ended and share >= ROOMY_SHARE)), 1)


def fair_share(total: int, wishes: Sequence[int]) -> int:
    """An equal part of `total`, after those who wish for less than that have had their wish."""
    sharing = len(wishes) + 1
    for wish in sorted(wishes):
        if wish <= total / sharing:
            total, sharing = total - wish, sharing - 1
    return total // sharing


def launch_failure() -> str | None:
    """Why the autoscaler last failed to add a node, if it says."""
    with contextlib.suppress(ray.exceptions.RayError):
        status = get_cluster_status(ray.get_runtime_context().gcs_address, timeout=2)
        for launch in status.failed_launches:
            return " ".join(f"{launch.ray_node_type_name} {launch.details or ''}".split())
    return None


@cache
def _launcher_nodes() -> tuple[list[Node] | None, float]:
    path = Path(LAUNCHER_FILE).expanduser()
    config = yaml.safe_load(path.read_bytes()) if path.is_file() else {}
    cap = config.get("max_workers", math.inf)
    nodes = [
        Node.offering(kind.get("resources", {}))
        for kind in config.get("available_node_types", {}).values()
        for _ in range(kind.get("max_workers", 0))
    ]
    # A lab's file states no resources.
    return [node for node in nodes if node.cpus] or None, cap
