"""Where a blinding server keeps its sites: in a folder, or in a bucket that several share."""
