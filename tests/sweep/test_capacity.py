import pytest

from gridrun.sweep.capacity import GB, Node, Nodes, Request, fair_share

SMALL = Node(cpus=4, gpus=0, memory=6 * GB, total_memory=8 * GB)
LARGE = Node(cpus=32, gpus=0, memory=64 * GB, total_memory=90 * GB)
GPU = Node(cpus=8, gpus=1, memory=20 * GB, total_memory=30 * GB)


@pytest.mark.parametrize(
    ("wishes", "share"), [([], 60), ([999], 30), ([1], 59), ([1, 999], 29), ([25, 25], 20)]
)
def test_sweeps_share_equally_but_leave_no_cpu_idle(wishes, share):
    assert fair_share(60, wishes) == share


def test_a_cluster_is_asked_for_more_until_it_is_at_its_largest():
    def capacity(n_live, wishes=()):
        return Nodes([LARGE] * n_live, [LARGE] * 20, 8).capacity(Request(), wishes)

    assert [capacity(n_live) for n_live in (0, 1, 2, 8)] == [16, 128, 256, 256]
    assert capacity(8, wishes=[9999]) == 128
    assert Nodes([SMALL], None).capacity(Request(), []) > 4
    assert Nodes([SMALL], ()).capacity(Request(), []) == 4


def test_memory_limits_the_trials_on_a_node():
    nodes = Nodes([SMALL], ())
    slots = [nodes.slots(nodes.request(False, int(gb * GB))) for gb in (0.5, 1.9, 3.5, 7.5, 9)]
    assert slots == [4, 3, 1, 1, 0]


def test_a_gpu_is_asked_for_only_where_one_can_be_had():
    assert Nodes([SMALL], [SMALL]).request(True, 0) == Request(gpu=False)
    assert Nodes([], [SMALL, GPU]).request(True, 0) == Request(gpu=True)
    assert Nodes([SMALL, GPU], ()).slots(Request(gpu=True)) == 4


def test_a_sweep_on_cpus_takes_no_gpu_from_another():
    assert Nodes([LARGE, GPU], ()).capacity(Request(gpu=True), wishes=[9999]) == 4
