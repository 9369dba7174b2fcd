"""What is on sale: sizes, regions and public images."""

REGIONS = ("ams3", "atl1", "fra1", "mem1", "nyc2", "nyc3", "ric1", "sfo3", "tor1")
# Not in order, to catch a client that takes the first one or compares them as text.
KUBERNETES_VERSIONS = ("1.36.4-do.1", "1.37.10-do.0", "1.37.9-do.2")
HOURS_A_MONTH = 744

# slug, model, GPUs, VRAM of each in GiB, vCPUs, memory in MiB, disk in GiB, USD an hour, regions
GPU_SIZES = (
    ("gpu-h100x1-80gb", "nvidia_h100", 1, 80, 20, 245760, 720, 3.39, ["atl1", "nyc2", "tor1"]),
    ("gpu-mi300x1-192gb", "amd_mi300x", 1, 192, 20, 245760, 720, 2.59, ["atl1"]),
    ("gpu-mi300x8-1536gb", "amd_mi300x", 8, 192, 160, 1966080, 2046, 20.72, ["atl1"]),
    ("gpu-mi325x1-256gb", "amd_mi325x", 1, 256, 20, 163840, 720, 3.80, ["nyc2", "tor1"]),
    ("gpu-mi325x8-2048gb", "amd_mi325x", 8, 256, 160, 1310720, 2046, 30.40, ["nyc2", "tor1"]),
    ("gpu-mi350x1-288gb-spot", "amd_mi350x", 1, 288, 24, 262144, 720, 2.46, ["ric1"]),
    ("gpu-mi350x8-2304gb-spot", "amd_mi350x", 8, 288, 192, 2097152, 2046, 19.68, ["ric1"]),
    ("gpu-mi355x1-288gb-spot", "amd_mi355x", 1, 288, 24, 262144, 720, 2.97, ["mem1"]),
    ("gpu-mi355x8-2304gb-spot", "amd_mi355x", 8, 288, 192, 2097152, 2046, 23.76, ["mem1"]),
)


def make_sizes():
    """The GPU sizes come last, so that a client that reads only the first page finds none."""
    sizes = [
        _size(f"{family}-{n}vcpu-{n * ratio}gb{suffix}", n, n * ratio * 1024, 25 * n, n * 0.047)
        for family, ratio, suffix in (("s", 2, ""), ("s", 2, "-amd"), ("g", 4, ""), ("m", 8, ""))
        for n in (1, 2, 4, 8, 16, 32)
    ]
    for slug, model, count, vram, vcpus, memory, disk, price, regions in GPU_SIZES:
        gpu = {"count": count, "model": model, "vram": {"amount": count * vram, "unit": "gib"}}
        extras = {"gpu_info": gpu, "regions": list(regions), "description": "GPU"}
        sizes.append(_size(slug, vcpus, memory, disk, price) | extras)
    return {size["slug"]: size for size in sizes}


def prices(hourly):
    return {"price_hourly": float(hourly), "price_monthly": round(hourly * HOURS_A_MONTH, 2)}


def region_document(slug, sizes):
    return {
        "slug": slug,
        "name": slug.upper(),
        "features": ["metadata"],
        "available": True,
        "sizes": [size["slug"] for size in sizes.values() if slug in size["regions"]],
    }


def make_public_images():
    return [
        image_document(1001, "AMD AI/ML Ready Image", REGIONS, 30, slug="gpu-amd-base"),
        image_document(1002, "24.04 (LTS) x64", REGIONS, 7, slug="ubuntu-24-04-x64"),
    ]


def image_document(image_id, name, regions, min_disk_size, slug=None):
    return {
        "id": image_id,
        "name": name,
        "slug": slug,
        "type": "base" if slug else "snapshot",
        "public": bool(slug),
        "distribution": "Ubuntu",
        "regions": list(regions),
        "min_disk_size": min_disk_size,
        "size_gigabytes": min_disk_size / 2,
        "created_at": "2026-08-01T00:00:00Z",
        "status": "available",
        "tags": [],
    }


def _size(slug, vcpus, memory, disk, price):
    return {
        "slug": slug,
        "vcpus": vcpus,
        "memory": memory,
        "disk": disk,
        "transfer": 15.0,
        "regions": list(REGIONS),
        "available": True,
        "description": "Basic",
        **prices(round(price, 3)),
    }
