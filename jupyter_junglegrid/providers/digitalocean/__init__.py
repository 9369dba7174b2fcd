"""AMD GPU Droplets on DigitalOcean, or on AMD Developer Cloud, which has the same API."""
