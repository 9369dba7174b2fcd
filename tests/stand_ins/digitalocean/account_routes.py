"""The account and what surrounds its Droplets: catalogue, keys, tags, networks and projects."""

from tests.stand_ins.digitalocean.catalogue import REGIONS, region_document
from tests.stand_ins.digitalocean.messages import found, json_reply, no_content, timestamp
from tests.stand_ins.digitalocean.routing import Routes

routes = Routes()


@routes.answer("account_get")
def get_account(call):
    account = {
        "uuid": "b6fr89dbf6d9156cace5f3c78dc9851d957381ef",
        "email": "user@example.com",
        "email_verified": True,
        "status": "active",
        "status_message": "",
        "droplet_limit": call.cloud.droplet_limit,
        "floating_ip_limit": 3,
        "team": {"uuid": call.team.uuid, "name": call.team.name},
    }
    return json_reply({"account": account})


@routes.answer("sizes_list")
def list_sizes(call):
    return call.page("sizes", call.cloud.sizes.values())


@routes.answer("regions_list")
def list_regions(call):
    return call.page("regions", (region_document(slug, call.cloud.sizes) for slug in REGIONS))


@routes.answer("images_list")
def list_images(call):
    public = [] if call.request.query.get("private") == "true" else call.cloud.images
    return call.page("images", public + call.team.snapshots)


@routes.answer("images_get")
def get_image(call, identifier):
    identifier = int(identifier) if identifier.isdigit() else identifier
    return json_reply({"image": found(call.cloud.find_image(call.team, identifier))})


@routes.answer("sshKeys_list")
def list_ssh_keys(call):
    return call.page("ssh_keys", call.team.ssh_keys.values())


@routes.answer("sshKeys_create")
def create_ssh_key(call):
    key = call.cloud.register_ssh_key(call.team, call.body["public_key"], call.body["name"])
    return json_reply({"ssh_key": key}, 201)


@routes.answer("sshKeys_get")
def get_ssh_key(call, identifier):
    return json_reply({"ssh_key": found(call.team.find_ssh_key(identifier))})


@routes.answer("sshKeys_delete")
def delete_ssh_key(call, identifier):
    del call.team.ssh_keys[found(call.team.find_ssh_key(identifier))["id"]]
    return no_content()


@routes.answer("tags_list")
def list_tags(call):
    return call.page("tags", (_tag_document(call, tag) for tag in sorted(call.team.tags)))


@routes.answer("tags_create")
def create_tag(call):
    tag = call.team.ensure_tag(call.body.get("name", ""))
    return json_reply({"tag": _tag_document(call, tag)}, 201)


@routes.answer("tags_get")
def get_tag(call, name):
    return json_reply({"tag": _tag_document(call, found(call.team.find_tag(name)))})


@routes.answer("tags_delete")
def delete_tag(call, name):
    tag = found(call.team.find_tag(name))
    call.team.tags.remove(tag)
    _untag(call.cloud.droplets_of(call.team), tag)
    return no_content()


@routes.answer("tags_assign_resources")
def tag_resources(call, name):
    # Unlike creating a Droplet, this does not create the tag.
    tag = found(call.team.find_tag(name))
    for droplet in _droplets_named_in_body(call):
        if tag not in droplet.tags:
            droplet.tags.append(tag)
    return no_content()


@routes.answer("tags_unassign_resources")
def untag_resources(call, name):
    _untag(_droplets_named_in_body(call), found(call.team.find_tag(name)))
    return no_content()


@routes.answer("projects_assign_resources")
def assign_to_project(call, project_id):
    call.token.require("droplet:read")
    resources, results = found(call.team.project_resources.get(project_id)), []
    for urn in call.body.get("resources", []):
        exists = call.cloud.find_droplet(call.team, urn.removeprefix("do:droplet:"))
        if exists and urn not in resources:
            resources.append(urn)
        status = "ok" if exists else "not_found"
        results.append({"urn": urn, "assigned_at": timestamp(), "status": status})
    return json_reply({"resources": results})


@routes.answer("firewalls_list")
def list_firewalls(call):
    return call.page("firewalls", call.team.firewalls.values())


@routes.answer("firewalls_get")
def get_firewall(call, firewall_id):
    return json_reply({"firewall": found(call.team.firewalls.get(firewall_id))})


@routes.answer("firewalls_assign_droplets")
def add_droplets_to_firewall(call, firewall_id):
    firewall = found(call.team.firewalls.get(firewall_id))
    ids = [found(call.cloud.find_droplet(call.team, each)).id for each in call.body["droplet_ids"]]
    firewall["droplet_ids"] = sorted({*firewall["droplet_ids"], *ids})
    return no_content()


@routes.answer("firewalls_add_tags")
def add_tags_to_firewall(call, firewall_id):
    firewall = found(call.team.firewalls.get(firewall_id))
    tags = [found(call.team.find_tag(name)) for name in call.body["tags"] or []]
    firewall["tags"] = sorted({*firewall["tags"], *tags})
    return no_content()


@routes.answer("vpcs_list")
def list_vpcs(call):
    return call.page("vpcs", call.team.vpcs.values())


@routes.answer("vpcs_get")
def get_vpc(call, vpc_id):
    return json_reply({"vpc": found(call.team.vpcs.get(vpc_id))})


def _tag_document(call, tag):
    count = sum(tag in droplet.tags for droplet in call.cloud.droplets_of(call.team))
    return {"name": tag, "resources": {"count": count, "droplets": {"count": count}}}


def _droplets_named_in_body(call):
    ids = [resource.get("resource_id") for resource in call.body["resources"]]
    return [found(call.cloud.find_droplet(call.team, each)) for each in ids]


def _untag(droplets, tag):
    for droplet in droplets:
        droplet.tags = [each for each in droplet.tags if each != tag]
