"""A few of the strikes on real processes: each victim and each moment at least once."""

import pytest

from tests.faults.strikes import Stage


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("strikes")) as stage:
        yield stage


@pytest.mark.parametrize(
    ("target", "strikes"),
    [
        ("box", [("link", "admitted"), ("server", "printing"), ("orchestrator", "ending")]),
        ("local", [("orchestrator and parent", "submitting"), ("kernel", "checkpointed")]),
        ("box", [("runner", "checkpointed")]),
    ],
    ids=str,
)
def test_a_cell_with_files_variables_and_artifacts_lives_through_strikes(stage, target, strikes):
    stage.run_cell(target, strikes)
