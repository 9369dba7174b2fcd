"""One token's view of DigitalOcean: its team, its SSH keys and its Droplets."""

from __future__ import annotations

import asyncio
import contextlib

from .api import Api, ApiError, Resource

Droplet = Resource


async def find_team(api: Api) -> str | None:
    """Return the team's id, if the token may read it."""
    try:
        account = (await api.call("GET", "account"))["account"]
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return str((account.get("team") or account)["uuid"])


async def find_key_id(api: Api, id_or_fingerprint: int | str) -> int | None:
    answer = await api.find(f"account/keys/{id_or_fingerprint}")
    return int(answer["ssh_key"]["id"]) if answer else None


async def register_key(api: Api, public_key: str, fingerprint: str) -> None:
    """GPU images refuse to boot without a key that is on the account."""
    if await find_key_id(api, fingerprint):
        return
    try:
        await api.call("POST", "account/keys", {"name": "junglegrid", "public_key": public_key})
    except ApiError as error:
        if "already in use" not in error.text.lower():
            raise


async def require_readable_tags(api: Api) -> None:
    """Raise for a token without tag:read, to which everything that we made looks untagged."""
    await api.find("tags/junglegrid")


async def list_droplets(api: Api) -> list[Droplet]:
    """List the GPU Droplets, which the plain listing leaves out, and any others with our tag."""

    async def list_tagged() -> list[Droplet]:
        with contextlib.suppress(ApiError):  # It needs a scope that the other listing does not.
            return await api.list_all("droplets", "droplets", tag_name="junglegrid")
        return []

    gpus, tagged = await asyncio.gather(
        api.list_all("droplets", "droplets", type="gpus"), list_tagged()
    )
    return list({droplet["id"]: droplet for droplet in (*tagged, *gpus)}.values())


async def delete_tag_if_unused(api: Api, tag: str) -> None:
    # Another Droplet may expire in the same second, and must keep its tag.
    answer = await api.find(f"tags/{tag}")
    if answer and not answer["tag"]["resources"]["count"]:
        await api.call("DELETE", f"tags/{tag}")


async def find_droplet(api: Api, droplet_id: int) -> Droplet | None:
    answer = await api.find(f"droplets/{droplet_id}")
    return answer["droplet"] if answer else None


async def delete_droplet(api: Api, droplet_id: int) -> bool:
    """Ask for a deletion, by id and never by tag; tell whether the Droplet is gone yet."""
    try:
        await api.call("DELETE", f"droplets/{droplet_id}")
    except ApiError as error:
        if error.status == 404:
            return True
        if "pending event" not in error.text.lower():
            raise
    return await find_droplet(api, droplet_id) is None


def public_address(droplet: Droplet) -> str | None:
    networks = (droplet.get("networks") or {}).get("v4") or ()
    return next((net["ip_address"] for net in networks if net["type"] == "public"), None)
