"""The tiling scheduler: loops that slice views and append launches to a plan."""
