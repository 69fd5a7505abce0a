"""What a process of a distributed study takes of its node."""

import pytest

from jaxtd.cli.hosts import own_cards

FOUR_CARDS = {"CUDA_VISIBLE_DEVICES": "0,1,2,3", "SLURM_LOCALID": "0", "SLURM_NODEID": "3"}


@pytest.mark.parametrize(
    ("variables", "cards"),
    [
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x4)"}, []),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x3),2", "SLURM_LOCALID": "1"}, [1, 3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x4)", "SLURM_LOCALID": "2", "CUDA_VISIBLE_DEVICES": "2"}, []),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_RANK": "3"}, [3]),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x4)", "JAX_LOCAL_DEVICE_IDS": "1"}, None),
        ({}, None),
    ],
)
def test_a_nodes_cards_are_dealt_among_its_processes(variables, cards):
    assert own_cards(FOUR_CARDS | variables) == cards
