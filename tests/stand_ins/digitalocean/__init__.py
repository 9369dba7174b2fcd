"""A stateful stand-in for DigitalOcean's API, held to its published specification."""

from tests.stand_ins.digitalocean.api import DigitalOcean

__all__ = ["DigitalOcean"]
