"""What a user may set for DigitalOcean."""

from traitlets import Bool, Int, List, Unicode

from ...errors import InvalidRequestError
from ...settings import Settings
from ...settings import values as read


class DigitalOceanSettings(Settings):
    """The account, and what to put on each Droplet."""

    do_token = Unicode(help="DigitalOcean's API token.").tag(
        env="DIGITALOCEAN_API_TOKEN",
        read=read.token,
        is_secret=True,
        # As DigitalOcean's own tools call it.
        other_names=("DIGITALOCEAN_TOKEN", "DIGITALOCEAN_ACCESS_TOKEN"),
    )
    do_self_delete_token = Unicode(
        help="A separate token with which a Droplet deletes itself."
    ).tag(env="DIGITALOCEAN_SELF_DELETE_TOKEN", read=read.token, is_secret=True)
    do_is_enabled = Bool(False, help="Whether Droplets may be rented.").tag(
        env="DIGITALOCEAN_ENABLE_AMD", read=read.switch
    )
    do_api_url = Unicode("https://api.digitalocean.com", help="The API's address.").tag(
        env="DIGITALOCEAN_API_URL", read=read.api_url, is_host=True
    )
    do_region = Unicode("atl1", help="The region to prefer.").tag(
        env="DIGITALOCEAN_DEFAULT_REGION", read=read.slug
    )
    do_image = Unicode("gpu-amd-base", help="The image to boot.").tag(
        env="DIGITALOCEAN_AMD_IMAGE_SLUG", read=read.slug
    )
    do_snapshot_id = Int(0, help="A snapshot to boot instead of the image.").tag(
        env="DIGITALOCEAN_SNAPSHOT_ID", read=read.whole_number
    )
    do_ssh_keys: List[int | str] = List(help="Ids or fingerprints of the account's SSH keys.").tag(
        env="DIGITALOCEAN_SSH_KEY_IDS", read=read.key_ids
    )
    do_tags: List[str] = List(help="More tags for each Droplet, separated by commas.").tag(
        env="DIGITALOCEAN_TAGS", read=read.words
    )
    do_project_id = Unicode(help="The project to put Droplets in.").tag(
        env="DIGITALOCEAN_PROJECT_ID", read=read.slug
    )
    do_vpc_uuid = Unicode(help="The VPC to put Droplets in.").tag(
        env="DIGITALOCEAN_VPC_UUID", read=read.slug
    )
    do_firewall_id = Unicode(help="The firewall to put Droplets behind.").tag(
        env="DIGITALOCEAN_FIREWALL_ID", read=read.slug
    )

    @property
    def console_url(self) -> str:
        """The page that lists the account's GPU Droplets."""
        is_amds = self.do_api_url.endswith(".amd.com")
        return f"https://{'devcloud.amd.com' if is_amds else 'cloud.digitalocean.com'}/gpus"

    def check(self) -> None:
        if self.do_token and self.do_token == self.do_self_delete_token:
            raise InvalidRequestError(
                "DIGITALOCEAN_SELF_DELETE_TOKEN is the account's token, which never goes to a "
                "machine. Make a separate one with droplet:delete, and only the read scopes that "
                "come with it."
            )

    def with_token_of(self, other: "DigitalOceanSettings") -> Settings | None:
        """Return these with the other's token, if that is a new one for the same host."""
        if other.do_api_url != self.do_api_url or other.do_token == self.do_token:
            return None
        return Settings.from_variables({**self.variables, "DIGITALOCEAN_API_TOKEN": other.do_token})
