"""Answers by which the panel ties a notebook's cells to their jobs and sweeps."""

from typing import NotRequired, TypedDict


class CellOrigin(TypedDict):
    """The cell that started a job or a sweep."""

    id: str
    notebook: str
    # Left out where the front end gave its kernel none.
    cell_id: NotRequired[str]
    code: str
    is_background: bool


class CellView(TypedDict):
    """What the cell of a job or a sweep shows by now."""

    # In the notebook's own format. The first is the status.
    outputs: list[dict[str, object]]
    has_ended: bool
    execution_count: int | None
    # The kernel that started it.
    kernel: str | None
