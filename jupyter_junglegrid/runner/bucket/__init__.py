"""The machine's side of the optional bucket, of which it knows only presigned URLs."""
