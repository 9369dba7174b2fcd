"""What a user may set with environment variables or `configure`, and how each is read."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self, TypeVar, cast

from traitlets import Bool, Float, HasTraits, Int, TraitType, Unicode

from ..errors import blaming
from ..text.units import parse_duration, parse_usd
from . import values as read

S = TypeVar("S", bound="Settings")


class Duration(TraitType[float, "float | str"]):
    """Seconds, which may be written as in 1h30m."""

    info_text = "a duration such as 90s, 10m or 1h30m"

    def validate(self, obj: Any, value: Any) -> float:
        return parse_duration(value) if isinstance(value, str) else float(value)

    def from_string(self, s: str) -> float:
        return parse_duration(s)


class Settings(HasTraits):
    """The settings of every target. A provider declares its own in a subclass.

    A trait's ``env`` tag names its variable. These tags are optional:

    - ``read`` checks and converts the text.
    - ``is_secret`` keeps it out of every answer, and ``is_host`` marks where secrets are sent.
    - ``holds`` is "paths" or "text or path", which a client makes absolute.
    - ``other_names`` lists more variables that mean the same.
    """

    target = Unicode(
        help="Where jobs run when they name no target. Unset means this computer."
    ).tag(env="JUNGLEGRID_TARGET")
    boot_timeout_s = Duration(
        900, help="How long a job waits for its machine to start or to reconnect."
    ).tag(env="JUNGLEGRID_BOOT_TIMEOUT")
    idle_timeout_s = Duration(600, help="How long a rented machine is kept with no job.").tag(
        env="JUNGLEGRID_IDLE_TIMEOUT"
    )
    max_lifetime_s = Duration(6 * 3600, help="How long a rented machine is kept at most.").tag(
        env="JUNGLEGRID_MAX_LIFETIME"
    )
    max_price = Float(5, help="The most that one machine may cost, in USD an hour.").tag(
        env="JUNGLEGRID_MAX_PRICE", read=parse_usd
    )
    max_machines = Int(2, help="How many machines may be rented at once.").tag(
        env="JUNGLEGRID_MAX_MACHINES", read=read.whole_number
    )
    save_timeout_s = Float(
        300, help="The most that saving sessions may delay a release. 0 turns saving off."
    ).tag(env="JUNGLEGRID_SAVE_TIMEOUT", read=read.duration_or_zero)
    daily_budget_usd = Float(
        math.inf, help="The most that all machines and clusters may cost in a day, in USD."
    ).tag(env="JUNGLEGRID_DAILY_BUDGET", read=parse_usd)
    total_budget_usd = Float(
        math.inf, help="The most that all machines and clusters may ever cost, in USD."
    ).tag(env="JUNGLEGRID_TOTAL_BUDGET", read=parse_usd)
    inspects_images = Bool(True, help="Whether to ask an image's registry for its labels.").tag(
        env="JUNGLEGRID_INSPECT_IMAGES", read=read.switch
    )
    organization = Unicode("personal", help="For a rented machine's tags.").tag(
        env="JUNGLEGRID_ORGANIZATION"
    )
    environment = Unicode("dev", help="For a rented machine's tags.").tag(
        env="JUNGLEGRID_ENVIRONMENT"
    )
    pip_index_url = Unicode(
        help="The package index for what is installed on machines. Unset means pip's own."
    ).tag(env="JUNGLEGRID_PIP_INDEX_URL", read=read.address)
    torch_index_url = Unicode(
        "https://download.pytorch.org/whl/rocm{rocm}",
        help="The index of PyTorch's ROCm builds; {rocm} stands for a version such as 7.2.",
    ).tag(env="JUNGLEGRID_TORCH_INDEX_URL", read=read.address)
    public_url = Unicode(help="The address at which other machines reach the orchestrator.").tag(
        env="ORCH_BASE_URL", read=read.base_url
    )

    # The text of these and of every provider's, which is the form in which they are stored.
    variables: Mapping[str, str] = MappingProxyType({})

    @classmethod
    def from_variables(cls, variables: Mapping[str, str]) -> Self:
        """Return the settings, which are shared and not to be changed."""
        return cast("Self", _read_settings(cls, frozenset(variables.items())))

    @classmethod
    @functools.cache
    def declared(cls) -> dict[str, TraitType[Any, Any]]:
        """Map each variable's name to its trait."""
        return {trait.metadata["env"]: trait for trait in cls.class_traits().values()}

    def of(self, kind: type[S]) -> S:
        """Return the same settings with a provider's own, as in ``settings.of(MySettings)``."""
        return kind.from_variables(self.variables)

    def tagged(self, tag: str) -> dict[str, Any]:
        """Map the variables whose traits have a tag to their values."""
        traits = self.declared().items()
        return {name: trait.get(self) for name, trait in traits if trait.metadata.get(tag)}

    def check(self) -> None:
        """Raise InvalidRequestError if values that are each sound cannot go together."""


@functools.lru_cache(maxsize=64)
def _read_settings(kind: type[Settings], variables: frozenset[tuple[str, str]]) -> Settings:
    settings = kind()
    settings.variables = dict(variables)
    for variable, text in variables:
        if trait := kind.declared().get(variable):
            with blaming(variable):
                setattr(settings, str(trait.name), trait.metadata.get("read", str)(text))
    settings.check()
    return settings


def parse_base_url(text: str, source: str) -> str:
    with blaming(source):
        return read.base_url(clean_value(text))


def clean_value(value: str) -> str:
    """Drop the quotes and white space that come along when a value is pasted."""
    return value.strip().strip("'\"").strip()
