"""The optional S3 bucket: what goes there for machines, and what they leave there."""
