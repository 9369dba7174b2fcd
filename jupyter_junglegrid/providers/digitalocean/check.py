"""Tells whether an account can rent an AMD GPU, and if not, what to do about it."""

from __future__ import annotations

from ... import wire
from ...errors import JungleGridError, NoCapacityError
from ...wire import describe
from ..base import NotYetError
from ..reports import report
from . import account
from .api import CONFIGURE_HINT, Api, ApiError
from .settings import DigitalOceanSettings
from .sizes import fetch_offers

# Ids are given out in order across all accounts, and are in the hundreds of millions.
_UNUSED_ID = 1


def explain_unusable(settings: DigitalOceanSettings) -> wire.CheckReport | None:
    if not settings.do_token:
        fix = f"{CONFIGURE_HINT}, or set DIGITALOCEAN_API_TOKEN."
        return report("missing_token", "There is no DigitalOcean token.", fix)
    if not settings.do_is_enabled:
        fix = "Set DIGITALOCEAN_ENABLE_AMD=true to allow it."
        return report("disabled", "Renting AMD Droplets is switched off.", fix)
    return None


def require_usable(settings: DigitalOceanSettings) -> None:
    if unusable := explain_unusable(settings):
        raise NoCapacityError(f"{unusable['message']} {unusable['fix']}", code="NOT_CONFIGURED")


async def check_account(api: Api, settings: DigitalOceanSettings) -> wire.CheckReport:
    try:
        offers = await fetch_offers(api, settings)
        if unusable := explain_unusable(settings):
            return unusable | {"message": f"The token is accepted. {unusable['message']}"}
        # Of the scopes that renting needs, these are the ones that can be tried for nothing.
        await api.call("GET", "droplets", type="gpus", per_page=1)
        await account.require_readable_tags(api)
        await api.call("POST", "tags", {"name": "junglegrid"})
        await api.find(f"account/keys/{next(iter(settings.do_ssh_keys), 1)}")
        if await account.find_droplet(api, _UNUSED_ID) is None:
            await account.delete_droplet(api, _UNUSED_ID)
    except ApiError as error:
        message = error.message.removesuffix(error.fix).strip()
        verdict = report("api_error", message, error.fix or "Check the token and the settings.")
        if error.missing_scope:
            verdict["missing_scope"] = error.missing_scope
        return verdict
    except NotYetError as error:
        return report("api_error", f"{error}.", "Check DIGITALOCEAN_API_URL, or try again soon.")
    except JungleGridError as error:
        return report("api_error", error.message, "Correct that setting.")
    available = sorted(
        (offer for offer in offers if offer.region), key=lambda o: (o.is_spot, o.price_per_hour)
    )
    if available:
        verdict = report("ready", f"AMD capacity found: {'; '.join(map(str, available[:4]))}.")
    else:
        verdict = report(
            "no_capacity",
            "No entitlement or no capacity: this account can order no AMD GPU size just now.",
            "Try again later, or ask DigitalOcean for GPU access. A snapshot or a VPC limits "
            "the regions. For AMD Developer Cloud, set DIGITALOCEAN_API_URL.",
        )
    return verdict | {"offers": [describe.offer(offer) for offer in offers]}
